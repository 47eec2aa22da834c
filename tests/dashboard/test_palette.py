"""The command palette: places, forms made from the manifest, and their results."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from terret.foundation.manifest import manifest
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.provider import call

# In the page, since a hundred forms would take the test's driver a minute. Gives each one's title, fields and errors.
OPEN_EACH = """async (names) => {
  const all = (selector) => [...document.querySelectorAll(`dialog ${selector}`)];
  // Awaiting lets React draw, and leaves the browser no turn to paint.
  const click = (element) => element.click();
  const seen = {};
  for (const name of names) {
    all("input")[0].select();
    await document.execCommand("insertText", false, name);
    await click(all(`[role=option][data-value=${name}]`)[0]);
    const labels = all("form :is(label, legend)").length;
    for (const button of all("button")) if (button.textContent.startsWith("Load ")) await click(button);
    for (const button of all("[aria-label^='Add to']")) await click(button);
    seen[name] = [all("h2")[0].textContent, labels, all("[role=alert]").map((each) => each.textContent)];
    await click(all("[aria-label='All commands']")[0]);
  }
  return seen;
}"""


async def choose(page, words):
    """Opens the palette, and takes the first thing that the words find."""
    palette = page.get_by_role("dialog", name="Command palette")
    if await palette.count():
        await page.keyboard.press("Control+k")
    await page.keyboard.press("Control+k")
    await expect(palette.get_by_role("combobox", name="Search commands")).to_be_focused()
    await page.keyboard.insert_text(words)
    await expect(palette.get_by_role("option", selected=True)).to_contain_text(words, ignore_case=True)
    await page.keyboard.press("Enter")
    return palette


async def press(page, *keys):
    for key in keys:
        await page.keyboard.press(key)


@pytest.mark.slow
async def test_a_form_by_keyboard_alone_its_results_and_a_confirmation(open_page, person, provider, workspace):
    provider.script(call("write_file", path="notes.txt", content="walnut\n"), "Written.", "Second.")
    run = (await person.run(workspace, "Write the notes", mode="accept-edits"))[0]
    other = (await person.run(workspace, "Something else"))[0]
    session = f"/v1/sessions/{run['session_id']}"
    page = await open_page("/overview")

    palette = await choose(page, "Rename a session")
    await expect(palette.get_by_role("combobox", name="Session")).to_be_focused()
    await press(page, "Enter")
    await expect(palette.get_by_role("alert")).to_have_text(["This is required."] * 2)
    await page.keyboard.type("notes")
    await expect(palette.get_by_role("option")).to_contain_text(["Write the notes"])
    await assert_accessible(page)
    await press(page, "Enter", "Tab", *"Diary", "Enter")
    result = palette.get_by_role("region", name="Result")
    await expect(result).to_be_focused()
    await expect(result.get_by_role("link", name=run["run_id"])).to_be_visible()
    assert (await person.get(session))["title"] == "Diary"
    await palette.get_by_role("radio", name="JSON").check()
    await expect(result).to_contain_text('"title": "Diary"')

    await choose(page, "List runs")
    for limit, problem in ("many", "whole number"), ("9" * 12, "limit is out of range"):
        await palette.get_by_label("Limit").fill(limit)
        await press(page, "Enter")
        await expect(palette.get_by_label("Limit")).to_have_attribute("aria-invalid", "true")
        await expect(palette.get_by_role("alert")).to_contain_text(problem)
    await palette.get_by_label("Limit").fill("1")
    await press(page, "Enter")
    await palette.get_by_role("button", name="Show more").click()
    await expect(result.get_by_role("row")).to_contain_text(["Runs", "Something else", "Write the notes"])
    await assert_accessible(page)
    await result.get_by_role("link", name="Write the notes").click()
    await expect(page).to_have_url(f"/runs/{run['run_id']}")
    await expect(palette).to_be_hidden()

    # From here on, the open run fills in each form.
    for action, shown in ("Show a diff", "walnut"), ("Follow a run", "Run finished"):
        await choose(page, action)
        await expect(palette.get_by_role("combobox", name="Run")).to_have_value("Write the notes")
        await press(page, "Control+Enter")
        await expect(result).to_contain_text(shown)
    await expect(palette.get_by_role("status")).to_have_text("Ended")

    await choose(page, "Delete a session")
    question = page.get_by_role("dialog", name="Delete a session?")
    await press(page, "Enter")
    await expect(question).to_contain_text("Diary")
    await press(page, "Enter")
    await expect(question).to_be_hidden()
    await person.get(session)
    await press(page, "Enter")
    await question.get_by_role("button", name="Delete").click()
    await expect(result).to_have_text("Done")
    await person.get(session, 404)
    await palette.get_by_role("button", name="Back to the form").click()
    await press(page, "Enter")
    await question.get_by_role("button", name="Delete").click()
    await expect(palette.get_by_role("alert")).to_contain_text("no session")

    await choose(page, "Something else")
    await expect(page).to_have_url(f"/chat/{other['session_id']}")
    await choose(page, "Theme: Dark")
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    await choose(page, "Dock Runs")
    await expect(page.get_by_role("complementary").get_by_role("heading", level=2, name="Runs")).to_be_visible()


def shown(arguments):
    """A record that is required has its own fields open from the start."""
    opened = [each for each in arguments if each.get("required") and not each.get("repeated")]
    return len(arguments) + sum(shown(each.get("fields", [])) for each in opened)


@pytest.mark.slow
async def test_every_form_opens_and_a_nested_one_sends_a_file_from_a_phone(chromium, stack, add_user):
    member = await add_user("member")
    async with signed_in(chromium, stack.url, member, "/overview", **PHONE) as page:
        await page.get_by_role("button", name="Menu").click()
        await page.get_by_role("button", name="Commands").click()
        await expect(page.get_by_role("option", name="Add a provider")).to_contain_text("Needs admin")
        await assert_accessible(page)
        seen = await page.evaluate(OPEN_EACH, [action["name"] for action in manifest()])
        assert seen == {action["name"]: [action["title"], shown(action["arguments"]), []] for action in manifest()}

        palette = await choose(page, "Add a provider")
        await expect(palette).to_contain_text("This needs the admin role")
        await expect(palette.get_by_role("button", name="Add a provider")).to_be_disabled()
        await expect(palette.get_by_label("API key")).to_have_attribute("type", "password")

        await choose(page, "Add skills")
        await palette.get_by_role("button", name="Load an example").click()
        await palette.get_by_role("button", name="Add to Files").click()
        added = palette.get_by_role("group", name="Files 2")
        await added.get_by_label("Data").set_input_files({"name": "a.bin", "mimeType": "", "buffer": b"\xff\0"})
        await expect(added.get_by_label("Path")).to_have_value("a.bin")
        await added.get_by_label("Executable").check()
        await assert_accessible(page)
        await palette.get_by_role("button", name="Add skills").click()
        await expect(palette.get_by_role("table")).to_contain_text("tidy")
    files = (await member.get("/v1/skills/tidy/export"))["files"]
    assert {"path": "a.bin", "data": "/wA=", "executable": True} in files


@pytest.mark.slow
async def test_an_answer_that_comes_after_closing_is_a_toast_and_toasts_keep_their_rules(open_page, workspace):
    page = await open_page("/settings")
    await page.clock.install()
    notices, held = page.get_by_role("region", name="Notices"), asyncio.Queue()
    await page.route("**/v1/workspaces", lambda route: held.put(route))
    for path in workspace / "first", workspace / "second", workspace:
        palette = await choose(page, "Add a workspace")
        await palette.get_by_label("Path").fill(str(path))
        await press(page, "Enter", "Escape")
        await expect(palette).to_be_hidden()
        await (await held.get()).continue_()
        await expect(notices).to_contain_text("done" if path == workspace else str(path))

    await expect(notices).to_contain_text(re.compile("/first.*Latest: .*/second.*2 times"))
    await expect(notices.get_by_role("button", name="Dismiss")).to_have_count(2)
    await page.clock.run_for(30_000)
    await expect(notices).not_to_contain_text("done")
    await notices.get_by_role("button", name="Back to the form").click()
    await expect(palette.get_by_label("Path")).to_have_value(str(workspace / "second"))
    await expect(notices).to_be_empty()
