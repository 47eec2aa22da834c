"""API tokens. Only their hashes are kept.

A token's last use is recorded to within five minutes. A read-only, OpenAI or agent's token makes no others, and any
token can revoke itself. TERRET_OWNER_TOKEN never expires. A value of it that the database has seen before changes
nothing, so a replica with an old one cannot bring back a disabled owner.
"""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.telemetry import log
from terret.foundation.wiring import FIRST_USER, OWNER_TOKEN
from terret.gateway import accounts, users
from terret.gateway.accounts import Visitor
from terret.gateway.audit.log import record
from terret.gateway.users import LIVE_TOKEN
from terret.v1 import tokens_pb2 as pb
from terret.v1.options_pb2 import Role

PREFIX = "terret_"
DEFAULT_DAYS = 90
MAX_DAYS = 3660
MAX_LIVE_TOKENS = 200
_MIN_OWNER_TOKEN = 20

_SHOWN = f"*, {LIVE_TOKEN} AS live"


@dataclass(frozen=True)
class Terms:
    name: str
    expires_at: datetime | None
    role: str | None = None
    read_only: bool = False
    agent: bool = False
    openai_only: bool = False


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def expiry(maker: Visitor, days: float | None = None, forever: bool = False) -> datetime | None:
    """Never later than that of the token which makes it."""
    if days is not None and (forever or not 0 < days <= MAX_DAYS):
        raise TerretError(Kind.INVALID, f"Give `days`, above 0 and at most {MAX_DAYS}, or `forever`, and not both.")
    wanted, limit = datetime.now(UTC) + timedelta(days=days or DEFAULT_DAYS), maker.token_expires_at
    if limit and (forever or (days and wanted > limit)):
        raise TerretError(
            Kind.FORBIDDEN, f"A token cannot outlive the one that makes it, and yours ends {limit:%Y-%m-%d %H:%M} UTC."
        )
    return None if forever else min(wanted, limit or wanted)


async def issue(connection: Connection, maker: Visitor, owner: str, terms: Terms) -> pb.NewToken:
    secret = new_secret()
    details = await add(connection, maker, owner, terms, accounts.digest(secret), secret[-4:])
    return pb.NewToken(token=secret, details=details)


async def add(connection: Connection, maker: Visitor, owner: str, terms: Terms, digest: bytes, ending: str) -> pb.Token:
    """In a transaction."""
    await users.take_turn(connection)
    if await connection.fetchval("SELECT disabled_at FROM users WHERE id = $1", owner):
        raise TerretError(Kind.CONFLICT, f"The user {owner} is disabled. `terret users enable {owner}` comes first.")
    if await connection.fetchval("SELECT revoked_at FROM tokens WHERE id = $1", maker.token_id):
        raise TerretError(Kind.UNAUTHENTICATED, "This token has just been revoked.")
    live = await connection.fetchval(f"SELECT count(*) FROM tokens WHERE owner = $1 AND {LIVE_TOKEN}", owner)
    if live >= MAX_LIVE_TOKENS:
        raise TerretError(Kind.CONFLICT, f"A user has at most {MAX_LIVE_TOKENS} tokens. Revoke one first.")
    made_by = f"{maker.owner}, with {maker.token_id}" if maker.token_id else f"{maker.owner}, through OIDC"
    # One that is handed over is its new holder's, and must not end with an admin's.
    parent_id = maker.token_id if maker.token_id and owner == maker.owner else None
    row = await connection.fetchrow(
        f"""
        INSERT INTO tokens
            (id, digest, ending, owner, made_by, name, expires_at, role, read_only, agent, openai_only, parent_id)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING {_SHOWN}
        """,
        *(new_id("tok"), digest, ending, owner, made_by, terms.name, terms.expires_at, terms.role),
        *(terms.read_only, terms.agent, terms.openai_only, parent_id),
    )
    assert row
    facts = [terms.name, *(name for name in ("read_only", "agent", "openai_only") if row[name])]
    facts += [f"at most {terms.role}"] if terms.role else []
    facts.append(f"until {terms.expires_at:%Y-%m-%d}" if terms.expires_at else "never expires")
    await record(
        connection,
        "token.created",
        actor=maker.owner,
        owner=owner,
        target=row["id"],
        detail=", ".join(facts),
        address=maker.address,
    )
    return _from_row(row)


