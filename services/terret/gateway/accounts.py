"""Who is calling."""

import asyncio
import hashlib
from collections.abc import Mapping
from importlib.metadata import version

from starlette.requests import cookie_parser

from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.v1.identity_pb2 import GetIdentityRequest, Identity
from terret.v1.options_pb2 import Role

# The one user of a local stack.
OWNER = "owner"
# Browsers send a cookie to every port of its host, and so to any other server on this machine. It therefore counts
# only beside this header, whose value the page keeps in storage that its own origin alone can read.
PROOF_HEADER = "x-terret-proof"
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
        digest(token),
    )


def is_browser(headers: Mapping[str, str]) -> bool:
    return "authorization" not in headers and PROOF_HEADER in headers


async def identify(pool: Pool, headers: Mapping[str, str]) -> Caller:
    if is_browser(headers):
        source = "(SELECT token FROM browsers WHERE digest = $1 AND expires_at > now())"
        secret, unknown = browser_digest(headers), "This browser is signed out. `terret open` signs it in."
    else:
        source = "$1"
        secret, unknown = token_digest(headers), "This server does not know that token. `terret token` prints yours."
    query = f"SELECT id, role FROM tokens JOIN users ON users.id = owner WHERE digest = {source}"
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            user = await through_outages(lambda: pool.fetchrow(query, secret))
    except TimeoutError:
        raise ConnectionError("Postgres does not answer") from None
    if user is None:
        raise TerretError(Kind.UNAUTHENTICATED, unknown)
    return Caller(user["id"], role=enum_number(Role, user["role"]))


async def describe(_request: GetIdentityRequest, caller: Caller) -> Identity:
    return Identity(user=caller.owner, role=caller.role, version=version("terret"))


def token_digest(headers: Mapping[str, str]) -> bytes:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise TerretError(Kind.UNAUTHENTICATED, "Send `Authorization: Bearer TOKEN`. `terret token` prints yours.")
    return digest(token.strip())


def browser_digest(headers: Mapping[str, str]) -> bytes:
    cookie = cookie_parser(headers.get("cookie", "")).get(cookie_name(headers), "")
    return digest(f"{cookie} {headers.get(PROOF_HEADER, '')}")


def cookie_name(headers: Mapping[str, str]) -> str:
    """Each port has its own, so that several homes can be signed in side by side."""
    return f"terret_{digest(headers.get('host', '')).hex()[:8]}"


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
