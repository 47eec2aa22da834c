import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible


@pytest.mark.slow
async def test_a_memory_is_imported_recalled_corrected_and_deleted(open_page, person, provider, workspace):
    page = await open_page("/memory")
    await page.get_by_role("button", name="Import a MEMORY.md").click()
    file = {
        "name": "MEMORY.md",
        "mimeType": "text/markdown",
        "buffer": b"- The staging port is 5432.\r\n- Never guess.",
    }
    await page.get_by_label("Files").set_input_files(file)
    await page.get_by_role("button", name="Add 2 memories").click()
    await page.get_by_role("link", name="The staging port is 5432.").click()
    await page.get_by_role("button", name="Correct").click()
    await page.get_by_label("Text").fill("The staging port is <b>6543</b>.")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("button", name="Put back")).to_be_visible()
    await assert_accessible(page)

    provider.script("Done.")
    events = await person.run(workspace, "What is the staging port?")
    await page.get_by_role("button", name="Delete", exact=True).click()
    await page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    await expect(page.get_by_role("list", name="Memories").get_by_role("link")).to_have_text(["Never guess."])

    await page.goto(f"/chat/{events[0]['session_id']}")
    await page.get_by_role("button", name="Recalled 2 memories").click()
    await expect(page.get_by_text("The staging port is <b>6543</b>.")).to_be_visible()
