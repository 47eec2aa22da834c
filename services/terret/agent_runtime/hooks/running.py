"""Runs one hook in the sandbox, and reads what it says.

One that can write is never repeated after a crash. The call's outcome is then unknown, or the user is told that the end
of the turn went unchecked.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from terret.agent_runtime.hooks.sources import words_of
from terret.agent_runtime.mcp.sources import outside_path
from terret.agent_runtime.tools.shell import NO_NETWORK, bash
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.agent_runtime.workspace.process import Exit
from terret.agent_runtime.workspace.reach import Reach, resolve_opening
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ, VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ACCEPT_EDITS, MODE_PLAN
from terret.v1.hooks_pb2 import Hook
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest

MAX_CHARACTERS = 10_000
_BLOCKS, _NOT_FOUND = 2, 127
_MODES = {MODE_PLAN: "plan", MODE_ACCEPT_EDITS: "acceptEdits", MODE_ACCEPT_ALL: "bypassPermissions"}
_SCRIPT = re.compile(r"\.([cm]?[jt]s|py|(ba|z)?sh|rb|pl|php|lua|jq|awk)$")


@dataclass(frozen=True)
class Said:
    """Nothing in it can approve a call."""

    # Why it gave no answer.
    failure: str = ""
    objection: str = ""
    # Why a person should decide.
    asks: str = ""
    context: str = ""
    for_user: str = ""
    # Why the run should not go on.
    halts: str = ""
    changed_files: Sequence[str] = ()


async def run(turn: Turn, hook: Hook, fields: Mapping[str, Any], *, writable: bool) -> Said:
    """A caller that lets it write holds the workspace's lock."""
    workspace, lease = turn.workspace, turn.lease
    given = {
        "hook_event_name": hook.event,
        "session_id": lease.session_id,
        "run_id": lease.run_id,
        "transcript_path": "",
        "cwd": str(workspace.root),
        "permission_mode": _MODES.get(lease.mode, "default"),
        **({"agent_id": lease.run_id, "agent_type": turn.role.agent.name} if turn.role.parent_run_id else {}),
        **fields,
    }
    variables = [f"{name}_PROJECT_DIR={workspace.root}" for name in ("CLAUDE", "TERRET")]
    # What the model puts on the PATH, or where `python -c` looks first, is not what was trusted.
    variables += [f"PATH={outside_path(workspace)}", "PYTHONDONTWRITEBYTECODE=1", "PYTHONPYCACHEPREFIX=/tmp/pycache"]
    variables += ["PYTHONSAFEPATH=1"] * bool(re.search(r"python[\d.]* +-(c\b| |$)", hook.command))
    try:
        await sandbox.require("Hooks run only in a sandbox, and there is none.")
        judged = await _judge(turn, hook, writable)
        program = sandbox.Program(
            ["/usr/bin/env", *variables, *bash(hook.command)],
            hook.timeout_seconds,
            True,
            Reach(writable, read_paths=() if hook.file else _own_scripts(workspace, hook.command)),
            sandbox.unseen,
            stdin=orjson.dumps(given) + b"\n",
        )
        with confined(judged.unreadable, judged.unchangeable):
            finished = await sandbox.run(workspace, program)
    except TerretError as error:
        return Said(f"It could not be run. {error.message}")
    said = _read(hook, finished.exit, writable, fields.get("tool_input"))
    return replace(said, changed_files=finished.changed_files)


async def _judge(turn: Turn, hook: Hook, writable: bool) -> Explanation:
    """Trust answers a rule that asks. One that denies holds, and so do the team's limits."""
    call = CheckCallRequest(
        session_id=turn.rule_session_id,
        workspace_id=turn.rule_workspace_id,
        mode=MODE_ACCEPT_ALL,
        intent=Intent(tool="shell", access=ACCESS_COMMAND if writable else ACCESS_READ, command=hook.command),
        no_person=True,
        workspace_rules=await workspace_rules(turn.workspace),
    )
    judged = await turn.call(JudgeCallRequest(call=call), Explanation)
    if judged.verdict == VERDICT_DENY:
        raise TerretError(Kind.FORBIDDEN, judged.reason)
    return judged


