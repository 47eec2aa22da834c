import pytest
from playwright.async_api import expect


@pytest.mark.slow
async def test_a_page_that_is_throttled_waits_and_asks_again(open_page, person, workspace):
    await person.post("/v1/workspaces", path=str(workspace.rename(workspace.with_name("patient"))))
    page = await open_page("/")
    refusal = {"error": {"kind": "rate_limited", "message": "Too many requests of yours."}}
    refused = []

    async def throttle(route):
        """The gateway's own limit would strike whichever of the page's requests came last."""
        refused.append(route.request.url)
        await route.fulfill(status=429, headers={"Retry-After": "1"}, json=refusal)

    await page.route("**/v1/workspace-summaries*", throttle, times=1)
    await page.goto("/workspaces")
    await expect(page.get_by_role("main").get_by_text("patient").first).to_be_visible(timeout=20_000)
    assert refused
