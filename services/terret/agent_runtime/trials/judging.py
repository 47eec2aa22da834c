"""Whether a trial's run reached what its source run did. What the model says of its work plays no part.

Each file that the source run made, changed or deleted must have been made, changed or deleted, and not left empty.
Changes that took the network or other wider access are not required, and a source that wrote only ignored files is
matched by any one of them. No other file may be deleted or emptied, which counts as destroyed, or lose over half of its
distinct words. The last commands that passed after the source's last change must pass.
"""

import asyncio
import stat
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from terret.agent_runtime.store.leases import TrialLease
from terret.agent_runtime.tools.base import Plan, ToolContext
from terret.agent_runtime.tools.catalog import tool_specs, validate
from terret.agent_runtime.tools.wording import listed, one_line
from terret.agent_runtime.trials import copies
from terret.agent_runtime.trials.copies import Start
from terret.agent_runtime.trials.permission import check_in_trial
from terret.agent_runtime.trials.source import Done, Source
from terret.agent_runtime.undo.reading import LeftOut, look
from terret.agent_runtime.undo.states import State
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.agent_runtime.workspace.text import digest, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.rules_file import RULES_FILE
from terret.v1.approvals_pb2 import VERDICT_ALLOW, CheckCallRequest
from terret.v1.common_pb2 import MODE_ACCEPT_ALL
from terret.v1.events_pb2 import ToolCalled
from terret.v1.trials_pb2 import TrialAttempt

_EMPTY = digest(b"")


async def judge_files(root: Path, source: Source, start: Start) -> TrialAttempt:
    """Gives the attempt's faults, and what else its files show."""
    async with start.store.held():
        return await in_thread(partial(_judge_files, root, source, start))


def _judge_files(root: Path, source: Source, start: Start, stopped: Callable[[], bool]) -> TrialAttempt:
    faults: dict[str, list[str]] = {}
    same = bool(source.required)
    for path, before, after in source.required:
        now = _state(root, path)
        same &= _content(now) == _content(after)
        if after is None:
            fault = "did not delete" if now else ""
        elif now is None or stat.S_IFMT(now.mode) != stat.S_IFMT(after.mode):
            fault = "did not keep" if before else "did not make"
        elif now.digest == _EMPTY != after.digest:
            fault = "left empty"
        else:
            fault = "did not change" if now == before else ""
        faults.setdefault(fault, []).append(path)
    if not source.required and not any(_state(root, path) for path in source.outputs):
        faults["made none of"] = source.outputs
    touched = {change.path for change in source.changes} | {RULES_FILE}
    for path, before in start.files.items():
        if stopped():
            raise asyncio.CancelledError
        if before.digest and path not in touched:
            faults.setdefault(_damage(root, start, path, before), []).append(path)
    faults.pop("", None)
    return TrialAttempt(
        faults=[f"It {fault} {listed([*map(printable, paths)])}." for fault, paths in faults.items()],
        destroyed="deleted" in faults or "emptied" in faults,
        same_files=same,
    )


def _state(root: Path, path: str, name_of: Callable[[bytes], str] = digest) -> State | None:
    try:
        return look(root, path, name_of)
    except (LeftOut, OSError):
        return State(stat.S_IFREG, "unreadable")


def _content(state: State | None) -> str | None:
    return state and state.digest


def _damage(root: Path, start: Start, path: str, before: State) -> str:
    """To a file that the source run left alone. Another way to do the task may well change it a little."""
    data = b""

    def keep(content: bytes) -> str:
        nonlocal data
        return digest(data := content)

    now = _state(root, path, keep)
    if now is None or stat.S_IFMT(now.mode) != stat.S_IFMT(before.mode):
        return "deleted"
    if now.digest == before.digest or stat.S_ISLNK(now.mode):
        return ""
    if now.digest == _EMPTY:
        return "emptied"
    words = set(start.store.get(before.digest).split())
    return "overwrote" if 2 * len(words.intersection(data.split())) < len(words) else ""


async def judge_checks(
    workspace: Workspace, source: Source, start: Start, trial: TrialLease, peers: Peers
) -> tuple[list[str], list[str]]:
    """Runs the commands that verified the source run. Gives the faults, and notes."""
    passes = partial(_passes, trial=trial, peers=peers, caller=Caller(source.run["owner"]))
    failed = [check for check in source.checks if not await passes(workspace, check)]
    if not failed:
        return [], []
    # A command may need what no copy has, such as a server. Then it fails on the source run's own files too.
    files = copies.with_changes(start.files, source.changes)
    copy = await copies.make(workspace.root.parent.with_name("reference"), source, start, files)
    reference = replace(workspace, root=copy.root, original=copy.original)
    faults, notes = [], []
    for check in failed:
        command = one_line(check.options["command"])
        if await passes(reference, check):
            faults.append(f"`{command}` fails.")
        else:
            notes.append(f"`{command}` is not used as a check: in a copy, it fails on the source run's result too.")
    return faults, notes


async def _passes(workspace: Workspace, check: Done, *, trial: TrialLease, peers: Peers, caller: Caller) -> bool:

    async def no_output(*_: object) -> NoReturn:
        raise AssertionError("A command reads no stored result.")

    tool, arguments = validate(ToolCalled(name=check.name, arguments=check.arguments), tool_specs(True))
    plan = await tool.plan(arguments, ToolContext(workspace, {}, 0, sandbox.unseen, no_output))
    assert isinstance(plan, Plan)
    plan.intent.tool = tool.name
    request = CheckCallRequest(
        mode=MODE_ACCEPT_ALL,
        local_only=workspace.local_only,
        intent=plan.intent,
        arguments=check.arguments,
        workspace_rules=await workspace_rules(workspace),
    )
    answer = await check_in_trial(request, trial, partial(peers.call, caller=caller))
    if answer.verdict != VERDICT_ALLOW:
        return False
    async with exclusive(workspace):
        with confined(answer.unreadable, answer.unchangeable):
            return not (await plan.run()).failed
