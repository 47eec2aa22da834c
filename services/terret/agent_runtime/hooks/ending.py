"""Hooks at the end of a turn, which can send the model back to work."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from terret.agent_runtime.changes import locked
from terret.agent_runtime.hooks import in_force, running
from terret.agent_runtime.hooks.calls import matches
from terret.agent_runtime.hooks.in_force import framed, lines
from terret.agent_runtime.hooks.running import Said
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.undo import steps
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.foundation.hook_config import CHILD_END, END, label
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import MODE_PLAN
from terret.v1.hooks_pb2 import HOOK_STATE_ACTIVE, Hook

MAX_RETURNS = 3


async def may_end(turn: Turn) -> bool:
    """If not, the log now says what comes next."""
    run = turn.view.run
    if not (in_force.any_at_all(turn) and (reply := run.last_word)) or run.hooks.ended == reply.message_id:
        return True
    try:
        if run.hooks.begun == reply.message_id:
            await _settle(turn, reply.message_id)
        elif hooks := _for_this_run(turn, await in_force.current(turn)):
            await _run(turn, hooks, reply)
    except Lapsed:
        await turn.workspace.deadline.renewed()
        return False
    return run.last_word is not None


def _for_this_run(turn: Turn, hooks: list[Hook]) -> list[Hook]:
    """A command that is set for both events runs once."""
    child, chosen = bool(turn.role.parent_run_id), dict[str, Hook]()
    for hook in (each for each in hooks if each.state == HOOK_STATE_ACTIVE):
        if hook.event == END or (child and hook.event == CHILD_END and matches(hook.matcher, (turn.role.agent.name,))):
            chosen.setdefault(hook.command, hook)
    return list(chosen.values())


def _step(message_id: str) -> Call:
    """What the hooks change is a step of the turn, for undo."""
    return Call(pb.ToolCalled(call_id=f"hooks-{message_id}", name="hooks"))


async def _settle(turn: Turn, message_id: str) -> None:
    async with locked(turn):
        changed = await steps.end(turn, _step(message_id))
    text = "The hooks at the end of the turn were cut off. They are not run again, so nothing has checked this answer."
    ran = pb.HookRan(event=END, message_id=message_id, outcome=pb.HOOK_OUTCOME_FAILED, text=text, changed_files=changed)
    await turn.writer.append(pb.Event(hook_ran=ran))


async def _run(turn: Turn, hooks: list[Hook], reply: pb.AssistantMessage) -> None:
    step, said = _step(reply.message_id), list[Said]()
    fields = {"stop_hook_active": bool(turn.view.run.hooks.sent_back), "last_assistant_message": reply.text}
    began = pb.HookRan(event=END, message_id=reply.message_id, outcome=pb.HOOK_OUTCOME_STARTED)
    async with locked(turn):
        # Another run may have changed a script while this one waited for the lock.
        hooks = [hook for hook in _for_this_run(turn, await in_force.current(turn)) if hook in hooks]
        await steps.begin(turn, step, "Run the hooks at the end of the turn")
        await turn.writer.append(pb.Event(hook_ran=began))
        try:
            for hook in hooks:
                said.append(await running.run(turn, hook, fields, writable=turn.lease.mode != MODE_PLAN))
        except asyncio.CancelledError:
            if turn.view.run.cancelled:
                with suppress(Lapsed):
                    await steps.end(turn, step)
            raise
        changed = await steps.end(turn, step, [path for each in said for path in each.changed_files])
    results = _results(turn, list(zip(hooks, said, strict=True)), changed)
    for ran in results:
        ran.message_id = reply.message_id
    await turn.writer.append(*(pb.Event(hook_ran=ran) for ran in results))


def _results(turn: Turn, answers: list[tuple[Hook, Said]], changed: Sequence[str]) -> list[pb.HookRan]:
    """The first is about them all, and has what the model is told."""
    news = f"The hooks changed {listed(changed)}." if changed else ""
    whole = pb.HookRan(event=END, outcome=pb.HOOK_OUTCOME_PASSED, text=news, changed_files=changed)
    objections = [framed(hook, lines([said.objection, said.context])) for hook, said in answers if said.objection]
    if objections and not any(said.halts for _, said in answers):
        if turn.view.run.hooks.sent_back < MAX_RETURNS:
            whole.outcome = pb.HOOK_OUTCOME_BLOCKED
            whole.for_model = lines([*objections, news, "Deal with that before you end your turn."])
            whole.text = lines([news, "A hook sent the model back to work."])
        else:
            whole.outcome = pb.HOOK_OUTCOME_FAILED
            whole.text = lines([news, f"A hook still objects after {MAX_RETURNS} returns, so the turn ends as it is."])
    results = [whole]
    for hook, said in answers:
        if text := lines([said.failure, said.objection, said.context, said.for_user, said.halts]):
            outcome = pb.HOOK_OUTCOME_FAILED if said.failure else pb.HOOK_OUTCOME_FEEDBACK
            results.append(pb.HookRan(event=hook.event, hook=label(hook), outcome=outcome, text=text))
    return results
