"""Pages a session's log from its end, so that a chat opens as quickly whatever its length."""

import re
from dataclasses import dataclass

from terret.agent_runtime.store import runs
from terret.agent_runtime.store.sessions import no_session
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.v1.events_pb2 import Event
from terret.v1.session_log_pb2 import ReadSessionLogRequest, ReadSessionLogResponse

_PAGE_BYTES = 2 << 20
_START = """
SELECT CASE $3 WHEN '' THEN 0 ELSE (SELECT number FROM runs WHERE id = $3 AND session_id = $1) END AS after, runs
FROM sessions WHERE id = $1 AND owner = $2
"""
_EVENTS = """
SELECT number, seq, event FROM (
    SELECT number, seq, event, sum(length(event)) OVER (ORDER BY number DESC, seq DESC) - length(event) AS bytes_after
    FROM unnest($1::text[], $2::int[], $3::bigint[], $4::bigint[]) AS span (id, number, after, last), LATERAL (
        SELECT seq, event FROM run_events WHERE run_id = span.id AND seq > after AND seq <= last ORDER BY seq
    ) events
) page WHERE bytes_after < $5 ORDER BY number, seq
"""


@dataclass(frozen=True)
class SessionLogHandlers:
    pool: Pool

    def table(self) -> Handlers:
        return {ReadSessionLogRequest: self.read}

    async def read(self, request: ReadSessionLogRequest, caller: Caller) -> ReadSessionLogResponse:
        room, session_id = page_size(request.limit), as_text(request.session_id)
        session = await self.pool.fetchrow(_START, session_id, caller.owner, as_text(request.after_run_id))
        if session is None:
            raise no_session(session_id)
        if (after := session["after"]) is None:
            raise TerretError(Kind.NOT_FOUND, f"This session has no run {request.after_run_id[:60]}.")
        end_number, end_seq = _place(request.cursor) if request.cursor else (session["runs"] + 1, 1)
        # The runs are read first, and say which events to read, so that the two agree while a run goes on.
        found = await runs.reaching_back(self.pool, session_id, after, end_number - (end_seq == 1), room + 1)
        spans = []
        for number, run in found.items():
            last = min(run.last_seq, end_seq - 1) if number == end_number else run.last_seq
            if taken := min(last, room):
                spans.append((run.run_id, number, last - taken, last))
                room -= taken
        rows = await self.pool.fetch(_EVENTS, *zip(*spans, strict=True), _PAGE_BYTES) if spans else []
        first = (rows[0]["number"], rows[0]["seq"]) if rows else (after + 1, 1)
        return ReadSessionLogResponse(
            events=[Event.FromString(row["event"]) for row in rows],
            runs=[run for number, run in reversed(found.items()) if number >= first[0]],
            next_cursor="{}:{}".format(*first) if first > (after + 1, 1) else "",
        )


def _place(cursor: str) -> tuple[int, int]:
    """A run's number in its session, and an event's in that run."""
    if not (place := re.fullmatch(r"([1-9][0-9]{0,8}):([1-9][0-9]{0,17})", cursor)):
        raise TerretError(Kind.INVALID, "That cursor is not the next_cursor of a page of this log.")
    return int(place[1]), int(place[2])
