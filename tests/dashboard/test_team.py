"""From single sign-on, at a real OpenID provider, to a token for a terminal and a new teammate."""

import secrets

import aiohttp
import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.oidc import use_issuer
from tests.support.user import User


@pytest.fixture
def issuer(config_file, monkeypatch):
    from oidc_provider_mock import run_server_in_thread

    # For the provider, which otherwise serves only over TLS.
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread(require_nonce=True) as server:
        url = f"http://localhost:{server.server_port}"
        use_issuer(config_file, url, 'name = "Lab ID"\nadmin_groups = ["root"]')
        yield url


async def test_someone_with_only_single_sign_on_gets_a_terminal_and_a_teammate_in(chromium, stack, issuer):
    name = f"sso{secrets.token_hex(4)}"
    async with aiohttp.ClientSession(raise_for_status=True) as http, User(stack.url, "") as terminal:
        await http.put(f"{issuer}/users/{name}", json={"preferred_username": name, "groups": ["root"]})
        login = await terminal.post("/v1/auth/device", name="laptop")
        page = await chromium.new_page(base_url=stack.url)
        # The provider's page names a style sheet on the internet.
        await page.route("https://**/*", lambda route: route.abort())

        async def sign_in(subject):
            await page.get_by_role("button", name="Continue with Lab ID").click()
            await page.get_by_placeholder("sub").fill(subject)
            await page.get_by_role("button", name="Authorize").click()

        await page.goto(login["verification_uri_complete"])
        await sign_in("stranger")
        await expect(page.get_by_role("alert")).to_contain_text("you have no role here")
        await assert_accessible(page)
        await sign_in(name)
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
