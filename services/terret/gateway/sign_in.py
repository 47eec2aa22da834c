"""Signs browsers in and out: a token or the OIDC provider's word buys a code, and the code, once, a cookie."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from fastapi import Request, Response
from starlette.routing import Route

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.errors import Kind, TerretError
from terret.gateway import accounts, users
from terret.gateway.addresses import client_address
from terret.gateway.audit.log import record, record_refusal
from terret.gateway.bodies import failure, json_response, read_json

_CODE_LIFE = timedelta(minutes=5)
_BROWSER_LIFE = timedelta(days=30)
_MAX_BODY_BYTES = 1 << 20

Endpoint = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class SignIn:
    pool: Pool
    bus: Bus

    def table(self) -> list[Route]:
        endpoints = {"code": self._give_code, "sign-in": self._sign_in, "sign-out": self._sign_out}
        return [route("POST", name, endpoint) for name, endpoint in endpoints.items()]

    async def _give_code(self, http: Request) -> Response:
        token, address = accounts.token_digest(http.headers), client_address(http.headers)
        try:
            caller = await accounts.look_up(self.pool, token, False, address)
        except TerretError as error:
            owner = error.owner if isinstance(error, accounts.Ended) else ""
            await record_refusal(self.pool, "sign_in.token", owner=owner, detail=error.message, address=address)
            raise
        if caller.agent or caller.openai_only:
            raise TerretError(Kind.FORBIDDEN, "This token is for a program, and cannot sign a browser in.")
        return json_response({"code": await give_code(self.pool, caller.owner, caller.token_id)})

    async def _sign_in(self, http: Request) -> Response:
        code = await read_text(http, "code", 'Send {"code": ...}, with a code from POST /v1/auth/code.')
        cookie, proof, address = secrets.token_urlsafe(32), secrets.token_urlsafe(32), client_address(http.headers)
        async with self.pool.acquire() as connection, connection.transaction():
            if taken := await connection.fetchrow(
                "DELETE FROM sign_in_codes WHERE digest = $1 AND expires_at > now() RETURNING owner, token_id",
                accounts.digest(code),
            ):
                owner, token_id = taken
                life = _BROWSER_LIFE if token_id else timedelta(hours=live_settings.current().oidc.browser_hours)
                await _store(connection, "browsers", f"{cookie} {proof}", owner, token_id, life)
                if token_id:
                    await record(
                        connection, "sign_in.token", actor=owner, owner=owner, target=token_id, address=address
                    )
        if not taken:
            refusal = "This link has been used or is too old."
            await record_refusal(self.pool, "sign_in.token", detail=refusal, address=address)
            raise TerretError(Kind.UNAUTHENTICATED, f"{refusal} Run `terret open` again.")
        response = json_response({"proof": proof, "user": owner})
        response.set_cookie(
            accounts.cookie_name(http.headers),
            cookie,
            max_age=int(life.total_seconds()),
            secure=http.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    async def _sign_out(self, http: Request) -> Response:
        query = "DELETE FROM browsers WHERE digest = $1 RETURNING owner"
        async with self.pool.acquire() as connection, connection.transaction():
            if owner := await connection.fetchval(query, accounts.browser_digest(http.headers)):
                await record(
                    connection, "sign_in.ended", actor=owner, owner=owner, address=client_address(http.headers)
                )
        if owner:
            await users.recheck_streams(self.bus, owner)
        response = json_response({})
        response.delete_cookie(accounts.cookie_name(http.headers), httponly=True, samesite="strict")
        return response


async def give_code(database: Pool | Connection, owner: str, token_id: str | None) -> str:
    code = secrets.token_urlsafe(24)
    await _store(database, "sign_in_codes", code, owner, token_id, _CODE_LIFE)
    return code


async def _store(
    database: Pool | Connection, table: str, secret: str, owner: str, token_id: str | None, life: timedelta
) -> None:
    await database.execute(
        f"""
        WITH swept AS (DELETE FROM {table} WHERE expires_at < now())
        INSERT INTO {table} VALUES ($1, $2, $3, now() + $4)
        """,
        *(accounts.digest(secret), owner, token_id, life),
    )


async def read_text(http: Request, name: str, usage: str) -> str:
    """The one field of a JSON body."""
    body = await read_json(http, _MAX_BODY_BYTES)
    if isinstance(body, dict) and isinstance(text := body.get(name), str):
        return text
    raise TerretError(Kind.INVALID, usage)


def own_url(http: Request) -> str:
    """Where browsers reach this server. The Host header has been checked by now."""
    return (live_settings.current().gateway.public_url or str(http.base_url)).rstrip("/")


def route(method: str, name: str, endpoint: Endpoint) -> Route:
    async def explained(http: Request) -> Response:
        try:
            response = await endpoint(http)
        except Exception as error:
            response = failure(error)
        response.headers["Cache-Control"] = "no-store"
        return response

    return Route(f"/v1/auth/{name}", explained, methods=[method])
