"""What a team keeps for all its members: a bulletin, and context by key.

A child or a task starts with the beginnings of a few posts and keys, and gets them again after a summary.
"""

import re

from asyncpg import Record

from terret.agent_runtime.messages.roster import PERSON, Roster, Speaker
from terret.agent_runtime.messages.sending import checked
from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.foundation.modes import is_above
from terret.v1.events_pb2 import Event
from terret.v1.message_parts_pb2 import TeamMailArrived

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
        "INSERT INTO team_posts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, now(), $10) RETURNING *",
        *(post_id, speaker.owner, speaker.local_only, speaker.workspace_id, speaker.team_id, speaker.session_id),
        *(speaker.name, speaker.id, text, speaker.mode),
    )
    assert row
    return row


async def tell_of_post(pool: Pool, speaker: Speaker) -> list[Posted]:
    """Those at work look at the bulletin before their next step. One run is locked at a time."""
    members = filter(speaker.may_move, (await Roster.read(pool, speaker)).members)
    runs = [member.run_id for member in members if member.run_id and (member.local_only or not speaker.local_only)]
    posted = [await inbox.post(pool, speaker.owner, run, Event(team_mail_arrived=TeamMailArrived())) for run in runs]
    return list(filter(None, posted))


async def unheard(pool: Pool, reader: Speaker) -> int:
    """How many posts and keys it is not given because of their authors' modes."""
    where = "WHERE team_id = $1 AND (NOT local_only OR $2) AND mode = ANY ($3)"
    count: int = await pool.fetchval(
        f"SELECT (SELECT count(*) FROM team_posts {where}) + count(*) FROM team_context {where} AND value <> ''",
        *(reader.team_id, reader.sees_local, reader.unheard),
    )
    return count


async def posts(
    pool: Pool, reader: Speaker, limit: int, before: str = "", *, persons_first: bool = False
) -> list[Record]:
    """Newest first. Each has `total`, which counts all that the reader may see from `before` on."""
    return await pool.fetch(
        """
        SELECT *, count(*) OVER () AS total FROM team_posts
        WHERE team_id = $1 AND owner = $2 AND (NOT local_only OR $3) AND id < $4 AND mode <> ALL ($8)
        ORDER BY $6 AND author = $7 DESC, id DESC LIMIT $5
        """,
        *(reader.team_id, reader.owner, reader.sees_local, as_text(before) or "~", limit, persons_first, PERSON),
        reader.unheard,
    )


async def entries(pool: Pool, reader: Speaker, limit: int, after: str = "", key: str = "") -> list[Record]:
    """By key, and with `total` as `posts` has."""
    return await pool.fetch(
        """
        SELECT *, count(*) OVER () AS total FROM team_context
        WHERE team_id = $1 AND owner = $2 AND (NOT local_only OR $3) AND value <> '' AND key > $4 AND $5 IN ('', key)
            AND mode <> ALL ($7)
        ORDER BY key LIMIT $6
        """,
        *(reader.team_id, reader.owner, reader.sees_local, as_text(after), as_text(key), limit, reader.unheard),
    )


async def write(connection: Connection, speaker: Speaker, key: str, value: str, version: int) -> Record:
    """In a transaction. `version` is the one that the writer has seen, and 0 where it has seen none."""
    if not re.fullmatch(r"[\w./:-]{1,100}", key) or (is_id(key) and key.startswith(("msg_", "pst_"))):
        raise TerretError(
            Kind.INVALID, "A key has 1 to 100 letters, digits and any of . _ - / : and is not a message's id."
        )
    value = value and checked(value, MAX_VALUE_CHARACTERS, "A value")
    speaker = await speaker.as_labelled(connection)
    await take_lock(connection, "team context", speaker.team_id)
    query = "SELECT * FROM team_context WHERE team_id = $1 AND key = $2 AND value <> '' FOR UPDATE"
    held = await connection.fetchrow(query, speaker.team_id, key)
    if held:
        await _check_modes(connection, speaker, held)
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
        INSERT INTO team_context VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1, now(), $9)
        ON CONFLICT (team_id, key) DO UPDATE
        SET local_only = $4, session_id = $6, author = $7, value = $8, version = team_context.version + 1,
            updated_at = now(), mode = $9
        RETURNING *
        """,
        *(speaker.team_id, key, speaker.owner, label, speaker.workspace_id, speaker.session_id, speaker.name, value),
        speaker.mode,
    )
    assert row
    return row


async def next_version(database: Pool | Connection, team_id: str, key: str) -> int:
    query = "SELECT version FROM team_context WHERE team_id = $1 AND key = $2"
    return int(await database.fetchval(query, team_id, as_text(key)) or 0) + 1


async def _check_modes(connection: Connection, speaker: Speaker, held: Record) -> None:
    key, mode = held["key"], held["mode"]
    if mode in speaker.unheard:
        raise TerretError(Kind.FORBIDDEN, f"The key {key} is from an agent in a stricter mode. Use another.")
    if speaker.mode and mode != speaker.mode:
        members = (await Roster.read(connection, speaker)).members
        # They would lose the value.
        if any(not (speaker.may_move(member) or (mode and is_above(member.mode, mode))) for member in members):
            raise TerretError(Kind.FORBIDDEN, f"Agents in a freer mode than yours can read {key}. Use another key.")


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
