"""What a team keeps for all its members: a bulletin, and context by key."""

import re

from asyncpg import Record

from terret.agent_runtime.messages.roster import PERSON, Speaker
from terret.agent_runtime.messages.sending import checked
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id

MAX_POST_CHARACTERS = 2000
MAX_VALUE_CHARACTERS = 8000
MAX_KEYS = 500
# For one agent, and for all of an owner's tokens in a minute.
MAX_POSTS = 20


class Stale(TerretError):
    """The key is not at the version that the writer had seen."""


async def post(connection: Connection, speaker: Speaker, post_id: str, text: str) -> Record:
    """In a transaction."""
    text = checked(text, MAX_POST_CHARACTERS, "A post")
    made = await connection.fetchval(
        """
        SELECT count(*) FROM team_posts WHERE team_id = $1 AND author_id = $2
            AND (author_id <> '' OR author = $3 AND created_at > now() - interval '1 minute')
        """,
        *(speaker.team_id, speaker.id, speaker.name),
    )
    if made >= MAX_POSTS and speaker.name != PERSON:
        span = "in all" if speaker.id else "a minute"
        raise TerretError(Kind.RATE_LIMITED, f"Nothing was posted. An agent may post {MAX_POSTS} times {span}.")
    speaker = await speaker.as_labelled(connection)
    row = await connection.fetchrow(
        "INSERT INTO team_posts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING *",
        *(post_id, speaker.owner, speaker.local_only, speaker.workspace_id, speaker.team_id, speaker.session_id),
        *(speaker.name, speaker.id, text),
    )
    assert row
    return row


async def posts(
    pool: Pool, reader: Speaker, limit: int, before: str = "", *, persons_first: bool = False
) -> list[Record]:
    """Newest first. Each has `total`, which counts all that the reader may see from `before` on."""
    return await pool.fetch(
        """
        SELECT *, count(*) OVER () AS total FROM team_posts
        WHERE team_id = $1 AND owner = $2 AND (NOT local_only OR $3) AND id < $4
        ORDER BY $6 AND author = $7 DESC, id DESC LIMIT $5
        """,
        *(reader.team_id, reader.owner, reader.sees_local, as_text(before) or "~", limit, persons_first, PERSON),
    )


async def entries(pool: Pool, reader: Speaker, limit: int, after: str = "", key: str = "") -> list[Record]:
    """By key, and with `total` as `posts` has."""
    return await pool.fetch(
        """
        SELECT *, count(*) OVER () AS total FROM team_context
        WHERE team_id = $1 AND owner = $2 AND (NOT local_only OR $3) AND value <> '' AND key > $4 AND $5 IN ('', key)
        ORDER BY key LIMIT $6
        """,
        *(reader.team_id, reader.owner, reader.sees_local, as_text(after), as_text(key), limit),
    )


async def write(connection: Connection, speaker: Speaker, key: str, value: str, version: int) -> Record:
    """In a transaction. `version` is the one that the writer has seen, and 0 where it has seen none."""
    if not re.fullmatch(r"[\w./:-]{1,100}", key) or (is_id(key) and key.startswith(("msg_", "pst_"))):
        raise TerretError(
            Kind.INVALID, "A key has 1 to 100 letters, digits and any of . _ - / : and is not a message's id."
        )
    value = value and checked(value, MAX_VALUE_CHARACTERS, "A value")
    speaker = await speaker.as_labelled(connection)
    await connection.execute("SELECT pg_advisory_xact_lock(231, hashtext($1))", speaker.team_id)
    query = "SELECT * FROM team_context WHERE team_id = $1 AND key = $2 AND value <> '' FOR UPDATE"
    held = await connection.fetchrow(query, speaker.team_id, key)
    _check_write(speaker, key, version, held)
    if not held:
        if not value:
            raise TerretError(Kind.NOT_FOUND, f"There is no key {key} to remove.")
        query = "SELECT count(*) FROM team_context WHERE team_id = $1 AND value <> ''"
        if await connection.fetchval(query, speaker.team_id) >= MAX_KEYS:
            raise TerretError(Kind.TOO_LARGE, f"A team has at most {MAX_KEYS} keys. Remove some first.")
    label = speaker.local_only or bool(held and held["local_only"])
    row = await connection.fetchrow(
        """
        INSERT INTO team_context VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1)
        ON CONFLICT (team_id, key) DO UPDATE
        SET local_only = $4, session_id = $6, author = $7, value = $8, version = team_context.version + 1,
            updated_at = now()
        RETURNING *
        """,
        *(speaker.team_id, key, speaker.owner, label, speaker.workspace_id, speaker.session_id, speaker.name, value),
    )
    assert row
    return row


async def next_version(database: Pool | Connection, team_id: str, key: str) -> int:
    query = "SELECT version FROM team_context WHERE team_id = $1 AND key = $2"
    return int(await database.fetchval(query, team_id, as_text(key)) or 0) + 1


def _check_write(speaker: Speaker, key: str, version: int, held: Record | None) -> None:
    if held and held["local_only"] and not speaker.sees_local:
        raise TerretError(Kind.FORBIDDEN, f"The key {key} is local-only. Use another.")
    if held and speaker.id and speaker.local_only and not held["local_only"]:
        # They would lose the value.
        raise TerretError(
            Kind.FORBIDDEN, f"You are local-only, and agents that are not can read {key}. Use another key."
        )
    if version != (held["version"] if held else 0):
        now = f"is at version {held['version']}, by {held['author']}" if held else "has no value, which is version 0"
        raise Stale(Kind.CONFLICT, f"Nothing was written, since {key} {now}.")
