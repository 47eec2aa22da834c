"""A team rule from the form to two approvers' decisions."""

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible


@pytest.mark.slow
async def test_a_team_rule_is_set_and_two_approvers_decide(open_page, person, team, workspace):
    page = await open_page("/approvals/rules")
    await page.get_by_role("button", name="Add a rule").click()
    form = page.get_by_role("dialog")
    await form.get_by_role("radio", name="For the team").check()
    await form.get_by_role("radio", name="Ask").check()
    await form.get_by_role("textbox", name="Command").fill("touch *")
    await form.get_by_label("Who approves").select_option("2")
    await form.get_by_role("button", name="Add", exact=True).click()
    await expect(page.get_by_role("list", name="Rules")).to_contain_text(f"For the whole team, set by {person.name}")

    await page.get_by_role("link", name="Inbox").click()
    asked, url = await team.ask("touch release")
    request = page.get_by_role("region", name="Request")
    await expect(request).to_contain_text(f"{team.requester.name} asks, in workspace. It needs two approvers")
    await request.get_by_role("button", name="Approve", exact=True).click()
    await expect(request).to_contain_text(f"Waiting for an approver besides {person.name}")
    await expect(request.get_by_role("button", name="Approve", exact=True)).to_have_count(0)

    await team.admin.post(f"{url}/approve", arguments='{"command": "touch edited"}')
    await expect(request).to_contain_text("owner edited it to this")
    await assert_accessible(page)
    await request.get_by_role("button", name="Approve", exact=True).click()
    await team.requester.finish(asked, approve=None)
    assert [path.name for path in workspace.iterdir()] == ["edited"]
