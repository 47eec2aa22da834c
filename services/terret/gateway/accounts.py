"""Who is calling, and whether their role allows the call."""

import asyncio
import hashlib
from collections.abc import Mapping

from terret.foundation.api import Rpc
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.v1.options_pb2 import Role

# The one user of a local stack.
OWNER = "owner"
# A request waits this long for a database that is restarting.
_PATIENCE_SECONDS = 15


async def put_user(pool: Pool, user: str, role: str, token: str) -> None:
    """Makes sure that the user exists, and that `token` replaces the one last given here."""
    await pool.execute(
        """
        WITH added AS (INSERT INTO users VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET role = $2)
        INSERT INTO tokens VALUES ($3, $1, 'first') ON CONFLICT (owner, name) DO UPDATE SET digest = $3
        """,
        user,
        role,
        _digest(token),
    )


async def identify(pool: Pool, headers: Mapping[str, str]) -> tuple[Caller, Role]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise TerretError(Kind.UNAUTHENTICATED, "Send `Authorization: Bearer TOKEN`. `terret token` prints yours.")
    query = "SELECT id, role FROM tokens JOIN users ON users.id = owner WHERE digest = $1"
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            user = await through_outages(lambda: pool.fetchrow(query, _digest(token.strip())))
    except TimeoutError:
        raise ConnectionError("Postgres does not answer") from None
    if user is None:
        raise TerretError(Kind.UNAUTHENTICATED, "This server does not know that token. `terret token` prints yours.")
    return Caller(user["id"]), enum_number(Role, user["role"])


async def admit(pool: Pool, rpc: Rpc, headers: Mapping[str, str]) -> Caller:
    assert rpc.action
    return await admit_role(pool, rpc.action.role, rpc.name, headers)


async def admit_role(pool: Pool, needed: Role, action: str, headers: Mapping[str, str]) -> Caller:
    caller, role = await identify(pool, headers)
    if role < needed:
        raise TerretError(Kind.FORBIDDEN, f"{action} needs the {enum_name(Role, needed)} role.")
    return caller


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
