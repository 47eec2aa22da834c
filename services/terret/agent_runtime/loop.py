"""The agent's loop. It keeps nothing of its own: what to do next follows from the log."""

from terret.agent_runtime.attachments import attach
from terret.agent_runtime.calls import advance_calls, must_wait
from terret.agent_runtime.opening import open_run
from terret.agent_runtime.reply import ask_model
from terret.agent_runtime.turn import Turn, note, result_limit
from terret.agent_runtime.view import LOOP_ROUNDS, SessionView
from terret.agent_runtime.window import after_overflow, compact_now, make_room
from terret.agent_runtime.workspace.background import keep_alive, stop_session
from terret.foundation.errors import Kind, TerretError
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH

MAX_CUT_REPLIES = 3


def needs_person(view: SessionView) -> bool:
    return view.run.paused or must_wait(view)


async def work(turn: Turn) -> bool:
    """Goes on until the run's work is done (True), or it needs a person or another worker (False)."""
    view, run = turn.view, turn.view.run
    if run.started.kind == pb.RUN_KIND_RESET:
        await stop_session(turn.lease.session_id)
        return True
    if not run.routed:
        await open_run(turn)
    if run.started.kind == pb.RUN_KIND_COMPACT:
        await compact_now(turn)
        return True
    while not (needs_person(view) or turn.draining.is_set()):
        keep_alive(turn.lease.session_id)
        if view.open_calls:
            await advance_calls(turn)
        elif run.steers:
            attached = await attach(turn, run.steers[0].text, result_limit(view.window))
            await turn.writer.append(pb.Event(context_added=pb.ContextAdded(kind=pb.CONTEXT_KIND_STEERING)), *attached)
        elif run.last_word and run.last_word.stop_reason == STOP_REASON_FILTERED:
            raise TerretError(Kind.PROVIDER, "The provider's content filter stopped the reply.")
        elif run.cut_replies >= MAX_CUT_REPLIES:
            raise TerretError(Kind.PROVIDER, f"The model's output limit cut off {MAX_CUT_REPLIES} replies in a row.")
        elif run.last_word and run.last_word.stop_reason == STOP_REASON_LENGTH:
            await turn.writer.append(note("Your reply was cut off by the output limit. Go on from where it stopped."))
        elif run.last_word:
            return True
        elif reason := _limit_reached(turn):
            await _pause(turn, reason)
        else:
            await _step(turn)
    return False


async def _step(turn: Turn) -> None:
    await make_room(turn)
    try:
        await ask_model(turn)
    except TerretError as error:
        if error.kind is not Kind.CONTEXT_FULL:
            raise
        await after_overflow(turn, error)


def _limit_reached(turn: Turn) -> str:
    run, limits = turn.view.run, turn.settings
    if run.looping:
        return f"The model has made the same calls, with the same results, {LOOP_ROUNDS} times in a row."
    if run.steps >= limits.max_steps:
        return f"The run has reached its step limit, {limits.max_steps} (agent.max_steps)."
    if run.totals.cost_usd - run.excused_usd >= limits.max_cost_usd:
        spent, limit = run.totals.cost_usd, limits.max_cost_usd
        return f"The run has cost ${spent:.2f}, and asks after each ${limit:g} (agent.max_cost_usd)."
    return ""


async def _pause(turn: Turn, reason: str) -> None:
    await turn.writer.append(pb.Event(run_paused=pb.RunPaused(text=reason)))
    if turn.lease.request.unattended:
        raise TerretError(Kind.CONFLICT, f"{reason} There is no terminal at which to ask whether to go on.")
