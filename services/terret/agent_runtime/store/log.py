"""Reads stored events and tool results."""

from collections.abc import AsyncIterator, Mapping

from terret.agent_runtime.store.runs import no_run
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import ReadLogResponse

_PAGE_EVENTS = 500
_PAGE_BYTES = 2 * 1024 * 1024


def no_call(call_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"This session has no finished call {call_id[:80]}.")


async def read_run(pool: Pool, owner: str, run_id: str, after: int) -> ReadLogResponse:
    rows = await pool.fetch(
        """
        SELECT last_seq, finished_at IS NOT NULL AS finished, local_only, event
        FROM runs LEFT JOIN (
            SELECT seq, event, sum(length(event)) OVER (ORDER BY seq) - length(event) AS bytes_before
            FROM run_events WHERE run_id = $1 AND seq > $3 ORDER BY seq LIMIT $4
        ) page ON bytes_before < $5
        WHERE id = $1 AND owner = $2 ORDER BY seq
        """,
        as_text(run_id),
        owner,
        after,
        _PAGE_EVENTS,
        _PAGE_BYTES,
    )
    if not rows:
        raise no_run(run_id)
    run = rows[0]
    events = [Event.FromString(row["event"]) for row in rows if row["event"]]
    more = bool(events) and events[-1].seq < run["last_seq"]
    return ReadLogResponse(events=events, more=more, ended=run["finished"] and not more, local_only=run["local_only"])


async def read_session(pool: Pool, session_id: str, run_id: str, seq: int) -> AsyncIterator[Event]:
    """The session's events after this one, or all of them where `run_id` is empty."""
    while True:
        rows = await pool.fetch(
            """
            SELECT event FROM runs, LATERAL (
                SELECT seq, event FROM run_events
                WHERE run_id = runs.id AND seq > CASE runs.id WHEN $2 THEN $3::bigint ELSE 0 END ORDER BY seq LIMIT $4
            ) page
            WHERE session_id = $1 AND number >= coalesce((SELECT number FROM runs WHERE id = $2), 0)
            ORDER BY number, seq LIMIT $4
            """,
            session_id,
            run_id,
            seq,
            _PAGE_EVENTS,
        )
        for row in rows:
            event = Event.FromString(row["event"])
            run_id, seq = event.run_id, event.seq
            yield event
        if len(rows) < _PAGE_EVENTS:
            return


async def read_event(pool: Pool, run_id: str, seq: int) -> Event:
    return Event.FromString(
        await pool.fetchval("SELECT event FROM run_events WHERE run_id = $1 AND seq = $2", run_id, seq)
    )


async def read_output(
    pool: Pool, session_id: str, results: Mapping[str, tuple[str, int]], call_id: str, offset: int, size: int
) -> tuple[bytes, int]:
    """Gives a piece of a call's whole result, and that result's length. `results` says where each is in the log."""
    if call_id not in results:
        raise no_call(call_id)
    row = await pool.fetchrow(
        """
        SELECT substring(content FROM least($3::bigint, length(content))::int + 1 FOR $4) AS piece, length(content)
        FROM outputs WHERE session_id = $1 AND call_id = $2
        """,
        session_id,
        call_id,
        offset,
        size,
    )
    if row:
        return row["piece"], row["length"]
    whole = (await read_event(pool, *results[call_id])).tool_finished.output.encode()
    return whole[offset : offset + size], len(whole)
