"""Signing in through an OpenID provider, as a browser would but without one."""

import asyncio
import base64
import json
import secrets
import time
from contextlib import AsyncExitStack

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey
from yarl import URL

from tests.support.gateways import second_gateway
from tests.support.oidc import GROUPS, browser_session, new_key, serving_issuer, use_issuer
from tests.support.provider import call
from tests.support.stack import OIDC_SECRET
from tests.support.user import User


@pytest.fixture
async def issuer(config_file):
    async with serving_issuer() as issuer:
        use_issuer(config_file, issuer.url)
        yield issuer


@pytest.fixture
def name():
    return f"sso{secrets.token_hex(4)}"


class Browser(User):
    def __init__(self, url, issuer):
        self.http, self.issuer = browser_session(url), issuer

    async def go(self, url, **options):
        async with self.http.get(url, allow_redirects=False, **options) as response:
            assert response.status == 303
            return response.headers["Location"]

    async def begin(self, claims, sign=None, page="/"):
        return self.issuer.authorize(await self.go("/v1/auth/oidc/start", params={"next": page}), claims, sign)

    async def land(self, place):
        """Gives who is signed in, or else what the sign-in page says."""
        self.page, _, code = place.partition("#code=")
        if not code:
            return (await self.get("/v1/auth/options"))["problem"]
        self.http.headers["X-Terret-Proof"] = (await self.post("/v1/auth/sign-in", code=code))["proof"]
        return await self.get("/v1/me")

    async def sign_in(self, claims, sign=None, page="/"):
        return await self.land(await self.go(await self.begin(claims, sign, page)))


@pytest.fixture
async def new_browser(stack, issuer):
    async with AsyncExitStack() as opened:
        yield lambda: opened.enter_async_context(Browser(stack.url, issuer))


def person(name, /, *groups, **claims):
    return {"sub": f"id-{name}", "preferred_username": name, "groups": [*groups]} | claims


async def test_the_role_follows_the_groups_and_losing_them_ends_everything(
    stack, user, new_browser, name, provider, workspace
):
    browser = await new_browser()
    assert f"`id-{name}`" in await browser.sign_in(person(name, "others"))
    await user.get(f"/v1/users/{name}", 404)

    me = await browser.sign_in(person(name, "staff", "root", name="Dev\u202e One"), page="/runs?status=failed")
    assert (me["user"], me["role"], me["display_name"], me["team"]) == (name, "admin", "Dev One", True)
    assert browser.page == "/runs?status=failed"
    assert "follows their groups" in str(await user.request("PATCH", f"/v1/users/{name}", 409, json={"role": "viewer"}))
    await user.post(f"/v1/users/{name}/tokens", 409)

    async with User(stack.url, (await browser.post("/v1/tokens", name="laptop"))["token"]) as terminal:
        provider.script(call("shell", command="touch made"))
        run = await terminal.start(workspace)
        await terminal.until(run, "approval_requested")
        await browser.sign_in(person(name, "staff", preferred_username="renamed"))
        assert [(await terminal.get("/v1/me"))[key] for key in ("user", "role")] == [name, "member"]

        assert "None of your groups" in await (await new_browser()).sign_in(person(name))
        await terminal.get("/v1/me", 401)
        await browser.get("/v1/me", 401)
        assert (await user.get(f"/v1/users/{name}"))["status"] == "lapsed"
        await browser.sign_in(person(name, "staff"))
        await terminal.get("/v1/me", 401)
    assert (await browser.get(f"/v1/runs/{run['run_id']}"))["status"] == "cancelled"

    await user.post(f"/v1/users/{name}/disable")
    assert "is disabled" in await browser.sign_in(person(name, "staff"))
    entries = (await user.get("/v1/audit", user=name, action="sign_in.oidc"))["entries"]
    assert [entry["outcome"] for entry in entries] == ["refused", "ok", "refused", "ok", "ok"]


async def test_a_name_or_an_email_address_never_leads_to_another_user(user, new_browser, name):
    email = f"{name}@example.com"
    await user.post("/v1/users", user=name, role="viewer", email=email)
    browser = await new_browser()
    assert (await browser.sign_in(person(name, "staff", email=email)))["user"] == f"{name}-2"
    assert (await user.get(f"/v1/users/{name}-2"))["email"] == ""
    odd = person(f"{name}b", "staff", preferred_username=f"../É.*>{name}@x", email=email, email_verified=True)
    assert (await browser.sign_in(odd))["user"] == f"e-{name}"
    assert (await user.get(f"/v1/users/e-{name}"))["email"] == email

    # Only an admin can say that two are the same person.
    await user.request("PATCH", f"/v1/users/{name}", 409, json={"oidc_subject": f"id-{name}"})
    await user.request("PATCH", "/v1/users/owner", 409, json={"oidc_subject": "id-linked"})
    await user.request("PATCH", f"/v1/users/{name}", json={"oidc_subject": "id-linked"})
    me = await browser.sign_in(person("linked", "leads"))
    assert (me["user"], me["role"]) == (name, "approver")


