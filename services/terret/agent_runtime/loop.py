"""The agent's loop. It keeps nothing of its own: what to do next follows from the log."""

from collections.abc import Awaitable, Callable

from terret.agent_runtime.attachments import attach
from terret.agent_runtime.calls import advance_calls, must_wait
from terret.agent_runtime.children import budget, waiting
from terret.agent_runtime.choosing import failure_of_model, needs_another_model
from terret.agent_runtime.clones.children import may_end
from terret.agent_runtime.grounding import gate
from terret.agent_runtime.hooks import ending as hooks
from terret.agent_runtime.local_only import check_privacy
from terret.agent_runtime.memory import recall
from terret.agent_runtime.messages.delivery import deliver
from terret.agent_runtime.model_call import MustChooseAgain
from terret.agent_runtime.opening import take_route
from terret.agent_runtime.reply import ask_model, discard_draft
from terret.agent_runtime.research import inquiry
from terret.agent_runtime.run_state import LOOP_ROUNDS, MAX_CUT_REPLIES
from terret.agent_runtime.skills import disclosure
from terret.agent_runtime.turn import Turn, note, result_limit
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.window import after_overflow, compact_now, make_room
from terret.agent_runtime.workspace.background import keep_alive, stop_session
from terret.foundation.errors import Kind, TerretError
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH


def needs_person(view: SessionView) -> bool:
    return bool(view.run.paused) or must_wait(view) or waiting.outlasted(view)


async def work(turn: Turn) -> bool:
    """Goes on until the run's work is done (True), or it needs a person or another worker (False)."""
    view, run = turn.view, turn.view.run
    if run.started.kind == pb.RUN_KIND_RESET:
        await stop_session(turn.lease.session_id)
        return True
    if run.started.kind == pb.RUN_KIND_DROP:
        await disclosure.drop_named(turn)
        return True
    while not (needs_person(view) or run.cancelled or turn.draining.is_set()):
        keep_alive(turn.lease.session_id)
        await budget.catch_up(turn)
        await check_privacy(turn)
        try:
            if await _advance(turn):
                return True
        except TerretError as error:
            if error.kind is not Kind.OVER_BUDGET:
                raise
            await turn.writer.append(pb.Event(run_paused=pb.RunPaused(text=error.message, over_budget=True)))
    if run.paused and turn.lease.request.unattended:
        raise TerretError(Kind.CONFLICT, f"{run.paused.text} There is no terminal at which to ask whether to go on.")
    return False


async def _advance(turn: Turn) -> bool:
    """Does the next thing, and says whether the run's work is done."""
    view, run = turn.view, turn.view.run
    if not run.routed:
        await take_route(turn)
    elif run.started.kind == pb.RUN_KIND_COMPACT:
        return await _with_model(turn, compact_now)
    elif view.open_calls:
        await advance_calls(turn)
    elif run.steers:
        attached = (await attach(turn, run.steers[0].text, run.steers[0].by_agent)).events(result_limit(view.window))
        steering = pb.Event(context_added=pb.ContextAdded(kind=pb.CONTEXT_KIND_STEERING))
        skills = await disclosure.for_steering(turn, run.steers[0])
        await turn.writer.append(steering, *attached, *skills, *await recall.for_steering(turn, run.steers[0].text))
    elif run.last_word and run.last_word.stop_reason == STOP_REASON_FILTERED:
        raise TerretError(Kind.PROVIDER, "The provider's content filter stopped the reply.")
    elif run.cut_replies >= MAX_CUT_REPLIES:
        raise TerretError(Kind.PROVIDER, f"The model's output limit cut off {MAX_CUT_REPLIES} replies in a row.")
    elif run.last_word and run.last_word.stop_reason == STOP_REASON_LENGTH:
        await turn.writer.append(note("Your reply was cut off by the output limit. Go on from where it stopped."))
    elif view.mail_due:
        await deliver(turn)
    elif run.last_word and run.children.unreported:
        await waiting.tell_of_results(turn)
    elif run.last_word:
        passed = await (inquiry.conclude if run.started.research else gate.passes)(turn)
        # What the hooks change is merged with the rest.
        return passed and await hooks.may_end(turn) and await may_end(turn)
    elif reason := _limit_reached(turn):
        await turn.writer.append(pb.Event(run_paused=pb.RunPaused(text=reason, looping=run.looping)))
    elif await inquiry.may_ask_model(turn):
        await _with_model(turn, _step)
    return False


async def _with_model(turn: Turn, task: Callable[[Turn], Awaitable[None]]) -> bool:
    """Says whether the task was done. If not, the log now calls for another model, or has one."""
    if needs_another_model(turn) or (turn.view.run.lacks_team_tools and turn.view.epoch.native_tools):
        await take_route(turn)
        return False
    try:
        await task(turn)
        return True
    except MustChooseAgain:
        await discard_draft(turn)
    except TerretError as error:
        await discard_draft(turn)
        if error.kind is Kind.OVER_BUDGET and turn.view.route.choice.exploring:
            await take_route(turn, no_exploring=True)
        elif failure := failure_of_model(turn, error):
            await turn.writer.append(failure)
        else:
            raise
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
    if turn.shared_usd is not None:
        if turn.shared_usd >= limits.max_cost_usd:
            spent, limit = turn.shared_usd, limits.max_cost_usd
            return (
                f"Together, the agents have cost ${spent:.2f} unasked. They ask after ${limit:g} (agent.max_cost_usd)."
            )
    elif run.totals.cost_usd - run.excused_usd >= limits.max_cost_usd:
        spent, limit = run.totals.cost_usd, limits.max_cost_usd
        return f"The run has cost ${spent:.2f}, and asks after each ${limit:g} (agent.max_cost_usd)."
    return ""
