"""Takes a claimed run to its end, or to where it must be given up: recovery, the inbox, cancelling and finishing."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from opentelemetry.trace import get_current_span

from terret.agent_runtime.attention import raise_question
from terret.agent_runtime.calls import close_calls
from terret.agent_runtime.changes import settle
from terret.agent_runtime.children import endings, waiting, wording
from terret.agent_runtime.local_only import seal
from terret.agent_runtime.loop import needs_person, work
from terret.agent_runtime.mcp.connections import stop_where
from terret.agent_runtime.messages.delivery import release_askers
from terret.agent_runtime.reply import discard_draft
from terret.agent_runtime.run_state import MAX_CUT_REPLIES
from terret.agent_runtime.store.leases import LeaseLost
from terret.agent_runtime.store.writer import NewMail
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.background import stop_session
from terret.foundation import advice, metrics, telemetry
from terret.foundation.codec import enum_name
from terret.foundation.errors import TerretError
from terret.foundation.rpc import as_terret_error
from terret.foundation.telemetry import log
from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import WithdrawApprovalsRequest, WithdrawApprovalsResponse
from terret.v1.facts_pb2 import RUN_CHECK_PENDING, RunFact

MAX_RECOVERIES = 5
_RESTORED = (
    "Terret was restored from a backup that was made while this run was at work. It may have done more since, "
    "so it is not taken up again. Check what was done, and send a message to go on."
)


async def drive(turn: Turn) -> Literal["finished", "waiting", "queued"]:
    await turn.writer.take_inbox()
    run, error = turn.view.run, _why_not_to_go_on(turn)
    if turn.lease.recovered:
        await _tell_of_recovery(turn)
    while True:
        done = False
        if not (error or run.cancelled):
            try:
                done = await _until_cancelled(turn)
            except LeaseLost:
                raise
            except Exception as cause:
                error = as_terret_error(cause).message
        # The inbox is read until the moment that work stops, so what it stopped for may no longer hold.
        if (error or run.cancelled) and run.children.working:
            await waiting.stop_children(turn, error)
            return "waiting"
        if error or run.cancelled or (done and not (run.steers or turn.view.mail_due)):
            try:
                await _finish(turn, error, done)
            except NewMail:
                await turn.writer.take_inbox()
            else:
                return "finished"
        elif needs_person(turn.view):
            await raise_question(turn)
            await release_askers(turn)
            return "waiting"
        elif turn.draining.is_set():
            return "queued"


def _why_not_to_go_on(turn: Turn) -> str:
    lease = turn.lease
    if stopped := turn.view.run.children.stopped:
        return stopped.error
    if lease.restored:
        return _RESTORED
    if lease.recoveries > MAX_RECOVERIES:
        return f"The run lost its worker {lease.recoveries} times, past the recovery cap. See {advice.logs()}."
    return ""


def parked_for(view: SessionView) -> tuple[str, float | None]:
    """What a waiting run waits for besides a person, and in how many seconds it must look again."""
    parkings = [call.parking for call in view.open_calls if call.parking]
    # The calls behind the first cannot move before it does.
    first = view.open_calls[0].parking if view.open_calls else None
    working = view.run.children.working
    reason = wording.waiting_for(working) if working else parkings[0].reason if parkings else ""
    if view.run.children.stopped or not (first and first.HasField("until")):
        return reason, None
    return reason, max(first.until.ToMicroseconds() / 1e6 - time.time(), 0)


async def _tell_of_recovery(turn: Turn) -> None:
    text = "The run's worker stopped. Another goes on from its last stored step."
    events = [pb.Event(notice=pb.Notice(text=text, takeover=True))]
    if turn.view.run.routed and not turn.view.open_calls and not turn.view.run.last_word:
        events.insert(0, pb.Event(message_reset=pb.MessageReset(message_id=turn.message_id)))
    await turn.writer.append(*events)


async def _until_cancelled(turn: Turn) -> bool:
    """Runs `work`, and meanwhile appends what arrives in the inbox."""

    async def read_mail() -> None:
        while not turn.view.run.cancelled:
            await turn.writer.mail.wait()
            await turn.writer.take_inbox()

    working = asyncio.create_task(work(turn))
    reading = asyncio.create_task(read_mail())
    try:
        await asyncio.wait([working, reading], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        reading.cancel()
        # A cancelled command's processes are gone before anything more is stored.
        await asyncio.wait([working, reading])
        await turn.writer.idle()
    if not reading.cancelled():
        reading.result()
    return not working.cancelled() and working.result()


async def _finish(turn: Turn, error: str, done: bool) -> None:
    view, run = turn.view, turn.view.run
    unanswered = view.awaits_reply
    await discard_draft(turn)
    # A request can be stored a moment before the log hears of it, so any call that has not begun may have one.
    if any(not (call.started or call.decision) for call in view.open_calls):
        await turn.call(WithdrawApprovalsRequest(run_id=turn.lease.run_id), WithdrawApprovalsResponse)
    cause = "The user cancelled the run" if run.cancelled else "The run failed"
    for call in view.open_calls:
        if call.started:
            await settle(turn, call, cause)
    with suppress(TerretError):
        # A run that is stopped at once never comes to the loop's own check.
        await seal(turn)
    if turn.role.parent_run_id:
        # Nobody would see them, or come back to them.
        await stop_session(turn.lease.session_id)
    if turn.role.parent_run_id or turn.role.task_id:
        # A server must not go on writing in a clone that is being checked and merged.
        await stop_where(lambda server: server.site.workspace.session_id == turn.lease.session_id)
    events = close_calls(view, cause)
    completed = done and not run.steers
    if completed and run.last_word and not run.last_word.text.strip():
        events.append(notice("The model ended its turn without a word."))
    finished = pb.RunFinished(
        status=pb.RUN_STATUS_FAILED if error else pb.RUN_STATUS_COMPLETED if completed else pb.RUN_STATUS_CANCELLED,
        error=error,
        input_tokens=run.totals.input_tokens,
        output_tokens=run.totals.output_tokens,
        cost_usd=run.totals.cost_usd,
        estimated=run.totals.estimated,
        unpriced=run.totals.unpriced,
        changed_files=sorted(run.totals.changed_files),
        unanswered=unanswered,
    )
    effect = endings.effect_of(turn, finished)
    await turn.writer.append(*events, pb.Event(run_finished=finished), fact=_fact(turn, finished), effect=effect)
    log.info("run finished", status=pb.RunStatus.Name(finished.status), error=error)
    status = {telemetry.RUN_STATUS: enum_name(pb.RunStatus, finished.status)}
    metrics.RUNS_FINISHED.add(1, status)
    get_current_span().set_attributes(status)
    if error:
        telemetry.fail(get_current_span(), "run_failed")


def _fact(turn: Turn, finished: pb.RunFinished) -> RunFact | None:
    """How a turn went, for those who learn from it."""
    run = turn.view.run
    if run.started.kind != pb.RUN_KIND_TURN:
        return None
    route = turn.view.route if run.routed else pb.RouteChosen()
    model = run.replier or route.model
    return RunFact(
        category=route.choice.category,
        model=model,
        status=finished.status,
        model_at_fault=finished.status != pb.RUN_STATUS_COMPLETED
        and (run.looping or run.cut_replies >= MAX_CUT_REPLIES),
        calls=run.calls[model],
        malformed_calls=run.malformed_calls[model],
        cost_usd=max(finished.cost_usd - run.children.cost_usd, 0),
        workspace_id=turn.lease.workspace_id,
        skills=turn.view.skills.uses.values(),
        grounding=run.gate.outcome(run.started.gate, model),
        said=run.said,
        check=RUN_CHECK_PENDING if turn.role.awaits_check else None,
    )
