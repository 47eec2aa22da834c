"""Runs a check's command once. It holds the workspace's lock, so no step's snapshot takes its writes for a run's."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from asyncpg import Record

from terret.agent_runtime.browsing.access import Access
from terret.agent_runtime.browsing.finding import project_files
from terret.agent_runtime.checks.store import KEPT_CHARACTERS, Ending
from terret.agent_runtime.tools.shell import NO_NETWORK, bash
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.text import digest
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_COMMAND, Intent

Stamps = dict[str, tuple[int, int, int]]
_NOT_FOUND = 127


async def check_sandbox(workspace: Workspace, agreed: bool) -> bool:
    """Whether there is one. `agreed` says that a person has chosen to do without."""
    if not (sandboxed := await sandbox.is_sandboxed(workspace)) and not agreed:
        problem = await sandbox.sandbox_problem()
        raise TerretError(
            Kind.CONFLICT, f"There is no sandbox, so a check runs only when you agree to that each time. {problem}"
        )
    return sandboxed


def intent_of(command: str, sandboxed: bool) -> Intent:
    return Intent(tool="shell", access=ACCESS_COMMAND, command=command, unsandboxed=not sandboxed)


async def run(
    access: Access, check: Record, started: Callable[[], Awaitable[None]], show: Callable[[str], Awaitable[None]]
) -> Ending:
    workspace, command, seconds = access.workspace, check["command"], check["timeout_seconds"]
    sandboxed = await check_sandbox(workspace, check["unsandboxed"])
    # Where a failure is told all at once, all of it is wanted.
    program = sandbox.Program(bash(command), seconds, sandboxed, Reach(writable=True), show, burst=KEPT_CHARACTERS)
    allowed = access.allowing(intent_of(command, sandboxed), unasked=check["automatic"])
    async with exclusive(workspace), allowed:
        before = await _stamps_if_any(workspace)
        await started()
        finished = await sandbox.run(workspace, program)
        after = await _stamps_if_any(workspace)
    done, notes = finished.exit, []
    if stopped := done.why_stopped(seconds):
        notes.append(stopped)
    elif done.code == _NOT_FOUND and workspace.guest:
        notes.append("A program was not found. An admin can install it on the server.")
    elif done.code == _NOT_FOUND:
        notes.append("A program was not found. Run `terret check` in a shell that has it: its PATH is then kept.")
    if done.code and sandboxed and NO_NETWORK.search(done.output.text()[-20_000:]):
        notes.append("A check has no network. Install what it needs first.")
    if before is not None and after is not None and before != after:
        changed = sorted({workspace.relative(path) for path, _ in before.items() ^ after.items()})
        notes.append(f"These changed while it ran, which undo does not cover: {listed(changed)}.")
    if finished.disarmed:
        notes.append(f"It left git settings or hooks, which were set aside as {listed(finished.disarmed)}.")
    status = "timed_out" if done.timed_out else "failed" if done.code else "passed"
    return Ending(
        status, " ".join(notes), None if done.timed_out else done.code, "" if after is None else summed(after)
    )


async def stamps(workspace: Workspace) -> Stamps:
    paths, cut = await project_files(workspace)
    if cut:
        raise TerretError(Kind.TOO_LARGE, "The workspace has too many files to tell whether any has changed.")

    def read() -> Stamps:
        found = {}
        for path in paths:
            with suppress(OSError):
                status = os.lstat(path)
                found[path] = status.st_mode, status.st_size, status.st_mtime_ns
        return found

    return await asyncio.to_thread(read)


async def _stamps_if_any(workspace: Workspace) -> Stamps | None:
    """The command's result is worth having without them."""
    with suppress(TerretError):
        return await stamps(workspace)
    return None


def summed(found: Stamps) -> str:
    return digest(ascii(found).encode())
