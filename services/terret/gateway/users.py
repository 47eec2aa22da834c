"""The people who may use this server."""

import re
import unicodedata
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.subjects import ACCESS_CHANGED, EVERYONE
from terret.gateway.accounts import vouching_lasts
from terret.gateway.standings import Standings
from terret.v1 import users_pb2 as pb
from terret.v1.identity_pb2 import AccessChanged
from terret.v1.options_pb2 import Role

MAX_NAME = 40
MAX_LABEL = 200
LIVE_TOKEN = "revoked_at IS NULL AND coalesce(expires_at > now(), true)"
# Where a user's name is expected, these mean something else.
RESERVED = frozenset({"team", "everyone", "all", "me", "terret"})

_SELECT = f"""
    SELECT *, coalesce(vouched_at > now() - $1::interval, false) AS vouched,
        EXISTS (SELECT FROM tokens WHERE owner = users.id AND {LIVE_TOKEN}) AS has_token,
        greatest(vouched_at, (SELECT max(last_used_at) FROM tokens WHERE owner = users.id)) AS last_seen_at,
        ARRAY(SELECT service FROM standings WHERE owner = users.id AND NOT told ORDER BY service) AS untold
    FROM users
"""


@dataclass(frozen=True)
class Changes:
    """The one way to change what a user may do."""

    pool: Pool
    bus: Bus
    standings: Standings

    @asynccontextmanager
    async def to(self, name: str) -> AsyncIterator[Connection]:
        """A transaction, after which the user's streams are checked again and the services hear what they must."""
        async with self.pool.acquire() as connection, connection.transaction():
            await take_turn(connection)
            yield connection
            to_tell = await self.standings.note(connection, as_text(name))
        await recheck_streams(self.bus, name)
        await self.bus.tell_of_change(EVERYONE)
        if to_tell:
            await self.standings.tell(name)


async def take_turn(connection: Connection) -> None:
    """Otherwise two admins could disable each other, or a token be made for a user who is being disabled."""
    await take_lock(connection, "gateway users")


async def recheck_streams(bus: Bus, name: str) -> None:
    await bus.publish(ACCESS_CHANGED, AccessChanged(user=name), owner=name, run_id="-", local_only=False)


async def keep_an_admin(connection: Connection) -> None:
    """Refuses a change that has left no admin who could sign in."""
    if not await connection.fetchval(
        f"""
        SELECT true FROM users WHERE role = 'admin' AND disabled_at IS NULL AND CASE
            WHEN subject IS NOT NULL THEN issuer = $1 AND vouched_at IS NOT NULL
            ELSE EXISTS (
                SELECT FROM tokens WHERE owner = users.id AND {LIVE_TOKEN}
                AND coalesce(tokens.role, 'admin') = 'admin' AND NOT (read_only OR agent OR openai_only)
            ) END
        """,
        live_settings.current().oidc.issuer,
    ):
        raise TerretError(Kind.CONFLICT, "That would leave no admin who can sign in. Make another user an admin first.")


async def sign_out_everywhere(connection: Connection, name: str) -> None:
    await connection.execute(
        """
        WITH codes AS (DELETE FROM sign_in_codes WHERE owner = $1), out AS (DELETE FROM browsers WHERE owner = $1)
        UPDATE tokens SET revoked_at = now() WHERE owner = $1 AND revoked_at IS NULL
        """,
        name,
    )


async def require(pool: Pool, names: Collection[str]) -> None:
    """Refuses unless each is an enabled user's name."""
    rows = await pool.fetch("SELECT id FROM users WHERE id = ANY($1) AND disabled_at IS NULL", [*map(as_text, names)])
    if unknown := sorted({*names} - {row["id"] for row in rows}):
        raise _missing(unknown[0])


async def get(database: Pool | Connection, name: str) -> pb.User:
    if row := await database.fetchrow(f"{_SELECT} WHERE id = $2", vouching_lasts(), as_text(name)):
        return _from_row(row)
    raise _missing(name)


async def page(pool: Pool, request: pb.ListUsersRequest, limit: int) -> list[pb.User]:
    rows = await pool.fetch(
        f"""
        {_SELECT} WHERE id > $2 AND strpos(lower(concat_ws(' ', id, display_name, email)), lower($3)) > 0
        ORDER BY id LIMIT $4
        """,
        *(vouching_lasts(), as_text(request.cursor), as_text(request.query.strip()), limit),
    )
    return [_from_row(row) for row in rows]


async def teammates(pool: Pool, request: pb.ListTeammatesRequest, limit: int) -> list[pb.Teammate]:
    rows = await pool.fetch(
        """
        SELECT * FROM users WHERE id > $1 AND strpos(lower(id || ' ' || display_name), lower($2)) > 0
        AND disabled_at IS NULL ORDER BY id LIMIT $3
        """,
        *(as_text(request.cursor), as_text(request.query.strip()), limit),
    )
    return [pb.Teammate(user=r["id"], display_name=r["display_name"], role=enum_number(Role, r["role"])) for r in rows]


def checked_name(name: str) -> str:
    """It goes into NATS subjects, gRPC headers and folder names as it is."""
    if not re.fullmatch(rf"[a-z0-9][a-z0-9_-]{{0,{MAX_NAME - 1}}}", name):
        raise TerretError(
            Kind.INVALID,
            f"A user's name has up to {MAX_NAME} small letters, digits, hyphens and underscores, and starts with a "
            "letter or digit. A full name or an email address can be given beside it.",
        )
    if name in RESERVED:
        raise TerretError(Kind.INVALID, f"The name {name} is reserved. Choose another.")
    return name


def checked_role(role: int) -> str:
    if not role or role not in Role.values():
        raise TerretError(Kind.INVALID, "A role is viewer, member, approver or admin.")
    return enum_name(Role, role)


def checked_label(what: str, text: str) -> str:
    if len(text) > MAX_LABEL or (text := text.strip()) != as_label(text):
        raise TerretError(Kind.INVALID, f"{what} must be one line of at most {MAX_LABEL} visible characters.")
    return text


def as_label(text: str) -> str:
    """Without the characters that could hide or reorder what is shown beside it. Some scripts need the joiners."""
    kept = (c for c in text if unicodedata.category(c) not in ("Cc", "Cf", "Cs", "Zl", "Zp") or c in "\u200c\u200d")
    return "".join(kept)


def _missing(name: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no user {name[:60]!r}. `terret users list` shows who there is.")


def _from_row(row: Record) -> pb.User:
    if row["disabled_at"]:
        status = pb.USER_STATUS_DISABLED
    elif row["subject"]:
        status = pb.USER_STATUS_ACTIVE if row["vouched"] else pb.USER_STATUS_LAPSED
    else:
        status = pb.USER_STATUS_ACTIVE if row["has_token"] else pb.USER_STATUS_NO_TOKEN
    return pb.User(
        user=row["id"],
        role=enum_number(Role, row["role"]),
        status=status,
        oidc_subject=row["subject"],
        role_follows_groups=bool(row["subject"] and any(live_settings.current().oidc.groups.values())),
        **{name: row[name] for name in ("display_name", "email", "created_at", "last_seen_at", "untold")},
    )
