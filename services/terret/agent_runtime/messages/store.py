"""The stored messages: where each stands, and the end of the wait for an answer."""

from collections.abc import Sequence

from asyncpg import Record

from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool
from terret.v1 import message_parts_pb2 as pb

# A question whose sender may be waiting.
OPEN = "(kind = 'question' AND status NOT IN ('answered', 'undelivered') AND closed = '' AND deadline > now())"
# Why an answer is not to be waited for. Each follows the recipient's name.
FINISHED = "has finished without answering"
WENT_BACK = "read it, and went back to waiting for its own agents without answering"
WITHHELD = "is not local-only, as you now are, and so did not get it"
PRIVATE = "has become local-only, so it cannot answer you"

_SAME = "sender", "sender_id", "recipient", "recipient_id", "text", "reply_to", "local_only", "workspace_id"

# The open questions that lead from the agent $1 back to the agent $2.
_OWED = f"""
WITH RECURSIVE waits AS (
    SELECT id, recipient_id FROM team_messages WHERE sender_id = $1 AND {OPEN}
    UNION SELECT m.id, m.recipient_id FROM team_messages m JOIN waits ON m.sender_id = waits.recipient_id
    WHERE {OPEN} AND waits.recipient_id <> $2
)
SELECT id FROM waits WHERE recipient_id = $2 ORDER BY id LIMIT 1
"""


def as_message(row: Record) -> pb.TeamMessage:
    return pb.TeamMessage(
        message_id=row["id"],
        kind=enum_number(pb.TeamMessageKind, row["kind"]),
        status=enum_number(pb.TeamMessageStatus, row["status"]),
        created_at=row["created_at"],
        deadline=row["deadline"],
        **{name: row[name] for name in _SAME},
    )


async def unread(pool: Pool, member_id: str, session_id: str) -> list[Record]:
    """With what a task's earlier agent was given, and never acted on or answered, and what it missed before a retry."""
    return await pool.fetch(
        f"""
        SELECT *, {OPEN} AS open FROM team_messages
        WHERE recipient_id = $1 AND read_in <> $2
            AND (status IN ('waiting', 'delivered') OR {OPEN} OR status = 'undelivered' AND task_id IS NOT NULL)
        ORDER BY id
        """,
        member_id,
        session_id,
    )


async def owed(database: Pool | Connection, member_id: str, session_id: str) -> list[Record]:
    """The open questions that this session has been given."""
    return await database.fetch(
        f"SELECT * FROM team_messages WHERE recipient_id = $1 AND read_in = $2 AND {OPEN} ORDER BY id",
        *(member_id, session_id),
    )


async def waits_on(database: Pool | Connection, member_id: str, other_id: str) -> str | None:
    """The question to `other_id` that the member is waiting on, itself or through those whom it has asked."""
    question: str | None = await database.fetchval(_OWED, member_id, other_id)
    return question


async def mark_delivered(connection: Connection, ids: Sequence[str], session_id: str, name: str) -> None:
    await connection.execute(
        """
        UPDATE team_messages
        SET read_in = $2, recipient = $3, status = CASE status WHEN 'answered' THEN status ELSE 'delivered' END
        WHERE id = ANY ($1)
        """,
        *(ids, session_id, name),
    )


async def acknowledge(ids: Sequence[str], session_id: str, connection: Connection) -> list[Posted]:
    await connection.execute(
        """
        UPDATE team_messages SET status = 'acknowledged' WHERE id = ANY ($1) AND read_in = $2 AND status = 'delivered'
        """,
        *(ids, session_id),
    )
    return []


async def close(connection: Connection, ids: Sequence[str], why: str, *, drop: bool = False) -> list[Posted | None]:
    """Wakes whoever waits for an answer to these. With `drop`, those that still wait are undelivered."""
    rows = await connection.fetch(
        f"""
        UPDATE team_messages m SET
            closed = CASE WHEN was_open THEN $2 ELSE closed END,
            status = CASE WHEN $3 AND status = 'waiting' THEN 'undelivered' ELSE status END
        FROM (SELECT id, {OPEN} AS was_open FROM team_messages WHERE id = ANY ($1)) earlier WHERE m.id = earlier.id
        RETURNING owner, run_id, call_id, was_open
        """,
        *(ids, why, drop),
    )
    askers = sorted({(row["run_id"], row["owner"]) for row in rows if row["was_open"]}, reverse=True)
    return [await inbox.wake(connection, owner, run_id) for run_id, owner in askers]
