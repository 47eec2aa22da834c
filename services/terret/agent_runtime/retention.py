"""Deletes the sessions that nobody has used for `retention.sessions_days`, just as their owners would."""

from collections.abc import AsyncIterator
from datetime import datetime

from terret.agent_runtime.session_handlers import SessionHandlers
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import first_id_at
from terret.foundation.rpc import Caller
from terret.v1.sessions_pb2 import DeleteSessionRequest

# A fork counts from when it was made, and an undo counts as use. A trial's session goes with the one that it copies,
# and a child agent's with its parent's. The inner LIMIT keeps a sweep to one walk through the sessions.
_NEXT = """
SELECT s.id, s.owner, last_run_id
FROM sessions s JOIN workspaces w ON w.id = s.workspace_id,
    LATERAL (SELECT finished_at, copied FROM runs WHERE id = last_run_id LIMIT 1) last
WHERE s.id > $1 AND last.finished_at < $3 AND (NOT last.copied OR s.id < $2) AND copy_of IS NULL
  AND parent_session_id IS NULL
  AND NOT EXISTS (SELECT FROM operations WHERE session_id = s.id AND created_at >= $3)
  AND NOT EXISTS (SELECT FROM attempts WHERE source_session_id = s.id AND NOT removed)
ORDER BY s.id LIMIT 1
"""


async def delete_sessions(sessions: SessionHandlers, before: datetime) -> AsyncIterator[int]:
    # Those that ever ran go with their sessions.
    await sessions.pool.execute("DELETE FROM tasks WHERE finished_at < $1 AND run_id IS NULL AND due = ''", before)
    after = ""
    while row := await sessions.pool.fetchrow(_NEXT, after, first_id_at("ses", before), before):
        after = row["id"]
        try:
            await sessions.delete(DeleteSessionRequest(session_id=after), Caller(row["owner"]), row["last_run_id"])
        except TerretError as error:
            # Its owner has just deleted it, or taken it up again.
            if error.kind not in (Kind.NOT_FOUND, Kind.CONFLICT):
                raise
        else:
            await sessions.bus.tell_of_change(row["owner"])
            yield 1