async def revoke(connection: Connection, token_id: str, by: Visitor | None, keep_made: bool = False) -> list[str]:
    """Gives the ids of those that ended. Whoever took a token may have made others with it, which end as well."""
    rows = await connection.fetch(
        f"""
        WITH RECURSIVE family AS (
            SELECT id FROM tokens WHERE id = $1
            UNION SELECT made.id FROM tokens made JOIN family ON parent_id = family.id WHERE made.id <> $2 AND NOT $3
        )
        UPDATE tokens SET revoked_at = now() WHERE id IN (SELECT id FROM family) AND {LIVE_TOKEN}
        RETURNING id, owner, name
        """,
        *(token_id, by.token_id if by else "", keep_made),
    )
    actor, address = (by.owner, by.address) if by else ("", "")
    for ended, owner, name in rows:
        detail = name if ended == token_id else f"{name}, with {token_id}"
        await record(
            connection, "token.revoked", actor=actor, owner=owner, target=ended, detail=detail, address=address
        )
    return [row["id"] for row in rows]


async def get(connection: Connection, token_id: str) -> pb.Token | None:
    row = await connection.fetchrow(f"SELECT {_SHOWN} FROM tokens WHERE id = $1", as_text(token_id))
    return _from_row(row) if row else None


async def page(pool: Pool, owner: str, request: pb.ListTokensRequest, limit: int) -> list[pb.Token]:
    rows = await pool.fetch(
        f"SELECT {_SHOWN} FROM tokens WHERE owner = $1 AND id < $2 AND ($3 OR {LIVE_TOKEN}) ORDER BY id DESC LIMIT $4",
        *(owner, as_text(request.cursor) or "~", request.ended, limit),
    )
    return [_from_row(row) for row in rows]


async def take_owner_token(changes: users.Changes, secret: str) -> None:
    """Each value takes effect once, so neither a restart nor a replica with the old value undoes what admins did."""
    if len(secret := secret.strip()) < _MIN_OWNER_TOKEN:
        raise TerretError(Kind.INVALID, f"{OWNER_TOKEN} must have at least {_MIN_OWNER_TOKEN} characters.")
    digest, pool = accounts.digest(secret), changes.pool
    if await pool.fetchval("SELECT true FROM owner_tokens WHERE digest = $1", digest):
        if not await pool.fetchval(f"SELECT true FROM tokens WHERE digest = $1 AND {LIVE_TOKEN}", digest):
            log.warning(f"{OWNER_TOKEN} was ended earlier, and opens nothing. A new value would.")
        return
    async with changes.to(FIRST_USER) as connection:
        # Another replica may have come first.
        if not await connection.fetchval(
            "INSERT INTO owner_tokens VALUES ($1) ON CONFLICT DO NOTHING RETURNING true", digest
        ):
            return
        for replaced in await connection.fetch("SELECT id FROM tokens WHERE made_by = '' AND revoked_at IS NULL"):
            await revoke(connection, replaced["id"], None)
        await connection.execute(
            """
            INSERT INTO users (id, role) VALUES ($1, 'admin')
            ON CONFLICT (id) DO UPDATE SET role = 'admin', disabled_at = NULL
            """,
            FIRST_USER,
        )
        # An API token may have been pasted there.
        await connection.execute("DELETE FROM tokens WHERE digest = $1", digest)
        token_id = new_id("tok")
        query = "INSERT INTO tokens (id, digest, owner, name) VALUES ($1, $2, $3, $4)"
        await connection.execute(query, token_id, digest, FIRST_USER, OWNER_TOKEN)
        detail = f"A new {OWNER_TOKEN}: {FIRST_USER} is an enabled admin."
        await record(connection, "token.created", actor="", owner=FIRST_USER, target=token_id, detail=detail)


def _from_row(row: Record) -> pb.Token:
    ended = pb.TOKEN_STATUS_REVOKED if row["revoked_at"] else pb.TOKEN_STATUS_EXPIRED
    same = "name", "read_only", "agent", "openai_only", "ending", "made_by", "created_at", "expires_at", "last_used_at"
    return pb.Token(
        token_id=row["id"],
        user=row["owner"],
        status=pb.TOKEN_STATUS_ACTIVE if row["live"] else ended,
        role=enum_number(Role, row["role"]) if row["role"] else None,
        **{name: row[name] for name in same},
    )
