"""Brings stuck tasks to their owners' attention, and lets them go on."""

from terret.agent_runtime.tasks.store import LABEL
from terret.foundation.db import Connection, Pool
from terret.foundation.errors import TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.telemetry import log
from terret.v1.approvals_pb2 import Asker
from terret.v1.attention_pb2 import NEED_KIND_CONFLICT, RaiseNeedRequest, RaiseNeedResponse

_STUCK = f"""
SELECT tasks.id, tasks.owner, tasks.agent, reason, own.session_id, {LABEL} <> '' AS local_only, step.id AS round
FROM tasks JOIN runs own ON own.id = tasks.run_id,
    LATERAL (SELECT max(id) AS id FROM task_steps WHERE task_id = tasks.id AND kind = 'stuck') step
WHERE tasks.finished_at IS NULL AND tasks.status = 'stuck' AND step.id IS NOT NULL
"""


async def tell_of_stuck(pool: Pool, peers: Peers, told: set[int]) -> set[int]:
    """Gives the next `told`. Each worker tells of each once, so none is lost with a worker, and repeats do nothing."""
    now: set[int] = set()
    for task in await pool.fetch(_STUCK):
        if task["round"] not in told:
            request = RaiseNeedRequest(
                kind=NEED_KIND_CONFLICT,
                subject_id=task["id"],
                text=task["reason"],
                asker=Asker(in_background=True, agent=task["agent"], task_id=task["id"]),
                **{name: task[name] for name in ("round", "session_id", "local_only")},
            )
            try:
                await peers.call(request, RaiseNeedResponse, Caller(task["owner"]))
            except TerretError as error:
                log.warning("cannot tell of a stuck task", task_id=task["id"], error=error.message)
                return told | now
        now.add(task["round"])
    return now


async def is_stuck(pool: Pool, task_id: str) -> bool:
    return bool(await pool.fetchval("SELECT status = 'stuck' FROM tasks WHERE id = $1", task_id))


async def resume(connection: Connection, task_id: str) -> bool:
    """A person has resolved the last of a clone's conflicts. Says whether a task will check and merge it."""
    task = await connection.fetchrow("SELECT * FROM tasks WHERE id = $1 FOR NO KEY UPDATE", task_id)
    if task and task["status"] == "stuck":
        await connection.execute(
            "UPDATE tasks SET status = 'queued', reason = '', resolved = true WHERE id = $1", task_id
        )
    return bool(task and not task["finished_at"])
