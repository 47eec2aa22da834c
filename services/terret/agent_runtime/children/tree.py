"""The tree of agents under a run or a task."""

from collections import defaultdict
from collections.abc import Iterator

from asyncpg import Record

from terret.agent_runtime.store.runs import no_run
from terret.agent_runtime.tasks.store import VISIBLE, no_task
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import bad_cursor
from terret.foundation.rpc import Caller
from terret.v1.agents_pb2 import AgentNode, AgentTree, GetAgentTreeRequest
from terret.v1.events_pb2 import RunStatus

_SAME = (
    *("parent_run_id", "session_id", "task_id", "label", "agent", "prompt", "waiting_for", "model"),
    *("estimated", "unpriced", "error", "created_at", "finished_at"),
)
_RUNS = f"""
SELECT id, status, greatest(cost_usd - children_usd, 0) AS own_cost_usd, {", ".join(_SAME)} FROM runs
WHERE id = ANY (ARRAY(SELECT run_tree(id) FROM runs WHERE {{top}} AND owner = $2)) AND NOT (local_only AND $3)
ORDER BY id
"""
_HAS_TASK = f"SELECT true FROM tasks WHERE {VISIBLE} AND id = $3"


async def get_tree(pool: Pool, request: GetAgentTreeRequest, caller: Caller) -> AgentTree:
    if bool(request.run_id) == bool(request.task_id):
        raise TerretError(Kind.INVALID, "Give either a run_id or a task_id.")
    size = page_size(request.limit)
    top = "id = $1" if request.run_id else "task_id = $1 AND task_id <> '' AND parent_run_id = ''"
    rows = await pool.fetch(
        _RUNS.format(top=top), as_text(request.run_id or request.task_id), caller.owner, caller.agent
    )
    if request.run_id and not rows:
        raise no_run(request.run_id)
    if not rows and not await pool.fetchval(_HAS_TASK, caller.owner, caller.agent, as_text(request.task_id)):
        raise no_task(request.task_id)
    ids, under = {row["id"] for row in rows}, defaultdict[str, list[Record]](list)
    for row in rows:
        under[row["parent_run_id"] if row["parent_run_id"] in ids else ""].append(row)
    nodes = list(_nodes(under, "", 0))
    order = ["", *(node.run_id for node in nodes)]
    if request.cursor not in order:
        raise bad_cursor()
    end = (start := order.index(request.cursor)) + size
    return AgentTree(nodes=nodes[start:end], next_cursor=order[end] if end < len(nodes) else "")


def _nodes(under: dict[str, list[Record]], parent: str, depth: int) -> Iterator[AgentNode]:
    for row in under.get(parent, ()):
        below = list(_nodes(under, row["id"], depth + 1))
        node = AgentNode(
            run_id=row["id"],
            depth=depth,
            status=enum_number(RunStatus, row["status"]),
            own_cost_usd=row["own_cost_usd"],
            cost_usd=row["own_cost_usd"] + sum(each.own_cost_usd for each in below),
            **{name: row[name] for name in _SAME},
        )
        node.unpriced |= any(each.unpriced for each in below)
        node.estimated |= any(each.estimated for each in below)
        yield node
        yield from below
