"""A child agent that has a clone of its own: it merges before it ends, and its parent hears how that went."""

import asyncio
from collections.abc import Sequence

from terret.agent_runtime.children.state import Child
from terret.agent_runtime.children.wording import failed
from terret.agent_runtime.clones import lifecycle, merging, wording
from terret.agent_runtime.clones.closed import closed_to
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, note, notice
from terret.foundation.db import through_outages
from terret.foundation.errors import TerretError
from terret.v1.claims_pb2 import CLONE_STATUS_CONFLICTED, CloneMerge
from terret.v1.events_pb2 import ChildRef

MAX_ROUNDS = 2
_ANOTHER_ROUND = "UPDATE clones SET rounds = rounds + 1 WHERE id = $1 AND rounds < $2 RETURNING true"


async def make_for(turn: Turn, children: Sequence[ChildRef]) -> dict[str, str]:
    """Each one's clone, by its run."""
    lease = turn.lease
    return {
        child.run_id: await lifecycle.make(turn.pool, lease.owner, lease.workspace_id, child.run_id, child.label)
        for child in children
    }


async def _merge(turn: Turn, clone_id: str) -> CloneMerge:
    closed = await turn.patiently(lambda: closed_to(turn.pool, turn.peers, clone_id))
    return await merging.merge(turn.pool, clone_id, closed)


async def may_end(turn: Turn) -> bool:
    """After the model's last word. False where it has been sent back to resolve conflicts."""
    lease = turn.lease
    if not (lease.clone and turn.role.own_clone):
        return True
    try:
        result = await _merge(turn, lease.clone_id)
    except TerretError:
        # Its parent tries again, and is told.
        return True
    if result.status != CLONE_STATUS_CONFLICTED:
        return True
    if not await through_outages(lambda: turn.pool.fetchval(_ANOTHER_ROUND, lease.clone_id, MAX_ROUNDS)):
        return True
    shown = notice(f"Its work conflicts with the workspace in {listed(result.conflicts)}.")
    await turn.writer.append(shown, note(wording.for_agent(result)))
    return False


async def outcomes(turn: Turn, children: Sequence[Child]) -> list[str]:
    """What became of the finished children's clones. It can be repeated."""
    done = {child.ref.run_id: child for child in children if child.finished and child.ref.own_clone}
    if not done:
        return []
    query = "SELECT key, id FROM clones WHERE workspace_id = $1 AND key = ANY ($2) ORDER BY id"
    rows = await through_outages(lambda: turn.pool.fetch(query, turn.lease.workspace_id, list(done)))
    return await asyncio.gather(*(_outcome(turn, done[row["key"]], row["id"]) for row in rows))


async def _outcome(turn: Turn, child: Child, clone_id: str) -> str:
    said, fine = "Its work is not merged, since it did not finish.", False
    if not failed(child):
        try:
            result = await _merge(turn, clone_id)
        except TerretError as error:
            said = f"Its work is not merged. {error.message}"
        else:
            fine = result.status != CLONE_STATUS_CONFLICTED
            conflicts = f"None of its work is merged: it conflicts in {listed(result.conflicts, 20)}."
            merged = f"Merged: {listed(result.files, 50) or 'no changes'}."
            said = " ".join([merged, *result.notes]) if fine else f"{conflicts} See `terret conflicts list`."
    kept = await lifecycle.finish(turn.pool, clone_id)
    text = f'"{child.ref.label}" worked in a clone. {said} {kept}'.strip()
    if kept or not fine:
        await turn.writer.append(notice(text))
    return text
