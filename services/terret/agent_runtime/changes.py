"""What surrounds a call that can change the workspace: its lock, the stored intent, and snapshots."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from terret.agent_runtime.checks.store import ask_to_give_way
from terret.agent_runtime.claims.writing import claim_for, told
from terret.agent_runtime.results import interrupted
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.base import Outcome
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.undo import steps
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.agent_runtime.workspace.guard import exclusive
from terret.foundation.db import through_outages
from terret.foundation.errors import TerretError
from terret.foundation.telemetry import log
from terret.v1.events_pb2 import Event, ToolStarted


def locked(turn: Turn) -> AbstractAsyncContextManager[None]:
    async def waiting() -> None:
        if not turn.lease.clone:
            await through_outages(lambda: ask_to_give_way(turn.pool, turn.lease.workspace_id))
        await turn.writer.append(notice("Waiting for another run's change to this workspace, or its check, to end."))

    return exclusive(turn.workspace, waiting)


async def change(
    turn: Turn, call: Call, summary: str, run: Callable[[], Awaitable[Outcome]], *, hooked: bool = False
) -> Outcome:
    """Raises Lapsed where the watchdog ended the call. `call.started` then says whether it may have begun."""
    try:
        if refusal := await claim_for(turn, call):
            return refusal
    except TerretError as error:
        return Outcome(error.message, error.message, failed=True)
    async with locked(turn):
        await steps.begin(turn, call, summary, hooked=hooked)
        await turn.writer.append(Event(tool_started=ToolStarted(call_id=call.called.call_id)))
        try:
            outcome = await run()
        except asyncio.CancelledError:
            if turn.view.run.cancelled:
                # Once the lock is given up, the cancel would have to wait for whoever takes it next.
                turn.cut_short[call.called.call_id] = await steps.end(turn, call)
            raise
        changed = await steps.end(turn, call, outcome.changed_files)
    outcome = replace(outcome, changed_files=changed) if outcome.blind else outcome
    if changed and (turn.lease.clone or turn.workspace.remembered.get("has claims")):
        return await told(turn, outcome, changed)
    return outcome


async def settle(turn: Turn, call: Call, cause: str) -> None:
    """Records a call that began and has no result. Once the lock is ours, its processes are gone."""
    changed = turn.cut_short.pop(call.called.call_id, None)
    while changed is None:
        try:
            async with locked(turn):
                changed = await steps.end(turn, call)
        except Lapsed:
            await turn.workspace.deadline.renewed()
        except TerretError as error:
            # The workspace is gone, say. The call must have its result all the same.
            log.warning("cannot look at an interrupted call's changes", error=error.message)
            changed = []
    await turn.writer.append(interrupted(call, cause, turn.output_tails.pop(call.called.call_id, ""), changed))
