"""`terret login`: a terminal shows a short code, and gets a token once a signed-in user confirms it."""

import re
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

from asyncpg import Record
from fastapi import Request, Response
from starlette.routing import Route

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Handlers
from terret.gateway import accounts, tokens, users
from terret.gateway.accounts import Visitor
from terret.gateway.addresses import client_address
from terret.gateway.audit.log import record
from terret.gateway.bodies import json_response
from terret.gateway.sign_in import own_url, read_text, route
from terret.v1 import tokens_pb2 as pb

_LIFE = timedelta(minutes=10)
_POLL_SECONDS = 2
# No vowels, so that no code spells a word.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


@dataclass(frozen=True)
class Logins:
    """The terminal's `device_code` becomes its token, so no secret is ever stored and a lost reply loses nothing."""

    pool: Pool
    bus: Bus

    def routes(self) -> list[Route]:
        return [route("POST", "device", self._begin), route("POST", "device/token", self._poll)]

    def table(self) -> Handlers:
        return cast("Handlers", {pb.GetLoginRequest: self.get, pb.DecideLoginRequest: self.decide})

    async def _begin(self, http: Request) -> Response:
        given = await read_text(http, "name", 'Send {"name": ...}, which says where the token will be kept.')
        name = users.checked_label("The name", given) or "terret login"
        secret, letters = tokens.new_secret(), "".join(secrets.choice(_LETTERS) for _ in range(8))
        await self.pool.execute(
            """
            WITH swept AS (DELETE FROM logins WHERE created_at < now() - $6::interval)
            INSERT INTO logins VALUES ($1, $2, $3, $4, $5)
            """,
            *(accounts.digest(secret), secret[-4:], letters, name, client_address(http.headers), _LIFE),
        )
        page = f"{own_url(http)}/settings/login"
        return json_response(
            {
                "device_code": secret.removeprefix(tokens.PREFIX),
                "user_code": _spaced(letters),
                "verification_uri": page,
                "verification_uri_complete": f"{page}/{_spaced(letters)}",
                "expires_in": _LIFE.seconds,
                "interval": _POLL_SECONDS,
            }
        )

    async def _poll(self, http: Request) -> Response:
        usage = 'Send {"device_code": ...}, with the one from POST /v1/auth/device.'
        secret = tokens.PREFIX + await read_text(http, "device_code", usage)
        login = await self.pool.fetchrow(
            """
            SELECT decided, id, owner FROM logins LEFT JOIN tokens USING (digest)
            WHERE digest = $1 AND logins.created_at > now() - $2::interval
            """,
            *(accounts.digest(secret), _LIFE),
        )
        if not login:
            raise TerretError(Kind.UNAUTHENTICATED, "The code was not confirmed in time. Run `terret login` again.")
        if not login["decided"]:
            return json_response({"status": "pending"})
        if not login["id"]:
            raise TerretError(Kind.UNAUTHENTICATED, "The sign-in was refused in the browser.")
        return json_response({"status": "confirmed", "token": secret, "token_id": login["id"], "user": login["owner"]})

    async def get(self, request: pb.GetLoginRequest, _caller: Visitor) -> pb.Login:
        return _shown(await _waiting(self.pool, request.user_code))

    async def decide(self, request: pb.DecideLoginRequest, caller: Visitor) -> pb.Login:
        async with self.pool.acquire() as connection, connection.transaction():
            login = await _waiting(connection, request.user_code)
            await connection.execute("UPDATE logins SET decided = true WHERE digest = $1", login["digest"])
            if request.confirm:
                terms = tokens.Terms(login["name"], tokens.expiry(caller), caller.highest_role)
                await tokens.add(connection, caller, caller.owner, terms, login["digest"], login["ending"])
            await record(
                connection,
                "sign_in.terminal",
                actor=caller.owner,
                owner=caller.owner,
                detail=f"{login['name']}, at {login['address']}",
                address=caller.address,
                outcome="ok" if request.confirm else "refused",
            )
        await self.bus.tell_of_change(caller.owner)
        return _shown(login)


async def _waiting(database: Pool | Connection, user_code: str) -> Record:
    if login := await database.fetchrow(
        "SELECT * FROM logins WHERE user_code = $1 AND NOT decided AND created_at > now() - $2::interval FOR UPDATE",
        *(re.sub("[^A-Z]", "", user_code.upper()), _LIFE),
    ):
        return login
    raise TerretError(Kind.NOT_FOUND, "No terminal waits with that code. Check it, or run `terret login` again.")


def _spaced(letters: str) -> str:
    return f"{letters[:4]}-{letters[4:]}"


def _shown(login: Record) -> pb.Login:
    same = "name", "address", "created_at"
    return pb.Login(user_code=_spaced(login["user_code"]), **{name: login[name] for name in same})