async def test_wrong_id_tokens_are_refused_and_a_new_key_counts_at_once(user, new_browser, issuer, name):
    def unsigned(claims):
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
        return b".".join([*parts, b""]).decode()

    browser, good, old_key = await new_browser(), person(name, "staff"), issuer.key
    wrong_claims = {"iss": "https://other.example"}, {"aud": "other"}, {"exp": int(time.time()) - 600}
    for wrong in *wrong_claims, {"nonce": "other"}, {"nonce": None}, {"sub": None}:
        problem = await browser.sign_in(good | wrong)
        assert "not accepted" in problem
        assert "expired" in problem.lower() if "exp" in wrong else next(iter(wrong)) in problem
    issuer.key = new_key()
    for sign in (
        unsigned,
        lambda claims: issuer.sign(claims, old_key),
        lambda claims: jwt.encode({"alg": "ES256", "kid": old_key.kid}, claims, old_key),
        lambda claims: jwt.encode({"alg": "HS256"}, claims, OctKey.import_key(OIDC_SECRET)),
        lambda claims: "not a token",
    ):
        assert "not accepted" in await browser.sign_in(good, sign)
    await user.get(f"/v1/users/{name}", 404)
    assert (await browser.sign_in(good))["user"] == name

    issuer.metadata = {"issuer": "https://other.example"}
    assert "does not match" in await browser.land(await browser.go("/v1/auth/oidc/start"))


async def test_a_sign_in_ends_in_the_browser_where_it_began_on_any_replica(stack, new_browser, name):
    browser, stranger = await new_browser(), await new_browser()
    back = await browser.begin(person(name, "staff"))
    await stranger.begin(person(f"{name}b", "staff"))
    assert "another browser" in await stranger.land(await stranger.go(back))
    # Nor does the code work under the other's own state, whose PKCE verifier differs.
    own = await stranger.begin(person(f"{name}b", "staff"))
    assert "invalid_grant" in await stranger.land(await stranger.go(own.update_query(code=back.query["code"])))
    refused = (await browser.begin({})).update_query(error="access_denied")
    assert "access_denied" in await browser.land(await browser.go(refused))
    assert (await browser.get("/v1/auth/options"))["problem"] == ""

    back = await browser.begin(person(name, "staff"))
    with second_gateway(stack) as (url, _):
        place = await browser.go(back.with_port(URL(url).port), headers={"Host": back.authority})
    assert (await browser.land(place))["user"] == name
    assert "too old" in await browser.land(await browser.go(back))

    for page in "//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "/v1/me", "/a#b":
        assert (await browser.go(await browser.begin(person(name, "staff"), page=page))).startswith("/#code=")


async def test_groups_come_in_several_shapes_and_a_default_role_is_only_where_it_is_set(
    user, new_browser, issuer, config_file, name
):
    browser, bare = await new_browser(), person(name, groups=None)
    issuer.userinfo = {"sub": bare["sub"]}
    assert "no `groups` claim" in await browser.sign_in(bare)
    issuer.userinfo = {"sub": "another", "groups": ["root"]}
    assert "not accepted" in await browser.sign_in(bare)
    issuer.userinfo = {"sub": bare["sub"], "groups": "leads"}
    assert (await browser.sign_in(bare))["role"] == "approver"

    use_issuer(config_file, issuer.url, f'{GROUPS}\ngroups_claim = "realm.roles"\ndefault_role = "viewer"')
    assert (await browser.sign_in(person(name, realm={"roles": ["staff"]})))["role"] == "member"
    assert (await browser.sign_in(person(name, "root")))["role"] == "viewer"

    use_issuer(config_file, issuer.url, 'default_role = "member"')
    await user.request("PATCH", f"/v1/users/{name}", json={"role": "approver"})
    assert (await browser.sign_in(bare))["role"] == "approver"


async def test_tokens_pause_when_the_last_sign_in_is_too_old(stack, new_browser, issuer, config_file, name):
    browser = await new_browser()
    await browser.sign_in(person(name, "staff"))
    async with User(stack.url, (await browser.post("/v1/tokens", name="laptop", forever=True))["token"]) as terminal:
        use_issuer(config_file, issuer.url, f"{GROUPS}\nrecheck_days = {1 / 86400}")
        async with asyncio.timeout(10), terminal.http.get("/v1/events") as stream:
            await stream.read()
        assert "must be confirmed" in str(await terminal.get("/v1/me", 401))
        await browser.sign_in(person(name, "guests"))
        assert (await terminal.get("/v1/me"))["role"] == "viewer"
