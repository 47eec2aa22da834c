"""Tasks as they are stored and shown.

A transaction locks a task before any of its runs, and a run's own transactions never lock its task.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from asyncpg import Record

from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given
from terret.foundation.rpc import Caller
from terret.foundation.subjects import TASKS_CHANGED
from terret.v1 import tasks_pb2 as pb
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import CancelRequested, Event
from terret.v1.feed_pb2 import Changed

PROMPT_CHARACTERS = 200
# Each of these is of the row `tasks`.
OF_TASK = "runs.task_id = tasks.id AND runs.task_id <> '' AND runs.parent_run_id = '' AND NOT runs.copied"
# Its latest run, and all that this delegated to.
IN_TREE = "runs.id = ANY (ARRAY(SELECT run_tree(tasks.run_id)))"
LABEL = f"""coalesce(nullif(tasks.local_only_reason, ''), (
    SELECT 'Its task is local-only.' FROM runs WHERE {OF_TASK} AND runs.local_only LIMIT 1
), '')"""
FILES = f"ARRAY(SELECT unnest(tasks.files) UNION SELECT unnest(changed_files) FROM runs WHERE {OF_TASK} ORDER BY 1)"
NEEDS_PERSON = f"""(tasks.approval_id IS NOT NULL AND tasks.decision IS NULL OR tasks.status = 'running' AND EXISTS (
    SELECT FROM runs WHERE {IN_TREE} AND runs.status = 'waiting' AND runs.waiting_for = ''
))"""
SPENT = f"(SELECT coalesce(sum(cost_usd), 0) FROM runs WHERE {OF_TASK})"
# By the agent `a`, since it was given the task.
ATTEMPT_SPENT = f"(SELECT coalesce(sum(cost_usd), 0) FROM runs WHERE {OF_TASK} AND runs.created_at >= a.assigned_at)"
_SHOWN = f"""
SELECT id AS task_id, workspace_id, name, prompt_start AS prompt, status, reason, priority, {FILES} AS files,
       check_command AS check, agent, run_id, attempts, {NEEDS_PERSON} AS needs_person, {SPENT} AS cost_usd,
       {LABEL} <> '' AS local_only, mode, created_at, started_at, finished_at,
       (SELECT session_id FROM runs WHERE runs.id = tasks.run_id),
       ARRAY(SELECT after_id FROM task_dependencies WHERE task_id = tasks.id ORDER BY 1) AS after
