"""Finding a run, watching it, and looking back at it."""

import json
import re
import threading

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.provider import Raw, Reply, call

REFUSAL = Raw([b'{"error": {"message": "Not today"}}'], 400, {"Content-Type": "application/json"})


async def saved(page, name):
    async with page.expect_download() as coming:
        await page.get_by_role("button", name=name).click()
    return await (await coming.value).path()


@pytest.mark.slow
async def test_a_run_is_watched_reviewed_and_run_again(open_page, person, provider, workspace):
    held = threading.Event()
    side_by_side = [call("shell", command=f"sleep 0.5; seq {last}", read_only=True) for last in (200_000, 3)]
    write = call("write_file", path="report.md", content="# Totals\n")
    provider.script(REFUSAL, Reply(["Counting <b>now</b>", held], [*side_by_side, write]), "All counted.", "Once more.")
    run = await person.start(workspace, "Count the ledger", model="auto", local_only=True)
    await person.until(run, "text_delta")
    page = await open_page(f"/runs/{run['run_id']}")
    steps, details = page.get_by_role("list", name="Steps"), page.get_by_role("region", name="Details")

    await expect(steps.get_by_role("link", name=re.compile("Failed.*Not today"))).to_be_visible()
    await steps.get_by_role("link", name="Counting <b>now</b>").click()
    held.set()
    await expect(details).to_contain_text("Tokens out10")
    await steps.get_by_role("link", name="Approval").click()
    await assert_accessible(page)
    await details.get_by_role("button", name="Approve", exact=True).click()
    await expect(steps.get_by_role("link", name="Completed")).to_be_visible()
    bars = [
        await row.locator("[style*=left]").bounding_box() for row in await steps.get_by_role("link", name="shell").all()
    ]
    wait = await steps.get_by_role("link", name="Approval").locator("[style*=left]").bounding_box()
    assert max(bar["x"] for bar in bars) < min(bar["x"] + bar["width"] for bar in bars) <= wait["x"] + 1

    await steps.get_by_role("link", name="Chose a model").last.click()
    await expect(details).to_contain_text("could not serve")
    await page.keyboard.press("End")
    await expect(steps.get_by_role("link", name="Completed")).to_be_focused()
    await steps.get_by_role("link", name="seq 200000").click()
    await page.reload()
    await expect(details).to_contain_text("This is the part that the model was given.")
    assert "\n".join(map(str, range(1, 200_001))) in (await saved(page, "Download all of it")).read_text()
    await steps.get_by_role("link", name="All counted.").click()
    await details.get_by_role("link", name="What the model was sent").click()
    await expect(page.get_by_label("Model call")).to_have_value("3")
    await expect(page.get_by_role("button", name="1 earlier message")).to_be_visible()
    await expect(page.get_by_role("button", name="Result of")).to_have_count(3)
    await assert_accessible(page)
    sent = json.loads((await saved(page, "Download")).read_text())
    assert sent["inputs"][0]["system"] == provider.requests[2]["messages"][0]["content"]

    await page.get_by_role("link", name="Changes").click()
    await expect(page.get_by_text("# Totals")).to_be_visible()
    await page.get_by_role("link", name="Downloads").click()
    assert (await saved(page, "Download report.md")).read_text() == "# Totals\n"
    assert "+++ b/report.md" in (await saved(page, "Patch")).read_text()
    assert json.loads((await saved(page, "Download the log")).read_text().splitlines()[-1])["type"] == "run_finished"
    await assert_accessible(page)

    await page.get_by_role("link", name="Timeline").click()
    await page.get_by_role("button", name="Good answer").click()
    await expect(page.get_by_role("button", name="Good answer")).to_have_attribute("aria-pressed", "true")
    await page.get_by_role("button", name="Run again").click()
    await page.get_by_role("dialog").get_by_label("Model").select_option("lab/vast")
    await assert_accessible(page)
    await page.get_by_role("button", name="Start").click()
    await expect(details).to_contain_text("Once more.")
    assert (await person.get("/v1/runs", model="lab/vast"))["runs"][0]["local_only"]


@pytest.mark.slow
async def test_runs_are_filtered_and_one_is_cancelled_on_a_phone(open_page, person, provider, workspace):
    provider.script(
        "The marmot did it.", REFUSAL, call("ask_user", question="Which colour?"), Reply(["So", threading.Event()])
    )
    await person.run(workspace, "Find the culprit")
    await person.run(workspace, "Mend the fence")
    await person.until(painting := await person.start(workspace, "Paint the fence"), "question_asked")
    await person.post(f"/v1/runs/{painting['run_id']}/answer", text="Green.")
    await person.until(painting, "text_delta")
    page = await open_page("/runs", **PHONE)
    runs = page.get_by_role("list", name="Runs").get_by_role("link")
    await expect(runs).to_have_count(3)
    await assert_accessible(page)

    await page.get_by_role("searchbox").fill("marm")
    await expect(runs).to_have_text(["Find the culprit"])
    await page.get_by_label("Status").select_option("Running")
    await expect(page.get_by_text("No run matches")).to_be_visible()
    await page.get_by_role("searchbox").fill("fence")
    await page.get_by_label("Period").select_option("Today")
    await expect(page).to_have_url("/runs?search=fence&status=running&period=today")
    await page.reload()
    await expect(runs).to_have_text(["Paint the fence"])

    await runs.click()
    await expect(page.get_by_role("link", name="Question Which colour?")).to_be_visible()
    await page.get_by_role("button", name="Cancel").click()
    await page.get_by_role("button", name="Stop the run").click()
    stopped = page.get_by_role("link", name="lab/coder Stopped")
    await stopped.click()
    await expect(page.get_by_role("region", name="Details")).to_be_focused()
    await assert_accessible(page)
    await page.get_by_role("button", name="Close the details").click()
    await expect(stopped).to_be_focused()
