"""Starts the runs of a task: an agent's first, and those with which its work goes back to it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from asyncpg import Record

from terret.agent_runtime.children.starting import Assignment, start_agent
from terret.agent_runtime.clones import lifecycle
from terret.agent_runtime.images import Picture
from terret.agent_runtime.start_checks import pictures_of
from terret.agent_runtime.tasks import wording
from terret.agent_runtime.tasks.job import Job
from terret.agent_runtime.tasks.store import LABEL, SPENT, Change, agent_of
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.events_pb2 import CommandUsed
from terret.v1.runs_pb2 import StartRunRequest
from terret.v1.tasks_pb2 import TaskTerms

# Of the tasks that one depends on, the latest are told of.
_TOLD_OF = 20
_BEFORE = f"""
SELECT id, prompt_start, result, {LABEL} <> '' AS local_only
FROM tasks JOIN task_dependencies ON after_id = id WHERE task_id = $1 ORDER BY finished_at DESC
"""


async def start(job: Job) -> None:
    request = TaskTerms.FromString(job.task["terms"]).run
    task_id, title = job.task["id"], job.task["name"] or " ".join(job.task["prompt_start"].split())[:60]
    clone_id = await lifecycle.make(job.pool, job.task["owner"], job.task["workspace_id"], key=task_id, label=title)
    # At once, so that a task that is cancelled now does not leave it behind.
    await job.pool.execute("UPDATE tasks SET clone_id = $2 WHERE id = $1", task_id, clone_id)
    pictures = await pictures_of(request)
    async with job.changing() as (change, task):
        connection = change.connection
        before = await connection.fetch(_BEFORE, task_id)
        if any(other["local_only"] for other in before) and not task["local_only_reason"]:
            await change.update(task, local_only_reason="A task that this one depends on is local-only.")
        steps = await connection.fetch("SELECT * FROM task_steps WHERE task_id = $1 ORDER BY id", task_id)
        query = "SELECT DISTINCT unnest(changed_files) FROM runs WHERE clone_id = $1 ORDER BY 1"
        changed = [row[0] for row in await connection.fetch(query, clone_id)]
        briefing = wording.briefing(task, before[:_TOLD_OF], steps, changed)
        if len(before) > _TOLD_OF:
            briefing += f"\n\n{len(before) - _TOLD_OF} earlier tasks that this one depends on are left out."
        request.input = "\n\n".join(filter(None, [request.input, briefing]))
        await change.note(await _run(change, task, request, pictures), "assigned")


async def go_back(change: Change, task: Record, what: str, details: str) -> None:
    """The same agent goes on in its session."""
    request = TaskTerms.FromString(task["terms"]).run
    request.session_id = await change.connection.fetchval("SELECT session_id FROM runs WHERE id = $1", task["run_id"])
    request.prompt, request.input = wording.going_back(task, what), details
    await _run(change, task, request, ())


async def _run(change: Change, task: Record, request: StartRunRequest, pictures: Sequence[Picture]) -> Record:
    """Gives the task as it then is."""
    connection, query = change.connection, f"SELECT *, {LABEL} AS label, {SPENT} AS spent FROM tasks WHERE id = $1"
    (now,) = await connection.fetch(query, task["id"])
    terms = TaskTerms.FromString(task["terms"])
    if request.HasField("budget_usd"):
        request.budget_usd = max(request.budget_usd - now["spent"], 0)
    role = AgentRole(
        task_id=task["id"],
        team_id=task["workspace_id"],
        label=task["agent"],
        agent=agent_of(task),
        awaits_check=bool(task["check_command"]),
        may_proceed=not terms.wait_for_answers,
    )
    if role.agent.model == "inherit":
        role.agent.model = ""
    expanded = terms.expanded
    prompt, command = expanded.prompt or request.prompt, expanded.command if expanded.prompt else None
    if request.session_id and command:
        # Only its limits go on.
        prompt, command = request.prompt, CommandUsed(name=command.name, allowed_tools=command.allowed_tools)
    assignment = Assignment(
        prompt,
        request,
        role,
        local_only_reason=now["label"],
        by_agent=task["by_agent"],
        pictures=pictures,
        command=command,
    )
    change.posted.append(posted := await start_agent(connection, task["owner"], assignment))
    await lifecycle.attach(connection, now["clone_id"], posted.run_id)
    await change.update(
        task,
        status="running",
        due="",
        run_id=posted.run_id,
        progress_at=datetime.now(UTC),
        looked_at=0,
        approval_id=None,
        decision=None,
    )
    return (await connection.fetch(query, task["id"]))[0]
