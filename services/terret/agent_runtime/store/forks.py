"""Copies a session's history into a new session."""

from terret.agent_runtime.children.state import report_key
from terret.agent_runtime.store import images
from terret.agent_runtime.store.sessions import no_session
from terret.agent_runtime.store.workspaces import refuse_trial
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.events_pb2 import Event
from terret.v1.sessions_pb2 import ForkSessionRequest

_PAGE_EVENTS = 200
_SAME = """owner, local_only, workspace_id, number, status, kind, prompt, mode, request, traceparent, created_at,
last_seq, model, input_tokens, output_tokens, cost_usd, estimated, unpriced, changed_files, error, finished_at,
research"""
_COPY_RUN = f"INSERT INTO runs (id, session_id, copied, {_SAME}) SELECT $2, $3, true, {_SAME} FROM runs WHERE id = $1"


async def fork(pool: Pool, owner: str, request: ForkSessionRequest) -> str:
    """A copy, unlike a pointer, outlives the deletion of its origin. Gives the new session's id."""
    origin, session_id = as_text(request.session_id), new_id("ses")
    async with pool.acquire() as connection, connection.transaction():
        query = "SELECT workspace_id FROM sessions WHERE id = $1 AND owner = $2 FOR SHARE"
        if not (workspace_id := await connection.fetchval(query, origin, owner)):
            raise no_session(origin)
        await refuse_trial(connection, workspace_id)
        finished = "SELECT id FROM runs WHERE session_id = $1 AND finished_at IS NOT NULL ORDER BY number"
        old_ids = [row["id"] for row in await connection.fetch(finished, origin)]
        if not old_ids or request.run_id not in ("", *old_ids):
            raise TerretError(Kind.CONFLICT, f"Session {origin} has no finished run {request.run_id[:60] or 'yet'}.")
        old_ids = old_ids[: old_ids.index(request.run_id or old_ids[-1]) + 1]
        new_ids = sorted(new_id("run") for _ in old_ids)
        await connection.execute(
            """
            INSERT INTO sessions (id, owner, local_only, local_only_reason, workspace_id, title, runs, last_run_id)
            SELECT $2, owner, local_only, local_only_reason, workspace_id,
                   coalesce(nullif($3, ''), left(title, 190) || ' (fork)'), $4, $5
            FROM sessions WHERE id = $1
            """,
            *(origin, session_id, as_text(request.title), len(new_ids), new_ids[-1]),
        )
        await copy_runs(connection, origin, old_ids, session_id, new_ids)
    return session_id


async def copy_runs(
    connection: Connection, origin: str, old_ids: list[str], session_id: str, new_ids: list[str], *, trial: bool = False
) -> None:
    """A trial's copy is without what was recalled, which could do the work of the skill that is tried."""
    for old, new in zip(old_ids, new_ids, strict=True):
        await connection.execute(_COPY_RUN, old, new, session_id)
        await _copy_log(connection, origin, old, session_id, new, trial)


async def _copy_log(connection: Connection, origin: str, old: str, session_id: str, new: str, trial: bool) -> None:
    seq = 0
    page = "SELECT * FROM run_events WHERE run_id = $1 AND seq > $2 ORDER BY seq LIMIT $3"
    while rows := await connection.fetch(page, old, seq, _PAGE_EVENTS):
        copies, calls = [], []
        shown: list[str] = []
        for row in rows:
            event = Event.FromString(row["event"])
            event.run_id, event.session_id, seq = new, session_id, event.seq
            if trial and event.HasField("memories_recalled"):
                event.memories_recalled.Clear()
            copies.append((new, seq, row["owner"], row["local_only"], event.SerializeToString()))
            if event.HasField("tool_finished"):
                calls.append(event.tool_finished.call_id)
            calls += map(report_key, event.children_reported.child_run_ids)
            body = getattr(event, event.WhichOneof("body") or "")
            shown += [image.image_id for image in getattr(body, "images", ())]
        if shown:
            await images.share(connection, origin, session_id, shown)
        await connection.executemany("INSERT INTO run_events VALUES ($1, $2, $3, $4, $5)", copies)
        await connection.execute(
            """
            INSERT INTO outputs SELECT $2, call_id, owner, local_only, content
            FROM outputs WHERE session_id = $1 AND call_id = ANY ($3)
            """,
            *(origin, session_id, calls),
        )