FROM tasks
"""
# For the owner $1, where $2 says that an agent's token asks.
VISIBLE = f"tasks.owner = $1 AND NOT ($2 AND {LABEL} <> '')"


def agent_of(task: Record) -> NamedAgent | None:
    """The named agent that has the task, or had it last. A handoff may have named another since."""
    return NamedAgent.FromString(task["definition"]) if task["definition"] else None


def no_task(task_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no task {task_id[:60]}. See `terret tasks list`.")


@dataclass
class Change:
    """One transaction, and whom to tell of it afterwards."""

    connection: Connection
    owners: set[str] = field(default_factory=set)
    posted: list[Posted | None] = field(default_factory=list)

    async def update(self, task: Record, **columns: Any) -> None:
        self.owners.add(task["owner"])
        values = [as_text(value) if isinstance(value, str) else value for value in columns.values()]
        changes = ", ".join(f"{name} = ${place}" for place, name in enumerate(columns, 2))
        await self.connection.execute(f"UPDATE tasks SET {changes} WHERE id = $1", task["id"], *values)

    async def note(self, task: Record, kind: str, text: str = "", *, of_run: bool = True) -> None:
        await self.connection.execute(
            "INSERT INTO task_steps (task_id, kind, agent, run_id, text) VALUES ($1, $2, $3, $4, $5)",
            *(task["id"], kind, task["agent"], task["run_id"] if of_run else None, as_text(text)),
        )

    async def post(self, task: Record, event: Event) -> None:
        if task["run_id"]:
            self.posted.append(await inbox.post(self.connection, task["owner"], task["run_id"], event))

    async def stop_run(self, task: Record) -> None:
        await self.post(task, Event(cancel_requested=CancelRequested()))


@asynccontextmanager
async def changing(pool: Pool, bus: Bus) -> AsyncIterator[Change]:
    async with pool.acquire() as connection, connection.transaction():
        yield (change := Change(connection))
    for posted in filter(None, change.posted):
        await posted.announce(bus)
    await announce(bus, change.owners)


async def announce(bus: Bus, owners: Iterable[str]) -> None:
    for owner in owners:
        await bus.publish(TASKS_CHANGED, Changed(), owner=owner, run_id="-", local_only=False)
        await bus.tell_of_change(owner)


async def lock(connection: Connection, caller: Caller, task_id: str) -> Record:
    query = f"SELECT * FROM tasks WHERE {VISIBLE} AND id = $3 FOR NO KEY UPDATE"
    if task := await connection.fetchrow(query, caller.owner, caller.agent, as_text(task_id)):
        return task
    raise no_task(task_id)


async def get(pool: Pool, caller: Caller, task_id: str) -> pb.Task:
    row = await pool.fetchrow(f"{_SHOWN} WHERE {VISIBLE} AND id = $3", caller.owner, caller.agent, as_text(task_id))
    whole = row and await pool.fetchrow("SELECT terms, result FROM tasks WHERE id = $1", task_id)
    if not (row and whole):
        raise no_task(task_id)
    task = _task(row)
    task.prompt, task.result = pb.TaskTerms.FromString(whole["terms"]).run.prompt, whole["result"]
    query = "SELECT time, kind, agent, run_id, text FROM task_steps WHERE task_id = $1 ORDER BY id"
    task.history.extend(pb.TaskStep(**dict(step)) for step in await pool.fetch(query, task_id))
    return task


async def submitted(pool: Pool, caller: Caller, ids: Sequence[str]) -> list[pb.Task]:
    """An agent's token learns no more of a local-only task than that it exists."""
    rows = await pool.fetch(f"{_SHOWN} WHERE id = ANY ($1) ORDER BY array_position($1, id)", ids)
    hidden = caller.agent
    return [pb.Task(task_id=r["task_id"], local_only=True) if hidden and r["local_only"] else _task(r) for r in rows]


async def page(pool: Pool, caller: Caller, request: pb.ListTasksRequest, limit: int) -> list[pb.Task]:
    rows = await pool.fetch(
        f"""
        {_SHOWN} WHERE {VISIBLE} AND id < $3 AND {equal_if_given("workspace_id", "$4", request.workspace_id)}
        AND {equal_if_given("status", "$5", request.status)}
        {"AND finished_at IS NULL" if request.unfinished else ""} ORDER BY id DESC LIMIT $6
        """,
        *(caller.owner, caller.agent, as_text(request.cursor) or "~", as_text(request.workspace_id)),
        *(enum_name(pb.TaskStatus, request.status), limit),
    )
    return [_task(row) for row in rows]


async def agents(pool: Pool, owner: str, after: str, limit: int) -> list[pb.TaskAgent]:
    rows = await pool.fetch(
        f"""
        SELECT a.agent, a.definition, tasks.id AS task_id, succeeded, failed, a.cost_usd + {ATTEMPT_SPENT} AS cost_usd
        FROM task_agents a
        LEFT JOIN tasks ON (tasks.owner, tasks.agent) = (a.owner, a.agent) AND status IN ('running', 'checking')
        WHERE a.owner = $1 AND a.agent > $2 ORDER BY a.agent LIMIT $3
        """,
        *(owner, as_text(after), limit),
    )
    return [pb.TaskAgent(**dict(row)) for row in rows]


def _task(row: Record) -> pb.Task:
    enums = {"status": enum_number(pb.TaskStatus, row["status"]), "mode": enum_number(Mode, row["mode"])}
    return pb.Task(**dict(row) | enums)
