"""Checks what is submitted, and puts it in the queue, all or none."""

import asyncio
import graphlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime import privacy
from terret.agent_runtime.agents import library
from terret.agent_runtime.browsing.access import Access, open_workspace
from terret.agent_runtime.checks.command import intent_of
from terret.agent_runtime.commands.expansion import expand
from terret.agent_runtime.start_checks import check_start, pictures_of
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.store.starts import MAX_KEY_CHARACTERS
from terret.agent_runtime.tasks import files, store
from terret.agent_runtime.tools.shell import MAX_COMMAND_BYTES, MAX_SECONDS
from terret.agent_runtime.workspace import sandbox
from terret.foundation import live_settings, policy
from terret.foundation.codec import enum_name
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.ids import is_id, new_id
from terret.foundation.modes import at_most, is_above
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1 import tasks_pb2 as pb
from terret.v1.common_pb2 import MODE_ASK, MODE_PLAN, Mode
from terret.v1.events_pb2 import Event, RunStarted
from terret.v1.runs_pb2 import StartRunRequest

MAX_BATCH = 500
MAX_UNFINISHED = 2000
MAX_AFTER = 500
MAX_AGENTS = 20
MAX_NAME_CHARACTERS = 80
CHECK_SECONDS = 600
_RUN_OPTIONS = set(pb.SubmitTaskRequest.DESCRIPTOR.fields_by_name) & set(StartRunRequest.DESCRIPTOR.fields_by_name)


@dataclass(frozen=True)
class _Checked:
    id: str
    given: pb.SubmitTaskRequest
    terms: pb.TaskTerms
    files: list[str]
    label: str


async def submit(pool: Pool, peers: Peers, caller: Caller, batch: pb.SubmitTasksRequest) -> list[str]:
    """Gives the tasks' ids."""
    if not 0 < len(batch.tasks) <= MAX_BATCH:
        raise TerretError(Kind.INVALID, f"Submit from 1 to {MAX_BATCH} tasks at a time.")
    if len(batch.idempotency_key) > MAX_KEY_CHARACTERS:
        raise TerretError(Kind.INVALID, f"An idempotency key is at most {MAX_KEY_CHARACTERS} characters.")
    _check_names(batch.tasks)
    places: dict[str, Access] = {}
    checked = []
    for number, given in enumerate(batch.tasks, 1):
        try:
            if not (workspace_id := given.workspace_id or batch.workspace_id):
                raise TerretError(Kind.INVALID, "Give a workspace_id.")
            if workspace_id not in places:
                places[workspace_id] = await open_workspace(pool, peers, caller, workspace_id)
            checked.append(await _check(pool, places[workspace_id], given))
        except TerretError as error:
            if len(batch.tasks) == 1:
                raise
            raise TerretError(error.kind, f"Task {given.name or number}: {error.message}") from None
    key, digest = as_text(batch.idempotency_key) or None, _digest(batch)
    async with pool.acquire() as connection, connection.transaction():
        await take_lock(connection, "submit", caller.owner)
        query = "SELECT id, digest FROM tasks WHERE owner = $1 AND key = $2 ORDER BY id"
        if earlier := await connection.fetch(query, caller.owner, key):
            if earlier[0]["digest"] != digest:
                raise TerretError(Kind.CONFLICT, "This idempotency key was used for a different request.")
            return [row["id"] for row in earlier]
        for workspace_id in places:
            await workspaces.refuse_trial(connection, workspace_id)
            await workspaces.require_ready(connection, workspace_id)
        await _insert(connection, caller, checked, key, digest)
    return [task.id for task in checked]


def _check_names(tasks: Sequence[pb.SubmitTaskRequest]) -> None:
    """A task that exists cannot depend on a new one, so any cycle is within the batch."""
    after: dict[str, Sequence[str]] = {}
    for task in tasks:
        if len(task.name) > MAX_NAME_CHARACTERS or is_id(task.name):
            raise TerretError(
                Kind.INVALID, f"A task's name has at most {MAX_NAME_CHARACTERS} characters, and is no id."
            )
        if len(task.after) > MAX_AFTER:
            raise TerretError(Kind.TOO_LARGE, f"A task depends on at most {MAX_AFTER} others.")
        if task.name in after:
            raise TerretError(Kind.INVALID, f"Two tasks are named {task.name}.")
        if task.name:
            after[task.name] = task.after
    try:
        graphlib.TopologicalSorter(after).prepare()
    except graphlib.CycleError as error:
        cycle = ", which waits for ".join(reversed(error.args[1]))
        raise TerretError(Kind.INVALID, f"These tasks form a cycle, so none could start: {cycle}.") from None


