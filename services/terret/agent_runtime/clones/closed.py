"""The paths that the owner's rules keep a clone's agents from changing."""

from pathlib import Path

from terret.agent_runtime.clones import place
from terret.agent_runtime.workspace.limits import Limits, workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import ACCESS_READ, VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.common_pb2 import MODE_ACCEPT_ALL
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest

# A child agent is under the rules of the session at the top.
_SESSION = "SELECT session_id FROM runs WHERE id = run_root((SELECT max(id) FROM runs WHERE clone_id = $1))"


async def closed_to(pool: Pool, peers: Peers, clone_id: str) -> Limits:
    """A sandbox closes only what exists, and a clone lacks what the workspace has gained since it was made."""
    row = await place.find(pool, clone_id)
    call = CheckCallRequest(
        workspace_id=row["workspace_id"],
        session_id=await through_outages(lambda: pool.fetchval(_SESSION, clone_id)),
        mode=MODE_ACCEPT_ALL,
        intent=Intent(tool="merge", access=ACCESS_READ),
        workspace_rules=await workspace_rules(Workspace(Path(row["path"]), {}, local_only=True)),
    )
    judged = await peers.call(JudgeCallRequest(call=call, explaining=True), Explanation, Caller(row["owner"]))
    if judged.verdict == VERDICT_DENY:
        raise TerretError(Kind.FORBIDDEN, judged.reason)
    return Limits(judged.unreadable, judged.unchangeable)
