"""Finds, locks, labels and deletes sessions."""

import re

from asyncpg import Record

from terret.agent_runtime.store import facts, images
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given, fetch_replanned
from terret.foundation.rpc import Caller
from terret.foundation.shares import granted_to
from terret.v1.events_pb2 import RunStatus
from terret.v1.sessions_pb2 import ListSessionsRequest, Session

FROM_PARENT = "The session that started this agent is local-only."

# The LIMIT has each last run looked up. As a plain join, a short list can walk through all the runs of all users.
_SELECT = """
SELECT s.id AS session_id, s.owner, s.workspace_id, path AS workspace, s.local_only, s.runs, title, last_run_id,
       last.status, last.model, last.created_at AS updated_at, totals.*
FROM sessions s JOIN workspaces ON workspaces.id = s.workspace_id
JOIN LATERAL (SELECT * FROM runs WHERE id = last_run_id LIMIT 1) last ON true, LATERAL (
    SELECT sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
           sum(cost_usd) AS cost_usd, bool_or(estimated) AS estimated, bool_or(unpriced) AS unpriced
    FROM runs WHERE session_id = s.id AND NOT copied
) totals
"""
_CHILDREN = "SELECT id FROM sessions WHERE parent_session_id = $1"
# Sessions from the top down, then runs from the newest up, as a child's writes and the renewal of leases lock them.
_LOCK_TREE = """
WITH RECURSIVE tree (id) AS (
    SELECT $1::text COLLATE "C" UNION ALL SELECT s.id FROM tree JOIN sessions s ON parent_session_id = tree.id
)
SELECT FROM runs WHERE finished_at IS NULL AND session_id = ANY (ARRAY(
    SELECT id FROM sessions WHERE id = ANY (ARRAY(SELECT id FROM tree)) ORDER BY id FOR NO KEY UPDATE
)) ORDER BY id DESC FOR NO KEY UPDATE
"""
_DONE_TRIALS = """
UPDATE attempts SET removed = false FROM runs WHERE source_session_id = $1 AND removed AND runs.id = run_id
RETURNING session_id
"""


