"""A file is added, a question is researched, and a citation opens its passage."""

import pytest
from playwright.async_api import expect

from tests.agent_runtime.undo.trees import write
from tests.support.browser import assert_accessible
from tests.support.judging import judge
from tests.support.provider import call

QUOTE = "moves 40 litres a minute | at *full* speed"
# The emoji is one character for the server, and two for a browser.
PUMP = f"# The bilge pump\n\nIt was fitted in spring 🌱. The bilge pump {QUOTE}. Its filter is cleaned monthly.\n"


@pytest.mark.slow
async def test_a_citation_opens_its_passage(open_page, provider, tmp_path):
    write(tmp_path / "boat", {"pump.md": PUMP, ".env": "KEY=1\n", "broken.pdf": "not a PDF"})
    page = await open_page("/research")
    dialog, dock = page.get_by_role("dialog"), page.get_by_role("complementary", name="Docked panels")
    await page.get_by_role("button", name="Add documents").click()
    await dialog.get_by_label("A folder").check()
    await dialog.get_by_label("Folder", exact=True).set_input_files(tmp_path / "boat")
    await dialog.get_by_role("button", name="Add", exact=True).click()
    await expect(dialog.get_by_role("status")).to_have_text("1 added, 1 failed, 1 skipped")
    await expect(dialog).to_contain_text(".env It usually holds secrets")
    await dialog.get_by_role("button", name="Done").click()

    provider.script(
        call("search_library", query="bilge pump"),
        'The bilge pump moves 90 litres a minute [1: "moves 90 litres a minute"].',
        f'The bilge pump moves 40 litres a minute [1: "{QUOTE}"].',
        judge(),
    )
    await page.get_by_label("Ask a question").fill("How much does the pump move?")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Checked · 1 of 1 claim supported")).to_be_visible()
    reply = page.get_by_role("article", name="Reply")
    await expect(reply).to_have_text("The bilge pump moves 40 litres a minute\u20601.")
    await page.get_by_role("button", name="Draft sent back").click()
    await expect(page.get_by_role("article", name="Draft").get_by_role("link", name="not verified")).to_be_visible()

    await reply.get_by_role("link", name="Source 1, The bilge pump: verified").press("Enter")
    await expect(dock.locator("mark")).to_contain_text("moves 40 litres")
    assert await dock.locator("mark").text_content() == QUOTE
    await expect(dock).to_contain_text("Its filter is cleaned monthly.")
    await assert_accessible(page)

    await page.get_by_role("link", name="Open the report").click()
    async with page.expect_download() as saving:
        await dock.get_by_role("button", name="BibTeX").click()
    assert "bilge pump" in (await (await saving.value).path()).read_text()
    await dock.get_by_role("article", name="Report").get_by_role("link").click()
    await dock.get_by_role("button", name="Open Research as a page").click()
    await page.reload()
    await expect(page.get_by_role("main").locator("mark")).to_have_text(QUOTE)