async def _check(pool: Pool, access: Access, given: pb.SubmitTaskRequest) -> _Checked:
    caller, root, highest = access.caller, str(access.workspace.root), policy.highest_mode()
    run = StartRunRequest(**{field.name: value for field, value in given.ListFields() if field.name in _RUN_OPTIONS})
    run.workspace_id, run.idempotency_key = access.workspace_id, ""
    await check_start(pool, access.peers, caller, run)
    await pictures_of(run)
    expanded = await expand(pool, access.peers, caller, run)
    prompt = expanded.prompt if expanded else given.prompt
    if caller.agent and run.mode not in (MODE_ASK, MODE_PLAN):
        raise TerretError(Kind.FORBIDDEN, "An agent's token can use only the ask and plan modes.")
    if run.mode and is_above(run.mode, highest):
        refusal = f"No run may use {enum_name(Mode, run.mode)} mode. {policy.mode_limit(highest)}"
        raise TerretError(Kind.FORBIDDEN, refusal)
    run.mode = at_most(run.mode, highest)
    if len(given.agents) > MAX_AGENTS:
        raise TerretError(Kind.TOO_LARGE, f"A task names at most {MAX_AGENTS} agents.")
    await _check_command(access, given)
    known = await library.for_request(pool, access, []) if given.agents else []
    agents = [library.named(known, name) for name in dict.fromkeys(given.agents)]
    paths = await asyncio.to_thread(lambda: files.declared(given.files, root) or files.named_in(prompt, root))
    settings = live_settings.current().privacy
    said = RunStarted(prompt=prompt, input=f"{run.input}\n{given.check}\n{given.name}")
    label = (
        (privacy.ASKED_FOR if run.local_only else "")
        or privacy.by_place(settings, Path(root))
        or await privacy.by_patterns(settings.patterns, privacy.texts_in(Event(run_started=said)))
    )
    terms = pb.TaskTerms(run=run, expanded=expanded, agents=agents, check_seconds=given.check_seconds or CHECK_SECONDS)
    terms.wait_for_answers = given.wait_for_answers
    return _Checked(new_id("tsk"), given, terms, paths, label)


async def _check_command(access: Access, given: pb.SubmitTaskRequest) -> None:
    """Refuses now what would be refused once the work was done."""
    if not 0 <= given.check_seconds <= MAX_SECONDS:
        raise TerretError(Kind.INVALID, f"A check's time limit is from 1 to {MAX_SECONDS:,} s.")
    if "\0" in given.check or len(given.check.encode()) > MAX_COMMAND_BYTES:
        raise TerretError(Kind.INVALID, f"A check has no NUL and at most {MAX_COMMAND_BYTES:,} bytes.")
    if not given.check.strip():
        return
    if off := await sandbox.why_off(access.workspace):
        raise TerretError(Kind.FORBIDDEN, off)
    if not access.caller.agent:
        async with access.allowing(intent_of(given.check.strip(), await sandbox.is_sandboxed(access.workspace))):
            pass


def _digest(batch: pb.SubmitTasksRequest) -> bytes:
    """Leaves out the environments, which may differ when a script is run again."""
    compared = pb.SubmitTasksRequest(tasks=batch.tasks, workspace_id=batch.workspace_id)
    for task in compared.tasks:
        task.environment.clear()
    return hashlib.sha256(compared.SerializeToString()).digest()


async def _insert(
    connection: Connection, caller: Caller, tasks: Sequence[_Checked], key: str | None, digest: bytes
) -> None:
    query = "SELECT count(*) FROM tasks WHERE owner = $1 AND finished_at IS NULL"
    if await connection.fetchval(query, caller.owner) + len(tasks) > MAX_UNFINISHED:
        message = f"You can have {MAX_UNFINISHED:,} unfinished tasks. Let some finish, or cancel them."
        raise TerretError(Kind.RATE_LIMITED, message, BUSY_SECONDS)
    known = {task.given.name: (task.id, False) for task in tasks if task.given.name}
    others = {name for task in tasks for name in task.given.after} - set(known)
    # Locked, so that none completes unseen.
    query = f"SELECT id, status FROM tasks WHERE {store.VISIBLE} AND id = ANY ($3) ORDER BY id FOR SHARE"
    for row in await connection.fetch(query, caller.owner, caller.agent, list(map(as_text, others))):
        known[row["id"]] = row["id"], row["status"] == "completed"
    if missing := others - set(known):
        raise store.no_task(min(missing))
    await connection.executemany(
        """
        INSERT INTO tasks (id, owner, local_only_reason, workspace_id, name, prompt_start, mode, priority,
                           check_command, by_agent, terms, files, key, digest)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
        """,
        [
            (
                *(task.id, caller.owner, task.label, task.terms.run.workspace_id, as_text(task.given.name)),
                *(as_text(task.given.prompt[: store.PROMPT_CHARACTERS]), enum_name(Mode, task.terms.run.mode)),
                *(task.given.priority or pb.TASK_PRIORITY_NORMAL, task.given.check.strip(), caller.agent),
                *(task.terms.SerializeToString(), task.files, key, digest),
            )
            for task in tasks
        ],
    )
    await connection.executemany(
        "INSERT INTO task_dependencies VALUES ($1, $2, $3)",
        [(task.id, *known[name]) for task in tasks for name in set(task.given.after)],
    )
