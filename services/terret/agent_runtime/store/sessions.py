"""Workspaces and sessions."""

from pathlib import PurePath

from asyncpg import Record

from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.sessions_pb2 import Session, Workspace


def no_session(session_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no session {session_id[:60]}. `terret runs list` shows sessions.")


async def register_workspace(pool: Pool, owner: str, path: str) -> Workspace:
    row = await pool.fetchrow(
        """
        INSERT INTO workspaces (id, owner, path) VALUES ($1, $2, $3)
        ON CONFLICT (owner, path) DO UPDATE SET path = $3 RETURNING *
        """,
        new_id("wsp"),
        owner,
        path,
    )
    assert row
    return _workspace(row)


async def workspaces(pool: Pool, owner: str, before: str, limit: int) -> list[Workspace]:
    rows = await pool.fetch(
        "SELECT * FROM workspaces WHERE owner = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        owner,
        as_text(before) or "~",
        limit,
    )
    return [_workspace(row) for row in rows]


async def get(pool: Pool, owner: str, session_id: str) -> Session:
    """The session with its totals. What fills its context comes from the log."""
    row = await pool.fetchrow(
        """
        SELECT s.id AS session_id, s.workspace_id, s.local_only, s.runs,
               sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
               sum(cost_usd) AS cost_usd, bool_or(estimated) AS estimated, bool_or(unpriced) AS unpriced
        FROM sessions s JOIN runs ON session_id = s.id
        WHERE s.id = $1 AND s.owner = $2 GROUP BY s.id
        """,
        as_text(session_id),
        owner,
    )
    if row is None:
        raise no_session(session_id)
    return Session(**dict(row))


def _workspace(row: Record) -> Workspace:
    path = row["path"]
    return Workspace(workspace_id=row["id"], path=path, name=PurePath(path).name, created_at=row["created_at"])
