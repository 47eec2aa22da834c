"""Gives queued tasks to agents. One worker does so at a time, which is how the limits hold across workers."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import orjson
from asyncpg import Record

from terret.agent_runtime.agents import records
from terret.agent_runtime.claims import store as claims
from terret.agent_runtime.tasks.files import Taken
from terret.agent_runtime.tasks.order import Entry, Slot, choose, order
from terret.agent_runtime.tasks.store import FILES, NEEDS_PERSON, Change, agent_of
from terret.foundation.db import take_lock
from terret.foundation.settings.runs import Tasks
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.tasks_pb2 import TaskTerms

_UNFINISHED = f"""
SELECT id, owner, workspace_id, status, reason, priority, created_at, attempts, {FILES} AS files,
       {NEEDS_PERSON} AS needs_person, (
           SELECT json_object_agg(after_id, coalesce(other.status, 'deleted')) FROM task_dependencies
           LEFT JOIN tasks other ON other.id = after_id WHERE task_id = tasks.id AND NOT met
       ) AS unmet
FROM tasks WHERE finished_at IS NULL AND status <> 'stuck'
"""


async def assign(change: Change, limits: Tasks) -> None:
    connection = change.connection
    await take_lock(connection, "assign tasks")
    rows = {row["id"]: row for row in await connection.fetch(_UNFINISHED)}
    entries = {task_id: _entry(row) for task_id, row in rows.items()}
    query = "SELECT owner, max(assigned_at) AS at FROM task_agents WHERE owner = ANY ($1) GROUP BY owner"
    served = {
        r["owner"]: r["at"].timestamp() for r in await connection.fetch(query, {e.owner for e in entries.values()})
    }
    # One that cannot start after all leaves its place to the next.
    while (found := order(list(entries.values()), served, limits)).start:
        for entry in found.start:
            kept = await _start(change, entry, limits)
            entries[entry.id] = replace(entry, kept=kept) if kept else replace(entry, status="running")
    news = {
        task_id: wait
        for task_id, wait in found.waits.items()
        if wait != (rows[task_id]["status"], rows[task_id]["reason"])
    }
    if news:
        change.owners.update(rows[task_id]["owner"] for task_id in news)
        await connection.execute(
            """
            UPDATE tasks SET status = new.status, reason = new.reason
            FROM unnest($1::text[], $2::text[], $3::text[]) new (id, status, reason)
            WHERE tasks.id = new.id AND tasks.id IN (
                SELECT id FROM tasks WHERE id = ANY ($1) AND status IN ('queued', 'blocked')
                FOR NO KEY UPDATE SKIP LOCKED
            )
            """,
            *(list(news), *map(list, zip(*news.values(), strict=True))),
        )


def _entry(row: Record) -> Entry:
    return Entry(
        **{name: row[name] for name in ("id", "owner", "workspace_id", "status", "priority", "files", "needs_person")},
        created=row["created_at"].timestamp(),
        begun=row["attempts"] > 0,
        unmet=orjson.loads(row["unmet"] or "{}"),
    )


async def _start(change: Change, entry: Entry, limits: Tasks) -> str:
    """Gives why it cannot start, if it cannot."""
    connection = change.connection
    query = "SELECT * FROM tasks WHERE id = $1 AND status IN ('queued', 'blocked') FOR NO KEY UPDATE SKIP LOCKED"
    if not (task := await connection.fetchrow(query, entry.id)):
        return "It is being changed."
    if task["due"]:
        return "Its last run is still stopping."
    named = await _named_agent(change, task)
    free = await _free_slots(change, entry, named.name, limits)
    straight_to_check = task["resolved"] and bool(task["run_id"])
    if straight_to_check and any(slot.agent == task["agent"] for slot in free):
        agent = task["agent"]
    else:
        agent = choose(free, task["agent"]).agent
    label, paths = f"{agent} ({entry.id})", ["" if path == "." else path for path in entry.files]
    take = partial(claims.take, connection, entry.owner, entry.workspace_id, entry.id, label, paths)
    if blockers := await take():
        # A task that is between agents keeps its claims, but it is behind this one in line, and waits for it.
        query = "SELECT id FROM tasks WHERE id = ANY ($1) AND status IN ('queued', 'blocked')"
        for behind in await connection.fetch(query, [claim.holder for claim in blockers]):
            change.posted += await claims.release(connection, behind["id"])
        blockers = await take()
    if blockers:
        return f"It waits for {blockers[0].path or 'the workspace'}, which {blockers[0].label} has claimed."
    change.posted += await claims.relabel(connection, entry.id, label)
    await change.update(
        task,
        reason="",
        agent=agent,
        definition=named.SerializeToString(),
        nudged=False,
        resolved=False,
        **(
            {"status": "checking", "due": "check"}
            if straight_to_check
            else {"status": "running", "due": "start", "attempts": task["attempts"] + 1}
        ),
        started_at=task["started_at"] or datetime.now(UTC),
    )
    await connection.execute(
        """
        INSERT INTO task_agents (owner, agent, definition, assigned_at, workspace_id) VALUES ($1, $2, $3, now(), $4)
        ON CONFLICT (owner, agent) DO UPDATE SET assigned_at = now(), workspace_id = $4, files = '{}'
        """,
        *(entry.owner, agent, named.name, entry.workspace_id),
    )
    return ""


async def _named_agent(change: Change, task: Record) -> NamedAgent:
    """The most reliable of those that may have it, leaving out the last if there is another. Empty for a plain one."""
    allowed, last = list(TaskTerms.FromString(task["terms"]).agents), agent_of(task)
    if task["resolved"] or not allowed:
        return last or NamedAgent()
    await records.add_to(change.connection, task["owner"], allowed)
    return records.best([agent for agent in allowed if not (last and agent.name == last.name)] or allowed)


async def _free_slots(change: Change, entry: Entry, definition: str, limits: Tasks) -> list[Slot]:
    """Even with a limit of one there are two, so that a task can go to another."""
    names = [f"{definition or 'agent'}-{number}" for number in range(1, max(limits.concurrency, 2) + 1)]
    rows = await change.connection.fetch(
        """
        SELECT agent, coalesce(succeeded, 0) AS succeeded, coalesce(failed, 0) AS failed,
               CASE workspace_id WHEN $3 THEN files ELSE '{}' END AS files
        FROM unnest($2::text[]) WITH ORDINALITY names (agent, place)
        LEFT JOIN (SELECT * FROM task_agents WHERE owner = $1) known USING (agent)
        WHERE agent NOT IN (SELECT agent FROM tasks WHERE owner = $1 AND status IN ('running', 'checking'))
        ORDER BY place
        """,
        *(entry.owner, names, entry.workspace_id),
    )
    (wanted := Taken()).add(entry.id, entry.files)
    return [Slot(row["agent"], row["succeeded"], row["failed"], bool(wanted.clash(row["files"]))) for row in rows]
