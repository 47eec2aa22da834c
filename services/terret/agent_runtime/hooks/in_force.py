"""The hooks that hold for a run just now, and what the user is told of those that do not.

A run takes up a user's first hook, or a workspace's first trust, at its next turn or after its next wait. Research runs
have none.
"""

import asyncio
from collections.abc import Iterable

from terret.agent_runtime.hooks import sources
from terret.agent_runtime.hooks.running import Said
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, notice
from terret.foundation.db import through_outages
from terret.foundation.hook_config import label
from terret.v1 import events_pb2 as pb
from terret.v1.hooks_pb2 import HOOK_STATE_CHANGED, HOOK_STATE_GONE, HOOK_STATE_UNTRUSTED, Hook, Hooks

_NAMED = 3


def any_at_all(turn: Turn) -> bool:
    return turn.lease.has_hooks and turn.has_folder and not turn.view.run.started.research


async def _found(turn: Turn) -> Hooks:
    owner, workspace_id = turn.lease.owner, turn.rule_workspace_id
    return await through_outages(lambda: sources.hooks_at(turn.pool, owner, workspace_id, turn.workspace))


async def current(turn: Turn) -> list[Hook]:
    """Read anew at each use, since the call before may have changed a script."""
    found = await _found(turn)
    if news := _news(turn, found):
        await turn.writer.append(*news)
    return list(found.hooks)


async def opening_notices(turn: Turn) -> list[pb.Event]:
    if any_at_all(turn):
        return _news(turn, await _found(turn))
    if turn.has_folder and sources.has_files(turn.workspace) and not turn.view.run.started.research:
        return _news(turn, await asyncio.to_thread(sources.judged, turn.workspace, [], []))
    return []


def _news(turn: Turn, found: Hooks) -> list[pb.Event]:
    """A change is told in each run, and the rest once in a session."""
    texts = []
    if changed := [hook for hook in found.hooks if hook.state in (HOOK_STATE_CHANGED, HOOK_STATE_GONE)]:
        text = (
            f"These hooks have changed or gone since you trusted them, and do not run: {_listed(changed)}. "
            "Calls that they guarded are blocked. Review them with `terret hooks trust`."
        )
        texts += [text] * (text not in turn.view.run.notices)
    once = [f"A hook does not run. {why}" for why in found.skipped[:_NAMED]]
    once += ["More hooks do not run. `terret hooks list` says why."] * (len(found.skipped) > _NAMED)
    if new := [hook for hook in found.hooks if hook.state == HOOK_STATE_UNTRUSTED]:
        once.append(f"These hooks do not run here until you review them with `terret hooks trust`: {_listed(new)}.")
    return [*map(notice, texts + [text for text in once if text not in turn.view.notices])]


def _listed(hooks: list[Hook]) -> str:
    return listed([f"`{label(hook)}`" for hook in hooks], _NAMED)


def events_of(hook: Hook, said: Said, call_id: str) -> list[pb.Event]:
    """What a hook said of a call, for the user. One that passes without a word leaves no event."""
    if not (text := lines([said.failure, said.objection, said.context, said.for_user])):
        return []
    outcome = pb.HOOK_OUTCOME_FAILED if said.failure else pb.HOOK_OUTCOME_FEEDBACK
    ran = pb.HookRan(event=hook.event, call_id=call_id, hook=label(hook), outcome=outcome, text=text)
    return [pb.Event(hook_ran=ran)]


def halt(hook: Hook, said: Said) -> list[pb.Event]:
    text = f"The hook `{label(hook)}` stopped the run. {said.halts}"
    return [pb.Event(run_paused=pb.RunPaused(text=text))] if said.halts else []


def framed(hook: Hook, text: str) -> str:
    return f"[The user's hook `{label(hook)}` says: {text}]" if text else ""


def lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))
