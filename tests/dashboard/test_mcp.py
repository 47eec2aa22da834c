import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.e2e.test_mcp_client import listed_in
from tests.support.browser import assert_accessible


@pytest.mark.slow
async def test_a_list_is_trusted_and_a_tool_is_called_from_its_form(open_page, user, person, workspace, config_file):
    config_file.write_text(f'{config_file.read_text()}\n[sandbox]\nprograms = ["{Path(sys.executable).parent}"]\n')
    listed_in(workspace)
    registered = await user.post("/v1/workspaces", path=str(workspace), user=person.name)
    page = await open_page(f"/connectors?workspace={registered['workspace_id']}")
    await expect(page.get_by_text("Not trusted")).to_be_visible()
    await assert_accessible(page)
    await page.get_by_role("button", name="Trust this list").click()
    await expect(page.get_by_role("button", name="Stop trusting")).to_be_visible()

    await page.get_by_role("link", name="notes").click()
    await page.get_by_role("button", name="Connect").click()
    await page.get_by_role("link", name="greet").click()
    await page.get_by_label("Who").fill("<b>Ada</b>")
    await page.get_by_role("button", name="Call", exact=True).click()

    await expect(page.get_by_text('greet ran with {"who": "<b>Ada</b>"}')).to_be_visible()
    await assert_accessible(page)
