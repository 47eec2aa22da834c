"""The agent's loop. It keeps nothing of its own: what to do next follows from the log."""

import asyncio

from terret.agent_runtime.calls import advance_calls, close_calls, must_wait
from terret.agent_runtime.opening import open_run
from terret.agent_runtime.reply import ask_model, discard_draft
from terret.agent_runtime.store.leases import LeaseLost
from terret.agent_runtime.turn import Turn, note, notice
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import as_terret_error
from terret.foundation.telemetry import log
from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import WithdrawApprovalsRequest, WithdrawApprovalsResponse
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH

MAX_RECOVERIES = 5
MAX_CUT_REPLIES = 3


async def work(turn: Turn) -> bool:
    """Goes on until the model has answered (True) or a person is needed (False)."""
    view = turn.view
    if not view.run.routed:
        await open_run(turn)
    while not view.run.paused:
        last_word = view.run.last_word
        if view.open_calls:
            if must_wait(view):
                return False
            await advance_calls(turn)
        elif last_word and last_word.stop_reason == STOP_REASON_FILTERED:
            raise TerretError(Kind.PROVIDER, "The provider's content filter stopped the reply.")
        elif view.run.cut_replies >= MAX_CUT_REPLIES:
            raise TerretError(
                Kind.PROVIDER, f"{MAX_CUT_REPLIES} replies in a row were cut off by the model's output limit."
            )
        elif last_word and last_word.stop_reason == STOP_REASON_LENGTH:
            await turn.writer.append(note("Your reply was cut off by the output limit. Go on from where it stopped."))
        elif last_word:
            return True
        elif view.run.steps >= turn.settings.max_steps:
            await _pause(turn, f"The run has taken {view.run.steps} steps, its limit (agent.max_steps).")
        else:
            await ask_model(turn)
    return False


async def _pause(turn: Turn, reason: str) -> None:
    if turn.lease.request.unattended:
        raise TerretError(Kind.CONFLICT, f"{reason} There is no terminal at which to ask whether to go on.")
    await turn.writer.append(pb.Event(run_paused=pb.RunPaused(text=reason)))


async def drive(turn: Turn) -> bool:
    """Works on a claimed run until it has finished (True) or has to wait (False)."""
    await turn.writer.take_inbox()
    run = turn.view.run
    try:
        if turn.lease.recovered:
            await _recover(turn)
        while not (answered := await _until_cancelled(turn)) and not run.cancelled:
            # A decision may have been appended just as the work stopped for it.
            if run.paused or must_wait(turn.view):
                return False
    except LeaseLost:
        raise
    except Exception as error:
        await _finish(turn, pb.RUN_STATUS_FAILED, as_terret_error(error).message)
        return True
    await _finish(turn, pb.RUN_STATUS_COMPLETED if answered else pb.RUN_STATUS_CANCELLED)
    return True


async def _recover(turn: Turn) -> None:
    if turn.lease.recoveries > MAX_RECOVERIES:
        raise TerretError(Kind.INTERNAL, f"The run lost its worker {turn.lease.recoveries} times. See `terret logs`.")
    reset = pb.Event(message_reset=pb.MessageReset(message_id=turn.message_id))
    await turn.writer.append(reset, notice("The run's worker stopped. It goes on from its last stored step."))


async def _until_cancelled(turn: Turn) -> bool:
    """Runs `work`, and meanwhile appends what arrives in the inbox."""
    if turn.view.run.cancelled:
        return False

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


async def _finish(turn: Turn, status: pb.RunStatus, error: str = "") -> None:
    view, totals = turn.view, turn.view.run.totals
    await discard_draft(turn)
    # A request can be stored a moment before the log hears of it, so any call that has not begun may have one.
    if any(not (call.started or call.decision) for call in view.open_calls):
        await turn.call(WithdrawApprovalsRequest(run_id=turn.lease.run_id), WithdrawApprovalsResponse)
    events = close_calls(turn, "The user cancelled the run" if view.run.cancelled else "The run failed")
    if status == pb.RUN_STATUS_COMPLETED and view.run.last_word and not view.run.last_word.text.strip():
        events.append(notice("The model ended its turn without a word."))
    finished = pb.RunFinished(
        status=status,
        error=error,
        input_tokens=totals.input_tokens,
        output_tokens=totals.output_tokens,
        cost_usd=totals.cost_usd,
        estimated=totals.estimated,
        unpriced=totals.unpriced,
        changed_files=sorted(totals.changed_files),
    )
    await turn.writer.append(*events, pb.Event(run_finished=finished))
    log.info("run finished", status=pb.RunStatus.Name(status), error=error)