def no_session(session_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no session {session_id[:60]}. See `terret sessions list`.")


async def get(pool: Pool, owner: str, session_id: str) -> Session:
    """The session with its totals. What fills its context comes from the log."""
    row = await pool.fetchrow(f"{_SELECT} WHERE s.id = $1 AND s.owner = $2", as_text(session_id), owner)
    if row is None:
        raise no_session(session_id)
    return _session(row)


async def page(pool: Pool, caller: Caller, request: ListSessionsRequest, limit: int) -> list[Session]:
    whose = f"s.id IN (SELECT session_id FROM shares WHERE {granted_to('$1')})" if request.shared else "s.owner = $1"
    # The page is chosen first, so that only its sessions' runs are summed.
    rows = await fetch_replanned(
        pool,
        f"""
        {_SELECT} WHERE s.id = ANY (ARRAY(
            SELECT s.id FROM sessions s JOIN workspaces ON workspaces.id = workspace_id
            WHERE {whose} AND last_run_id < $2 AND {equal_if_given("workspace_id", "$3", request.workspace_id)}
              AND title ILIKE ALL ($5) AND copy_of IS NULL AND NOT (s.local_only AND $6)
              AND NOT (for_agent AND s.owner = $1)
            ORDER BY last_run_id DESC LIMIT $4
        )) ORDER BY last_run_id DESC
        """,
        caller.owner,
        as_text(request.cursor) or "~",
        as_text(request.workspace_id),
        limit,
        ["%" + re.sub(r"[%_\\]", r"\\\g<0>", word) + "%" for word in as_text(request.search).split()],
        caller.agent,
    )
    return [_session(row, row["owner"] if request.shared else "") for row in rows]


async def rename(pool: Pool, owner: str, session_id: str, title: str) -> None:
    await pool.execute(
        "UPDATE sessions SET title = $3 WHERE id = $1 AND owner = $2", as_text(session_id), owner, as_text(title)
    )


async def lock(connection: Connection, owner: str, session_id: str) -> tuple[Record, Record | None]:
    """Gives the session and its unfinished run. Until the transaction ends, no run starts or finishes in it."""
    session = await connection.fetchrow(
        "SELECT * FROM sessions WHERE id = $1 AND owner = $2 FOR NO KEY UPDATE", as_text(session_id), owner
    )
    if session is None:
        raise no_session(session_id)
    query = "SELECT * FROM runs WHERE session_id = $1 AND finished_at IS NULL FOR NO KEY UPDATE"
    return session, await connection.fetchrow(query, session_id)


def still_busy(run_id: str, why: str = "This session's last run has not finished.") -> TerretError:
    return TerretError(
        Kind.CONFLICT,
        f"{why} Follow it with `terret runs follow {run_id}`, or stop it with `terret runs cancel {run_id}`.",
    )


async def delete(pool: Pool, owner: str, session_id: str, last_run_id: str = "") -> list[str]:
    """Gives the ids of its runs. With `last_run_id`, it is refused if another has begun since."""
    async with pool.acquire() as connection, connection.transaction():
        session, busy = await lock(connection, owner, session_id)
        if busy or last_run_id not in ("", session["last_run_id"]):
            raise still_busy(session["last_run_id"])
        # Its clone would go too, with work that is yet to be merged.
        query = "SELECT id FROM tasks WHERE run_id = $1 AND finished_at IS NULL"
        if task_id := await connection.fetchval(query, session["last_run_id"]):
            raise TerretError(
                Kind.CONFLICT, f"This session's task has not finished. Stop it with `terret tasks cancel {task_id}`."
            )
        return await _delete_with_children(connection, owner, session_id)


async def _delete_with_children(connection: Connection, owner: str, session_id: str) -> list[str]:
    rows = await connection.fetch("SELECT id FROM runs WHERE session_id = $1 AND NOT copied", session_id)
    runs = [row["id"] for row in rows]
    for child in await connection.fetch(_CHILDREN, session_id):
        runs += await _delete_with_children(connection, owner, child["id"])
    # Trials' runs hold copies of its history. Those still at work are ended and deleted by their keeper.
    for trial in await connection.fetch(_DONE_TRIALS, session_id):
        await _drop(connection, owner, trial["session_id"])
    await _drop(connection, owner, session_id)
    await facts.after_deletion(connection, session_id)
    return runs


async def _drop(connection: Connection, owner: str, session_id: str) -> None:
    await images.release(connection, owner, session_id)
    # A finished task goes with its last session. An unfinished one loses only what that session said.
    of_session = "run_id IN (SELECT id FROM runs WHERE session_id = $1)"
    await connection.execute(
        f"DELETE FROM tasks WHERE finished_at IS NOT NULL AND due = '' AND {of_session}", session_id
    )
    await connection.execute(f"UPDATE tasks SET result = '' WHERE {of_session}", session_id)
    await connection.execute("DELETE FROM sessions WHERE id = $1", session_id)


async def make_local_only(connection: Connection, session_id: str, reason: str) -> list[str]:
    """In a transaction. Labels the session and every row of it, and gives the ids of the runs that this changed."""
    owner = await connection.fetchval(
        """
        UPDATE sessions SET local_only = true, local_only_reason = $2 WHERE id = $1 AND NOT local_only RETURNING owner
        """,
        *(session_id, as_text(reason)),
    )
    if owner is None:
        return []
    await connection.execute(_LOCK_TREE, session_id)
    rows = await connection.fetch("UPDATE runs SET local_only = true WHERE session_id = $1 RETURNING id", session_id)
    runs = sorted(row["id"] for row in rows)
    for table in "run_events", "inbox", "request_keys", "run_words":
        await connection.execute(f"UPDATE {table} SET local_only = true WHERE run_id = ANY ($1)", runs)
    for table in "outputs", "operations", "session_images", "team_posts", "team_context":
        await connection.execute(f"UPDATE {table} SET local_only = true WHERE session_id = $1", session_id)
    await connection.execute(
        "UPDATE team_messages SET local_only = true WHERE session_id = $1 OR read_in = $1", session_id
    )
    await images.label(connection, owner, session_id)
    trials = await connection.fetch(
        """
        UPDATE attempts SET local_only = true WHERE source_session_id = $1
        RETURNING (SELECT session_id FROM runs WHERE id = run_id)
        """,
        session_id,
    )
    for trial in trials:
        await make_local_only(connection, trial["session_id"], reason)
    for child in await connection.fetch(_CHILDREN, session_id):
        await make_local_only(connection, child["id"], FROM_PARENT)
    await facts.after_labelling(connection, session_id)
    return runs


def _session(row: Record, shared_by: str = "") -> Session:
    fields = {name: value for name, value in row.items() if name != "owner"}
    if row["workspace"] == str(NO_FOLDER):
        fields |= {"workspace": "", "workspace_id": ""}
    return Session(**fields | {"status": enum_number(RunStatus, row["status"])}, shared_by=shared_by)
