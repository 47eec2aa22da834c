"""A stand-in OpenID provider that checks what a client sends, and can answer wrongly on purpose."""

import base64
import hashlib
import html
import secrets
import time
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from joserfc import jwt
from joserfc.jwk import ECKey
from yarl import URL

from tests.support.stack import OIDC_SECRET

GROUPS = 'admin_groups = ["root"]\napprover_groups = ["leads"]\nmember_groups = ["staff"]\nviewer_groups = ["guests"]'


def use_issuer(config_file, issuer, more=GROUPS):
    rest = config_file.read_text().partition("\n[oidc]")[0]
    config_file.write_text(f'{rest}\n[oidc]\nissuer = "{issuer}"\nclient_id = "terret"\n{more}\n')


def new_key():
    return ECKey.generate_key(auto_kid=True)


class Issuer:
    def __init__(self):
        self.key = new_key()
        self.metadata, self.userinfo = {}, {}
        # The claims of whoever next comes to its page.
        self.visitor = {}
        self._grants = {}

    def authorize(self, url, claims, sign=None):
        """What a person's visit to `url` would end in: the URL that their browser is sent back to."""
        asked, code = URL(url).query, secrets.token_hex()
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        now = int(time.time())
        usual = {"iss": self.url, "aud": asked["client_id"], "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        self._grants[code] = asked, (sign or self.sign)(claims)
        return URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"])

    def sign(self, claims, key=None):
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, key or self.key)

    async def _discovery(self, _request):
        ends = {f"{name}_endpoint": f"{self.url}/{name}" for name in ("token", "userinfo")}
        ends |= {"issuer": self.url, "authorization_endpoint": f"{self.url}/authorize", "jwks_uri": f"{self.url}/keys"}
        algorithms = {"id_token_signing_alg_values_supported": ["ES256", "HS256", "none"]}
        return web.json_response(ends | algorithms | self.metadata)

    async def _page(self, request):
        back = html.escape(str(self.authorize(str(request.url), self.visitor)))
        return web.Response(text=f'<a href="{back}">Allow</a>', content_type="text/html")

    async def _keys(self, _request):
        return web.json_response({"keys": [self.key.as_dict(private=False)]})

    async def _userinfo(self, _request):
        return web.json_response(self.userinfo)

    async def _token(self, request):
        form = await request.post()
        asked, id_token = self._grants.pop(form["code"], ({}, ""))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (
            request.headers.get("Authorization")
            != f"Basic {base64.b64encode(f'terret:{OIDC_SECRET}'.encode()).decode()}"
        ):
            return web.json_response({"error": "invalid_client"}, status=401)
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge.decode(), form["redirect_uri"]):
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": "access", "token_type": "Bearer", "id_token": id_token})


@asynccontextmanager
async def serving_issuer():
    issuer, app = Issuer(), web.Application()
    app.router.add_get("/.well-known/openid-configuration", issuer._discovery)
    app.router.add_get("/authorize", issuer._page)
    app.router.add_get("/keys", issuer._keys)
    app.router.add_get("/userinfo", issuer._userinfo)
    app.router.add_post("/token", issuer._token)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    # To a browser, this is another site than the gateway's 127.0.0.1.
    issuer.url = f"http://localhost:{runner.addresses[0][1]}"
    try:
        yield issuer
    finally:
        await runner.cleanup()


def browser_session(url):
    return aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True))