def _own_scripts(workspace: Workspace, command: str) -> tuple[str, ...]:
    """The scripts outside the workspace that a user's own hook names. One in a folder `hooks` has all of that."""
    whole, *spaced = words_of(command)
    found = set()
    for word in (*re.split(r"""[\s;&|=()"'`<>]+""", whole), *spaced):
        with suppress(TerretError):
            real = resolve_opening(workspace, word, write=False) if word.startswith(("/", "~/")) else ""
            is_code = os.path.isfile(real) and (_SCRIPT.search(real) or os.access(real, os.X_OK))
            closed = not real or secrets.in_secret_folder(real) or secrets.is_secret_file(real)
            if is_code and not closed and not secrets.within_any(real, ("/usr", "/bin", str(workspace.root))):
                folder = os.path.dirname(real)
                found.add(folder if os.path.basename(folder) == "hooks" else real)
    return tuple(sorted(found))


def _read(hook: Hook, done: Exit, writable: bool, tool_input: Any) -> Said:
    output = done.output.text().strip()
    if stopped := done.why_stopped(hook.timeout_seconds):
        return Said(stopped)
    answer = _json_in(output)
    if done.code == _BLOCKS:
        said = _from_json(answer, tool_input) if answer else Said()
        return Said(objection=said.objection or _short(done.errors or output) or "It gave no reason.")
    if done.code:
        printed = _short(f"{output}\n{done.errors}")
        return Said(f"It failed with exit code {done.code}.{_hint(done.code, printed, writable)}\n{printed}".strip())
    if answer is None and re.match(r'\{\s*"(decision|hookSpecificOutput|continue)"', output):
        return Said("What it printed is not valid JSON.")
    return _from_json(answer or {}, tool_input)


def _json_in(output: str) -> dict[str, Any] | None:
    """It may come after other lines."""
    for start in 0, output.rfind("\n{") + 1:
        with suppress(orjson.JSONDecodeError):
            if isinstance(answer := orjson.loads(output[start:]), dict):
                return answer
    return None


def _from_json(answer: dict[str, Any], tool_input: Any) -> Said:
    specific = answer.get("hookSpecificOutput")
    fields = answer | (specific if isinstance(specific, dict) else {})

    def text(key: str) -> str:
        return _short(str(fields.get(key) or ""))

    decisions = {text("permissionDecision").lower(), text("decision").lower()}
    reason = text("permissionDecisionReason") or text("reason") or "It gave no reason."
    objection = reason if decisions & {"deny", "block"} else ""
    wanted = fields.get("updatedInput")
    if not objection and tool_input and isinstance(wanted, dict) and tool_input | wanted != tool_input:
        # To run the call as it is would pass over a hook that meant to make it safe.
        changes = {key: value for key, value in wanted.items() if tool_input.get(key) != value}
        objection = _short(f"It wants the call made with these arguments instead: {orjson.dumps(changes).decode()}")
    return Said(
        objection=objection,
        asks=reason if decisions & {"ask", "defer"} else "",
        context=text("additionalContext"),
        for_user=text("systemMessage"),
        halts=(text("stopReason") or "It gave no reason.") if fields.get("continue") is False else "",
    )


def _hint(code: int, printed: str, writable: bool) -> str:
    if code == _NOT_FOUND:
        return " A hook's PATH has no folder of the workspace, so name such a program by its path."
    if not writable and "read-only file system" in printed.lower():
        return " The workspace is read-only to this hook."
    return " A hook has no network." * bool(NO_NETWORK.search(printed))


def _short(text: str) -> str:
    text, half = text.strip(), MAX_CHARACTERS // 2
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:half]}\n[{len(text) - MAX_CHARACTERS:,} characters are left out here.]\n{text[-half:]}"
