"""Signing in, the dock, the overview, and the live connection."""

import os
import signal

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible, visit

PLACES = ["Chat", "Runs", "Models", "Workspaces", "Overview", "Shared", "Approvals", "Skills", "Memory", "Team"]
PLACES += ["Tasks", "Research", "Atlas", "Connectors", "System", "Settings"]


async def test_terret_open_signs_in_once_and_a_token_does_too(chromium, stack, person):
    link = stack.terret("open", "--print").stdout.strip()
    async with visit(chromium, link) as page:
        await expect(page.get_by_role("button", name="owner")).to_be_visible()
        assert page.url.startswith(f"{stack.url}/chat?workspace=") and "#" not in page.url
        assert await page.evaluate("document.cookie") == ""
    async with visit(chromium, link) as page:
        await expect(page.get_by_role("alert")).to_contain_text("This link has been used")
        await assert_accessible(page)
        for token in "wrong", f" {stack.token} ":
            await page.get_by_label("Token").fill(token)
            await page.keyboard.press("Enter")
            if token == "wrong":
                await expect(page.get_by_role("alert")).to_contain_text("does not know that token")
        message = page.get_by_role("textbox", name="Message")
        await message.fill("Private words")
        assert stack.token not in await page.evaluate("JSON.stringify(localStorage)")
        # Another user's link, in a page that is open already.
        await page.goto(f"{page.url}#code={(await person.post('/v1/auth/code'))['code']}")
        await expect(page.get_by_role("button", name=person.name)).to_be_visible()
        await expect(message).to_have_value("")
        await page.get_by_role("button", name=person.name).click()
        await page.get_by_role("menuitem", name="Sign out").click()
        await expect(page.get_by_role("heading", name="Sign in to Terret")).to_be_visible()


@pytest.mark.slow
async def test_a_new_user_can_reach_every_place_on_a_phone(open_page):
    page = await open_page(**PHONE)
    for place in PLACES:
        await page.get_by_role("button", name="Menu").click()
        await page.get_by_role("navigation", name="Places").get_by_role("link", name=place).click()
        await expect(page).to_have_url(f"/{place.lower()}")
        await expect(page.get_by_role("heading", level=1)).to_be_visible()
        await assert_accessible(page)


@pytest.mark.slow
async def test_every_panel_docks_and_what_is_closed_stays_closed(open_page):
    page = await open_page()
    dock = page.get_by_role("complementary", name="Docked panels")
    panels = [place for place in PLACES if place not in ("Chat", "Overview")]
    for panel in panels:
        await page.get_by_role("button", name="Dock a panel").click()
        await page.get_by_role("menuitem", name=panel).click()
        await expect(dock.get_by_role("heading", level=2, name=panel)).to_be_visible()
    await assert_accessible(page)
    await dock.get_by_role("button", name=f"Close {panels[-1]}").click()
    await dock.get_by_role("button", name="Models", exact=True).click()
    await dock.get_by_role("separator", name="Width of the dock").press("ArrowLeft")
    await page.reload()
    await expect(dock.get_by_role("heading", level=2, name="Models")).to_be_visible()
    await expect(dock.get_by_role("button", name=panels[-1])).to_have_count(0)
    assert (await dock.bounding_box())["width"] == 512

    await page.get_by_role("link", name="Overview").click()
    await page.get_by_role("button", name="Close Runs").click()
    await page.reload()
    summaries = page.get_by_role("main").locator("dl")
    await expect(summaries).to_have_count(len(panels))
    for summary in await summaries.all():
        assert 3 <= await summary.locator("dd").count() <= 5
    await expect(page.get_by_role("heading", name="Runs")).to_have_count(0)


@pytest.mark.slow
async def test_news_is_pushed_and_a_lost_connection_shows(open_page, stack, person, provider, workspace):
    page = await open_page("/overview")
    await expect(page.get_by_text("Today: $0.00")).to_be_visible()
    await page.clock.install()
    await page.reload()
    await expect(page.get_by_role("main").locator("dl")).to_have_count(len(PLACES) - 1)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.clock.run_for(40_000)
    assert not asked

    await page.route("**/v1/events*", lambda route: route.abort())
    os.kill(stack.pids("gateway")[0], signal.SIGKILL)
    await expect(page.get_by_text("Reconnecting to Terret")).to_be_visible()
    await page.unroute("**/v1/events*")
    await expect(page.get_by_text("Reconnecting to Terret")).to_be_hidden()
    provider.script("Done.")
    await person.run(workspace)
    await expect(page.get_by_text("Today: $0.0002")).to_be_visible()
