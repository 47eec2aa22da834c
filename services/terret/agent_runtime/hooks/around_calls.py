"""Hooks before and after a tool call."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from terret.agent_runtime.hooks import calls, in_force, running
from terret.agent_runtime.hooks.in_force import events_of, framed, halt, lines
from terret.agent_runtime.hooks.running import Said
from terret.agent_runtime.results import refused
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.base import Outcome
from terret.agent_runtime.tools.diffing import unified_diff
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.workspace.workspace import TextFile
from terret.foundation.errors import TerretError
from terret.foundation.hook_config import AFTER, AFTER_FAILURE, BEFORE, label
from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import ACCESS_READ, Intent
from terret.v1.hooks_pb2 import HOOK_STATE_ACTIVE, HOOK_STATE_UNTRUSTED, Hook

_DIFF_CHARACTERS = 4000
_RESULT_CHARACTERS = 1_000_000
# Where it cannot write, `sh` exits with the code that means "block".
_COULD_NOT_WRITE = re.compile(r"Read-only file system|Directory nonexistent")
_NOT_AS_TRUSTED = (
    "It is not as the user trusted it, so it did not run, and the calls that it guards are blocked. "
    "The user can review it with `terret hooks trust`."
)


@dataclass(frozen=True)
class Watch:
    """What the hooks make of a call that they have let pass."""

    # Why a person must decide, whatever the mode.
    asks: str = ""
    # Set where a hook is to follow the call.
    followed: calls.Seen | None = None


async def before(turn: Turn, call: Call, intent: Intent) -> Watch | None:
    """None where the call was blocked, and has its result.

    These hooks can change nothing, so they are run again after a wait or a crash, and see the call as it will run.
    """
    if not in_force.any_at_all(turn):
        return Watch()
    call_id = call.called.call_id
    seen = calls.seen(turn.workspace, intent, (call.decision and call.decision.arguments) or call.called.arguments)
    hooks = [hook for hook in await in_force.current(turn) if hook.event in (BEFORE, AFTER, AFTER_FAILURE)]
    hooks = [hook for hook in hooks if seen.is_for(hook) and not (hook.file and hook.state == HOOK_STATE_UNTRUSTED)]
    asks = []
    for hook in (each for each in hooks if each.event == BEFORE):
        if hook.state == HOOK_STATE_ACTIVE:
            said = await running.run(turn, hook, seen.fields | {"tool_use_id": call_id}, writable=False)
        else:
            said = Said(_NOT_AS_TRUSTED)
        if reason := said.failure or said.objection or said.halts:
            (event,) = events_of(hook, replace(said, objection="" if said.failure else reason), call_id)
            event.hook_ran.outcome = pb.HOOK_OUTCOME_FAILED if said.failure else pb.HOOK_OUTCOME_BLOCKED
            how = "must check this call first and could not" if said.failure else "blocked this call"
            text = lines([f"The user's hook `{label(hook)}` {how}, so it did not run. {reason}", said.context])
            result = refused(call, pb.TOOL_STATUS_DENIED, text, "blocked by a hook")
            await turn.writer.append(result, event, *_way_out(turn, hook, said), *halt(hook, said))
            return None
        for event in events_of(hook, said, call_id):
            if (call_id, event.hook_ran.hook, event.hook_ran.text) not in turn.view.run.hooks.said:
                event.hook_ran.for_model = framed(hook, said.context)
                await turn.writer.append(event)
        if said.asks:
            asks.append(f"The hook `{label(hook)}` asks for a person's decision: {said.asks}")
    followed = any(hook.event != BEFORE and hook.state == HOOK_STATE_ACTIVE for hook in hooks)
    return Watch(" ".join(asks), seen if followed else None)


def _way_out(turn: Turn, hook: Hook, said: Said) -> list[pb.Event]:
    """Claude Code goes on past a hook that fails, so one that came from there may fail at every call."""
    command = "trust" if hook.file else f"remove {hook.name}"
    remove = f"take it out of {hook.file} and " * bool(hook.file) + f"run `terret hooks {command}`"
    text = (
        f"The hook `{label(hook)}` blocks every call that it fails on. Before a call, a hook has no network and "
        f"cannot keep a file, such as a log. Mend it, or {remove}."
    )
    failed = said.failure or _COULD_NOT_WRITE.search(said.objection)
    return [notice(text)] if failed and text not in turn.view.run.notices else []


async def then_after(turn: Turn, call: Call, seen: calls.Seen, run: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """Runs the call and then its hooks. For a change, all of it is one step: under the lock, and never repeated."""
    outcome = await run()
    call_id, writable = call.called.call_id, seen.intent.access != ACCESS_READ
    event, result = AFTER_FAILURE if outcome.failed else AFTER, outcome.text[:_RESULT_CHARACTERS]
    response = {"success": not outcome.failed, "output": result}
    response |= {"stdout": result, "stderr": ""} if seen.intent.command else {}
    response |= {"filePath": seen.input["file_path"]} if "file_path" in seen.input else {}
    fields = seen.fields | {"tool_use_id": call_id, "tool_response": response}
    fields |= {"error": result} if outcome.failed else {}
    for hook in await in_force.current(turn):
        if hook.event == event and hook.state == HOOK_STATE_ACTIVE and seen.is_for(hook):
            known = await _texts(turn, outcome) if writable else {}
            said = await running.run(turn, hook, fields, writable=writable)
            outcome = await _with_hook(turn, outcome, hook, said, known, call_id)
    return outcome


async def _texts(turn: Turn, outcome: Outcome) -> dict[str, TextFile]:
    """The files that the model knows by this call."""
    files = {}
    for path, digest in outcome.seen_files.items():
        with suppress(TerretError):
            if (file := await turn.workspace.read_text(path)).digest == digest:
                files[path] = file
    return files


async def _with_hook(
    turn: Turn, outcome: Outcome, hook: Hook, said: Said, known: dict[str, TextFile], call_id: str
) -> Outcome:
    seen_files, changed, told = dict(outcome.seen_files), list(said.changed_files), []
    for path, was in known.items():
        with suppress(TerretError):
            now = await turn.workspace.read_text(path)
            # A formatter may write a file back as it was.
            changed = [each for each in changed if each != path] + [path] * (now.digest != was.digest)
            if now.digest != was.digest:
                seen_files[path] = now.digest
                diff = unified_diff(path, was.text, now.text)
                told.append(diff if len(diff) <= _DIFF_CHARACTERS else f"Read {path} again before you edit it.")
    news = f"It changed {listed(changed)}." if changed else ""
    events = events_of(hook, replace(said, for_user=lines([said.for_user, news])), call_id)
    for event in events:
        event.hook_ran.changed_files.extend(changed)
    for_model = framed(hook, lines([said.failure, said.objection, said.context, news, *told]))
    return replace(
        outcome,
        text=lines([outcome.text, for_model]),
        seen_files=seen_files,
        changed_files=list(dict.fromkeys([*outcome.changed_files, *changed])),
        events=[*outcome.events, *events, *halt(hook, said)],
    )
