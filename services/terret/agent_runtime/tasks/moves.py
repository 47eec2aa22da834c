"""The ways in which a task leaves its agent. Each is made in a transaction that has locked the task."""

from datetime import UTC, datetime

from asyncpg import Record

from terret.agent_runtime.agents import records
from terret.agent_runtime.claims import store as claims
from terret.agent_runtime.messages.endings import member_ended
from terret.agent_runtime.tasks.store import ATTEMPT_SPENT, FILES, LABEL, Change, agent_of, changing
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError

_UNASKED = {"approval_id": None, "decision": None, "leaving": ""}


async def end_attempt(change: Change, task: Record, succeeded: bool | None) -> None:
    """None says nothing of the agent, as after an outage or a cancel."""
    if task["status"] not in ("running", "checking") or task["due"] == "start":
        return
    await change.connection.execute(
        f"""
        UPDATE task_agents a
        SET succeeded = succeeded + $2, failed = failed + $3, files = {FILES}, cost_usd = cost_usd + {ATTEMPT_SPENT}
        FROM tasks WHERE tasks.id = $1 AND (a.owner, a.agent) = (tasks.owner, tasks.agent)
        """,
        *(task["id"], int(succeeded is True), int(succeeded is False)),
    )
    # Both outlast the attempt's session.
    query = f"UPDATE tasks SET local_only_reason = {LABEL}, files = {FILES} WHERE id = $1"
    await change.connection.execute(query, task["id"])
    if (agent := agent_of(task)) and succeeded is not None:
        await records.note(change.connection, task["owner"], agent, succeeded)


async def finish(change: Change, task: Record, status: str, reason: str, succeeded: bool | None = None) -> None:
    """`reason` is for a person. The clone and the claims go once the task's runs have stopped."""
    await end_attempt(change, task, succeeded)
    await change.update(task, status=status, reason=reason, finished_at=datetime.now(UTC), due="close", **_UNASKED)
    change.posted += await member_ended(change.connection, task["id"])
    if status == "completed":
        query = "UPDATE task_dependencies SET met = true WHERE after_id = $1 AND NOT met"
        await change.connection.execute(query, task["id"])
        change.posted += await claims.release(change.connection, task["id"])
    else:
        await change.note(task, status, reason)


async def cancel(change: Change, task: Record, reason: str) -> None:
    if task["finished_at"]:
        return
    if task["due"] == "merge":
        raise TerretError(
            Kind.CONFLICT, f"{task['id']} is being merged. Once it has been, `terret undo` takes it back."
        )
    await finish(change, task, "cancelled", reason)
    await change.stop_run(task)


async def cancel_all(pool: Pool, bus: Bus, owner: str, before: datetime) -> None:
    """For a user who may no longer have work done. A merge that has begun is left to end."""
    async with changing(pool, bus) as change:
        for task in await change.connection.fetch(
            """
            SELECT * FROM tasks WHERE owner = $1 AND created_at < $2 AND finished_at IS NULL AND due <> 'merge'
            ORDER BY id FOR NO KEY UPDATE
            """,
            *(owner, before),
        ):
            await cancel(change, task, "Its owner could no longer start work.")


async def requeue(change: Change, task: Record, succeeded: bool | None = None) -> None:
    """It keeps its clone and its claims for the next agent."""
    await end_attempt(change, task, succeeded)
    await change.update(task, status="queued", reason="", due="", **_UNASKED)


async def leave_to_person(change: Change, task: Record, reason: str) -> None:
    """It frees its agent and its files, since a person can take days."""
    await end_attempt(change, task, None)
    await change.note(task, "stuck", reason)
    await change.update(task, status="stuck", reason=reason, due="", **_UNASKED)
    change.posted += await claims.release(change.connection, task["id"])


async def retry(change: Change, task: Record, note: str) -> None:
    if task["status"] not in ("failed", "cancelled", "stuck"):
        raise TerretError(Kind.CONFLICT, f"{task['id']} is {task['status']}, not failed, cancelled or stuck.")
    await change.note(task, "retried", note, of_run=False)
    counts = dict.fromkeys(("reassignments", "check_failures", "conflicts"), 0)
    await change.update(task, status="queued", reason="", finished_at=None, resolved=False, **counts)
