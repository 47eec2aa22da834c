"""The code flow. All that a sign-in must remember is in one cookie, so any replica can finish it."""

import asyncio
import hmac
import re
import secrets
from dataclasses import dataclass
from importlib import import_module
from urllib.parse import quote, unquote

from fastapi import Request, Response
from starlette.responses import RedirectResponse
from starlette.routing import Route

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import as_terret_error
from terret.foundation.settings.team import Oidc
from terret.gateway import accounts, users
from terret.gateway.addresses import client_address
from terret.gateway.audit.log import fitted, record_refusal
from terret.gateway.bodies import json_response
from terret.gateway.oidc import people
from terret.gateway.sign_in import own_url, route

_ATTEMPT_SECONDS = 600
# A page of the dashboard. A second slash or a backslash would make it another site's.
_OWN_PAGE = re.compile(r"/(?!/|v1/)[A-Za-z0-9_.~/?=&%:+,@-]{0,1000}")
# Why the last attempt failed. In a URL, anyone could put words on the sign-in page.
_PROBLEM = "problem"


@dataclass(frozen=True)
class OidcRoutes:
    changes: users.Changes

    def table(self) -> list[Route]:
        endpoints = {"options": self._options, "oidc/start": self._start, "oidc/callback": self._finish}
        return [route("GET", name, endpoint) for name, endpoint in endpoints.items()]

    async def _options(self, http: Request) -> Response:
        """What the sign-in page offers."""
        settings, problem = live_settings.current().oidc, _cookie(http, _PROBLEM)
        oidc = {"name": settings.name, "url": f"{own_url(http)}/v1/auth/oidc/start"} if settings.issuer else None
        response = json_response({"oidc": oidc, "problem": problem})
        return _with_cookie(response, http, _PROBLEM, "", 0) if problem else response

    async def _start(self, http: Request) -> Response:
        page, verifier = _own_page(http.query_params.get("next", "")), secrets.token_urlsafe(48)
        state, nonce = _derived(verifier, "state"), _derived(verifier, "nonce")
        try:
            settings = await _prepare()
            from terret.gateway.oidc.provider import authorization_url

            url = await authorization_url(settings, _callback(http), state=state, nonce=nonce, verifier=verifier)
        except Exception as error:
            return _back_with(http, page, as_terret_error(error))
        # Each has its own, so that two tabs can sign in at once.
        return _with_cookie(RedirectResponse(url, 303), http, state[:12], verifier + page, _ATTEMPT_SECONDS)

    async def _finish(self, http: Request) -> Response:
        state, address = re.sub("[^0-9a-f]", "", http.query_params.get("state", "")), client_address(http.headers)
        verifier, slash, path = _cookie(http, state[:12]).partition("/")
        page = _own_page(slash + path)
        try:
            if not (verifier and hmac.compare_digest(state, _derived(verifier, "state"))):
                raise TerretError(Kind.UNAUTHENTICATED, "This sign-in is too old, or began in another browser.")
            response: Response = RedirectResponse(f"{page}#code={await self._let_in(http, verifier, address)}", 303)
        except Exception as cause:
            error = as_terret_error(cause)
            owner = error.owner if isinstance(error, accounts.Ended) else ""
            await record_refusal(self.changes.pool, "sign_in.oidc", owner=owner, detail=error.message, address=address)
            response = _back_with(http, page, error)
        return _with_cookie(response, http, state[:12], "", 0)

    async def _let_in(self, http: Request, verifier: str, address: str) -> str:
        settings, answer = await _prepare(), http.query_params
        from terret.gateway.oidc.provider import claims_for

        if "error" in answer or not answer.get("code"):
            why = answer.get("error_description") or answer.get("error") or "it sent no code"
            raise TerretError(Kind.UNAUTHENTICATED, f"The provider did not sign you in: {why}")
        nonce = _derived(verifier, "nonce")
        claims = await claims_for(settings, _callback(http), answer["code"], nonce=nonce, verifier=verifier)
        return await people.let_in(self.changes, settings, claims, address)


async def _prepare() -> Oidc:
    settings = live_settings.current().oidc
    if not settings.issuer:
        raise TerretError(Kind.NOT_FOUND, "This server has no OIDC provider. Sign in with a token.")
    # In a thread, so that other requests go on meanwhile.
    await asyncio.to_thread(import_module, "terret.gateway.oidc.provider")
    return settings


def _derived(verifier: str, purpose: str) -> str:
    """Only the browser that holds the PKCE verifier can match it, and it gives the verifier away to no one."""
    return accounts.digest(f"{purpose} {verifier}").hex()


def _callback(http: Request) -> str:
    return f"{own_url(http)}/v1/auth/oidc/callback"


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


def _back_with(http: Request, page: str, error: TerretError) -> Response:
    return _with_cookie(RedirectResponse(page, 303), http, _PROBLEM, fitted(error.message, 300), 60)


def _cookie_name(http: Request, name: str) -> str:
    # With this prefix, no neighbouring host can plant one.
    return f"{'__Host-' * own_url(http).startswith('https:')}terret_oidc_{name}"


def _cookie(http: Request, name: str) -> str:
    return unquote(http.cookies.get(_cookie_name(http, name), ""))


def _with_cookie(response: Response, http: Request, name: str, value: str, seconds: int) -> Response:
    """Lax, since the browser comes back from the provider's site."""
    secure = own_url(http).startswith("https:")
    response.set_cookie(_cookie_name(http, name), quote(value, safe=""), seconds, secure=secure, httponly=True)
    return response
