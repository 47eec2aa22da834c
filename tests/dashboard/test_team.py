"""From single sign-on to a token for a terminal and a new teammate."""

import secrets

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.oidc import serving_issuer, use_issuer
from tests.support.user import User


@pytest.fixture
async def issuer(config_file):
    async with serving_issuer() as issuer:
        use_issuer(config_file, issuer.url, 'name = "Lab ID"\nadmin_groups = ["root"]')
        yield issuer


@pytest.mark.slow
async def test_someone_with_only_single_sign_on_gets_a_terminal_and_a_teammate_in(chromium, stack, issuer):
    name = f"sso{secrets.token_hex(4)}"
    async with User(stack.url, "") as terminal:
        login = await terminal.post("/v1/auth/device", name="laptop")
        page = await chromium.new_page(base_url=stack.url)

        async def sign_in(*groups):
            issuer.visitor = {"sub": name, "preferred_username": name, "groups": [*groups]}
            await page.get_by_role("button", name="Continue with Lab ID").click()
            await page.get_by_role("link", name="Allow").click()

        await page.goto(login["verification_uri_complete"])
        await sign_in("others")
        await expect(page.get_by_role("alert")).to_contain_text("None of your groups")
        await assert_accessible(page)
        await sign_in("root")
        await expect(page.get_by_text(login["user_code"])).to_be_visible()
        await page.get_by_role("button", name="Confirm").click()
        await page.get_by_role("link", name="Your tokens").click()
        assert (await terminal.post("/v1/auth/device/token", device_code=login["device_code"]))["user"] == name
        await expect(page.get_by_role("button", name="Revoke laptop")).to_be_visible()

    await page.get_by_role("navigation", name="Places").get_by_role("link", name="Team").click()
    await page.get_by_role("searchbox", name="Find a person").fill(name)
    await page.get_by_role("button", name="Add a user").click()
    await page.get_by_label("Name", exact=True).fill(f"{name}-mate")
    await page.get_by_role("button", name="Add", exact=True).click()
    async with User(stack.url, await page.get_by_role("dialog").locator("pre").inner_text()) as mate:
        await page.get_by_role("button", name="Done").click()
        await page.get_by_role("link", name=f"{name}-mate").click()
        assert (await mate.get("/v1/me"))["role"] == "member"
        await page.get_by_role("button", name="Disable").click()
        await page.get_by_role("dialog").get_by_role("button", name="Disable").click()
        await expect(page.get_by_role("button", name="Enable")).to_be_visible()
        await mate.get("/v1/me", 401)
    await assert_accessible(page)
