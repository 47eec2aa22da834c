"""Shows a session's scratchpad, and tells the research service how the origins of memories stand."""

from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.privacy import by_place
from terret.agent_runtime.store import sessions
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.rules_file import by_rules_file
from terret.v1 import memory_pb2 as pb

# A deleted session leaves its label in its facts.
_ORIGINS = """
SELECT s.id, s.local_only, path, false AS named FROM sessions s LEFT JOIN workspaces w ON w.id = s.workspace_id
WHERE s.id = ANY ($2) AND s.owner = $1
UNION ALL SELECT id, false, path, true FROM workspaces WHERE id = ANY ($2) AND owner = $1
UNION ALL SELECT DISTINCT session_id, true, NULL, false FROM facts
WHERE session_id = ANY ($2) AND owner = $1 AND kind = 'deleted' AND local_only
"""


@dataclass(frozen=True)
class MemoryHandlers:
    pool: Pool
    views: Views

    def table(self) -> Handlers:
        return {pb.GetSessionMemoryRequest: self.get, pb.DescribeOriginsRequest: self.describe_origins}

    async def get(self, request: pb.GetSessionMemoryRequest, caller: Caller) -> pb.SessionMemory:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        async with self.views.borrow(session.session_id) as view:
            return pb.SessionMemory(scratchpad=view.memory.scratchpad, memories=view.memory.present.values())

    async def describe_origins(self, request: pb.DescribeOriginsRequest, caller: Caller) -> pb.DescribeOriginsResponse:
        rows = await self.pool.fetch(_ORIGINS, caller.owner, [*map(as_text, request.ids)])
        closed = {path: await _is_closed(Path(path)) for path in {row["path"] for row in rows} if path}
        return pb.DescribeOriginsResponse(
            origins=[
                pb.OriginState(
                    id=row["id"],
                    workspace_name=(Path(row["path"]).name or row["path"]) if row["named"] else "",
                    local_only=row["local_only"] or closed.get(row["path"], False),
                )
                for row in rows
            ]
        )


async def _is_closed(root: Path) -> bool:
    if by_place(live_settings.current().privacy, root):
        return True
    try:
        rules = await workspace_rules(Workspace(root, {}, False))
    except TerretError:
        # No run starts there until it is mended, and a label could not be taken back.
        return False
    try:
        return bool(by_rules_file(rules))
    except TerretError:
        # It seems to ask for local-only.
        return True
