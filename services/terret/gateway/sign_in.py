"""Signs browsers in and out: a token buys a code, and the code, once, a cookie."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from fastapi import Request, Response
from starlette.routing import Route

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.gateway import accounts
from terret.gateway.bodies import failure, json_response, read_json

_CODE_LIFE = timedelta(minutes=5)
_BROWSER_LIFE = timedelta(days=30)
_MAX_BODY_BYTES = 1 << 20

Endpoint = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class SignIn:
    pool: Pool

    def table(self) -> list[Route]:
        endpoints = {"code": self._give_code, "sign-in": self._sign_in, "sign-out": self._sign_out}
        return [Route(f"/v1/auth/{name}", _explained(each), methods=["POST"]) for name, each in endpoints.items()]

    async def _give_code(self, http: Request) -> Response:
        token = accounts.token_digest(http.headers)
        await accounts.identify(self.pool, http.headers)
        code = secrets.token_urlsafe(24)
        await self._store("sign_in_codes", code, token, _CODE_LIFE)
        return json_response({"code": code})

    async def _sign_in(self, http: Request) -> Response:
        body = await read_json(http, _MAX_BODY_BYTES)
        if not (isinstance(body, dict) and isinstance(code := body.get("code"), str)):
            raise TerretError(Kind.INVALID, 'Send {"code": ...}, with a code from POST /v1/auth/code.')
        taken = await self.pool.fetchrow(
            """
            DELETE FROM sign_in_codes c USING tokens t
            WHERE c.digest = $1 AND c.expires_at > now() AND t.digest = c.token RETURNING c.token, t.owner
            """,
            accounts.digest(code),
        )
        if taken is None:
            raise TerretError(Kind.UNAUTHENTICATED, "This link has been used or is too old. Run `terret open` again.")
        cookie, proof = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        await self._store("browsers", f"{cookie} {proof}", taken["token"], _BROWSER_LIFE)
        response = json_response({"proof": proof, "user": taken["owner"]})
        response.set_cookie(
            accounts.cookie_name(http.headers),
            cookie,
            max_age=int(_BROWSER_LIFE.total_seconds()),
            secure=http.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    async def _sign_out(self, http: Request) -> Response:
        await self.pool.execute("DELETE FROM browsers WHERE digest = $1", accounts.browser_digest(http.headers))
        response = json_response({})
        response.delete_cookie(accounts.cookie_name(http.headers), httponly=True, samesite="strict")
        return response

    async def _store(self, table: str, secret: str, token: bytes, life: timedelta) -> None:
        await self.pool.execute(
            f"""
            WITH swept AS (DELETE FROM {table} WHERE expires_at < now())
            INSERT INTO {table} VALUES ($1, $2, now() + $3)
            """,
            accounts.digest(secret),
            token,
            life,
        )


def _explained(endpoint: Endpoint) -> Endpoint:
    async def explained(http: Request) -> Response:
        try:
            return await endpoint(http)
        except Exception as error:
            return failure(error)

    return explained
