"""Who is calling."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib.metadata import version

from asyncpg import Record
from starlette.requests import cookie_parser

from terret.foundation import live_settings
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.gateway.addresses import client_address
from terret.v1.identity_pb2 import GetIdentityRequest, Identity
from terret.v1.options_pb2 import Role

# Browsers send a cookie to every port of its host, and so to any other server on this machine. It therefore counts
# only beside this header, whose value the page keeps in storage that its own origin alone can read.
PROOF_HEADER = "x-terret-proof"
# A request waits this long for a database that is restarting.
_PATIENCE_SECONDS = 15
_WHERE_FROM = "`terret token` prints yours, or an admin gives you one."

_COLUMNS = """
    u.id AS owner, u.role, u.disabled_at, u.subject, u.vouched_at, now(),
    t.id AS token_id, t.role AS highest_role, t.read_only, t.agent, t.openai_only, t.expires_at, t.revoked_at,
    t.id IS NOT NULL AND coalesce(t.last_used_at < now() - interval '5 minutes', true) AS use_is_news
"""
_BY_TOKEN = f"SELECT {_COLUMNS} FROM tokens t JOIN users u ON u.id = t.owner WHERE t.digest = $1"
_BY_BROWSER = f"""
    SELECT {_COLUMNS}, b.expires_at AS signed_in_until
    FROM browsers b JOIN users u ON u.id = b.owner LEFT JOIN tokens t ON t.id = b.token_id
    WHERE b.digest = $1 AND b.expires_at > now()
"""


@dataclass(frozen=True, kw_only=True)
class Visitor(Caller):
    """A caller as the gateway knows them: with what they showed, and what that allows."""

    address: str
    browser: bool
    digest: bytes = field(repr=False)
    # Empty for a browser that came through OIDC.
    token_id: str
    highest_role: str | None
    read_only: bool
    openai_only: bool
    token_expires_at: datetime | None
    # Until the first of the token, the browser's sign-in and the OIDC provider's word runs out.
    seconds_left: float


class Ended(TerretError):
    """For a token or browser that was once good."""

    def __init__(self, owner: str, message: str) -> None:
        super().__init__(Kind.UNAUTHENTICATED, message)
        self.owner = owner


def is_browser(headers: Mapping[str, str]) -> bool:
    return "authorization" not in headers and PROOF_HEADER in headers


async def identify(pool: Pool, headers: Mapping[str, str]) -> Visitor:
    browser = is_browser(headers)
    return await look_up(pool, (browser_digest if browser else token_digest)(headers), browser, client_address(headers))


async def look_up(pool: Pool, secret: bytes, browser: bool, address: str) -> Visitor:
    """Nothing is cached, so a change applies on every replica from the next request on."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            row = await through_outages(lambda: pool.fetchrow(_BY_BROWSER if browser else _BY_TOKEN, secret))
    except TimeoutError:
        raise ConnectionError("Postgres does not answer") from None
    if row is None:
        if browser:
            raise TerretError(Kind.UNAUTHENTICATED, "This browser is signed out. `terret open` signs it in.")
        raise TerretError(Kind.UNAUTHENTICATED, f"This server does not know that token. {_WHERE_FROM}")
    seconds_left = _seconds_left(row)
    if row["use_is_news"]:
        await pool.execute("UPDATE tokens SET last_used_at = now() WHERE id = $1", row["token_id"])
    return Visitor(
        row["owner"],
        role=min(enum_number(Role, name) for name in (row["role"], row["highest_role"]) if name),
        agent=bool(row["agent"]),
        address=address,
        browser=browser,
        digest=secret,
        token_id=row["token_id"] or "",
        highest_role=row["highest_role"],
        read_only=bool(row["read_only"]),
        openai_only=bool(row["openai_only"]),
        token_expires_at=row["expires_at"],
        seconds_left=seconds_left,
    )


def _seconds_left(row: Record) -> float:
    """Refuses where there are none."""
    owner, now, ends = row["owner"], row["now"], [row["expires_at"], row.get("signed_in_until")]
    if row["disabled_at"]:
        raise Ended(owner, f"The user {owner} is disabled. Ask an admin.")
    if row["revoked_at"]:
        raise Ended(owner, "This token was revoked. Sign in again with `terret login`, or ask an admin for a new one.")
    if row["expires_at"] and row["expires_at"] <= now:
        raise Ended(owner, "This token has expired. Sign in again with `terret login`, or ask an admin for a new one.")
    if row["subject"]:
        ends.append(row["vouched_at"] + vouching_lasts() if row["vouched_at"] else now)
        if ends[-1] <= now:
            raise Ended(owner, "Your role must be confirmed. Sign in to the dashboard, and your tokens work again.")
    return min(((end - now).total_seconds() for end in ends if end), default=float("inf"))


def vouching_lasts() -> timedelta:
    return timedelta(days=live_settings.current().oidc.recheck_days)


async def describe(pool: Pool, _request: GetIdentityRequest, caller: Caller) -> Identity:
    assert isinstance(caller, Visitor)
    query = "SELECT display_name, EXISTS (SELECT FROM users WHERE id <> $1) AS others FROM users WHERE id = $1"
    row = await through_outages(lambda: pool.fetchrow(query, caller.owner))
    assert row
    return Identity(
        user=caller.owner,
        role=caller.role,
        version=version("terret"),
        team=row["others"] or bool(live_settings.current().oidc.issuer),
        display_name=row["display_name"],
        token_id=caller.token_id,
        token_expires_at=caller.token_expires_at,
        read_only=caller.read_only,
        agent=caller.agent,
        openai_only=caller.openai_only,
    )


def token_digest(headers: Mapping[str, str]) -> bytes:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise TerretError(Kind.UNAUTHENTICATED, f"Send `Authorization: Bearer TOKEN`. {_WHERE_FROM}")
    return digest(token.strip())


def browser_digest(headers: Mapping[str, str]) -> bytes:
    cookie = cookie_parser(headers.get("cookie", "")).get(cookie_name(headers), "")
    return digest(f"{cookie} {headers.get(PROOF_HEADER, '')}")


def cookie_name(headers: Mapping[str, str]) -> str:
    """Each port has its own, so that several homes can be signed in side by side."""
    return f"terret_{digest(headers.get('host', '')).hex()[:8]}"


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
