import re

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.provider import call
from tests.support.team import Cast, delegate


@pytest.mark.slow
async def test_a_task_is_submitted_and_its_childs_question_is_answered(open_page, user, person, provider, workspace):
    cast = Cast(
        provider,
        Greet=[delegate("Wording"), call("write_file", path="hello.txt", content="Hullo\n"), "It is written."],
        Wording=[call("ask_user", question="Which <b>greeting</b>?"), "Hullo it is."],
    )
    await user.post("/v1/workspaces", path=str(workspace), user=person.name)
    page = await open_page("/tasks")
    await page.get_by_role("button", name="New task").click()
    await page.get_by_label("What to do").fill("Greet the reader.")
    await page.get_by_label("Check command").fill("grep Hullo hello.txt")
    await page.get_by_label("Mode", exact=True).select_option("accept-edits")
    await page.get_by_role("button", name="Submit").click()

    card = page.get_by_role("list", name=re.compile("Needs you|Working")).get_by_role("link", name="Greet the reader.")
    await expect(card).to_be_visible()
    await assert_accessible(page)
    await card.click()
    await expect(page.get_by_role("list", name="Agents").get_by_role("link", name="Wording")).to_be_visible()
    await page.get_by_label("Your answer").fill("Hullo")
    await assert_accessible(page)
    await page.get_by_role("button", name="Answer", exact=True).click()

    await expect(page.get_by_text("Check passed")).to_be_visible()
    await expect(page.get_by_role("status").filter(has_text="Completed")).to_be_visible()
    assert "Hullo" in cast.results("Wording")[0]
    assert (workspace / "hello.txt").read_text() == "Hullo\n"
