"""Decides whether a task's check may run, and runs it in the task's clone."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import orjson
from asyncpg import Record

from terret.agent_runtime.browsing.access import Access
from terret.agent_runtime.checks.command import intent_of
from terret.agent_runtime.clones import lifecycle
from terret.agent_runtime.tasks.job import Job
from terret.agent_runtime.tasks.store import LABEL
from terret.agent_runtime.tools.shell import NO_NETWORK, bash
from terret.agent_runtime.tools.wording import one_line
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Connection
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import VERDICT_ALLOW, VERDICT_ASK, Asker, CheckCallRequest, CheckCallResponse
from terret.v1.events_pb2 import ApprovalDecided
from terret.v1.tasks_pb2 import TaskTerms

CALL_ID = "task-check"
OUTPUT_CHARACTERS = 8000


class Asked(Exception):
    """A person must first allow the check."""

    def __init__(self, approval_id: str) -> None:
        self.approval_id = approval_id


@dataclass(frozen=True)
class Verdict:
    passed: bool
    output: str


async def take_decision(connection: Connection, run_id: str, decided: ApprovalDecided) -> bool:
    """Says whether a task was waiting for it. It can come before the task has stored its request."""
    query = "UPDATE tasks SET decision = $2 WHERE run_id = $1 AND status = 'checking' RETURNING true"
    return decided.call_id == CALL_ID and bool(await connection.fetchval(query, run_id, decided.SerializeToString()))


async def run(job: Job) -> Verdict:
    terms = TaskTerms.FromString(job.task["terms"])
    async with lifecycle.opened(job.pool, job.task["clone_id"], dict(terms.run.environment)) as clone:
        workspace = replace(clone, local_only=True, deadline=job.deadline)
        if off := await sandbox.why_off(workspace):
            raise TerretError(Kind.FORBIDDEN, f"Its check cannot run. {off}")
        sandboxed = await sandbox.is_sandboxed(workspace)
        async with _allowed(job, workspace, terms, sandboxed) as command:
            program = sandbox.Program(
                bash(command), terms.check_seconds, sandboxed, Reach(writable=True), sandbox.unseen
            )
            async with exclusive(workspace):
                done = (await sandbox.run(workspace, program)).exit
    text = done.output.text().strip()
    lines = [f"$ {command}", text[-OUTPUT_CHARACTERS:]]
    if len(text) > OUTPUT_CHARACTERS:
        lines.insert(1, "[The start of its output is left out. Run it to see all.]")
    if stopped := done.why_stopped(terms.check_seconds):
        lines.append(f"[{stopped}]")
    elif done.code:
        offline = sandboxed and NO_NETWORK.search(text[-OUTPUT_CHARACTERS:])
        lines.append(f"[Exit code {done.code}.{' A check has no network.' if offline else ''}]")
    return Verdict(not (done.code or done.timed_out or done.exceeded), "\n".join(filter(None, lines)))


@asynccontextmanager
async def _allowed(job: Job, workspace: Workspace, terms: TaskTerms, sandboxed: bool) -> AsyncIterator[str]:
    """Gives the command. A person's own runs unasked, but only in a sandbox. Any other is decided as a shell call."""
    task, command = job.task, job.task["check_command"]
    if sandboxed and not task["by_agent"]:
        access = Access(job.peers, Caller(task["owner"]), task["workspace_id"], workspace)
        async with access.allowing(intent_of(command, sandboxed)):
            yield command
        return
    digest, arguments = hashlib.sha256(command.encode()).hexdigest(), orjson.dumps({"command": command}).decode()
    decision = ApprovalDecided.FromString(task["decision"] or b"")
    if decision.approval_id and not decision.approved:
        how = "Nobody answered in time" if decision.expired else f"{decision.decided_by} denied it"
        raise TerretError(Kind.FORBIDDEN, f"Its check was not allowed to run. {how}. {decision.reason}".strip())
    if decision.arguments and not (
        isinstance(command := orjson.loads(decision.arguments).get("command"), str) and command.strip()
    ):
        raise TerretError(Kind.INVALID, "Its check was approved with arguments that have no command.")
    run = await _run_of(job)
    intent = intent_of(command, sandboxed)
    intent.summary = f"Run the check of {task['id']}: {one_line(command)}"
    call = CheckCallRequest(
        **{name: run[name] for name in ("run_id", "session_id", "local_only")},
        workspace_id=task["workspace_id"],
        workspace_name=run["path"].rpartition("/")[2],
        call_id=CALL_ID,
        asker=Asker(in_background=True, agent=task["agent"], task_id=task["id"]),
        mode=terms.run.mode,
        intent=intent,
        arguments=decision.arguments or arguments,
        digest=digest,
        approval_id=decision.approval_id,
        workspace_rules=await workspace_rules(workspace),
    )
    answer = await job.peers.call(call, CheckCallResponse, Caller(task["owner"]))
    if answer.verdict == VERDICT_ASK:
        raise Asked(answer.approval_id)
    if answer.verdict != VERDICT_ALLOW:
        raise TerretError(Kind.FORBIDDEN, f"Its check was not allowed to run. {answer.reason}")
    with confined(answer.unreadable, answer.unchangeable):
        yield command


async def _run_of(job: Job) -> Record:
    rows: Sequence[Record] = await job.pool.fetch(
        f"""
        SELECT run_id, session_id, {LABEL} <> '' AS local_only, path
        FROM tasks JOIN runs own ON own.id = run_id JOIN workspaces ON workspaces.id = tasks.workspace_id
        WHERE tasks.id = $1
        """,
        job.task["id"],
    )
    if not rows:
        raise TerretError(Kind.NOT_FOUND, "Its session was deleted.")
    return rows[0]
