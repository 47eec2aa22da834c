"""Claims runs, keeps their leases, and drives each in a task of its own."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import structlog

from terret.agent_runtime.loop import drive
from terret.agent_runtime.reply import discard_draft, repeat_draft
from terret.agent_runtime.store import leases
from terret.agent_runtime.store.leases import Lease, LeaseLost
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.store.writer import Writer
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import telemetry
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.rpc import Peers
from terret.foundation.settings import Agent
from terret.foundation.subjects import RUN_INBOX, RUN_READY, RUN_WATCHED
from terret.foundation.telemetry import log, trace_context, tracer
from terret.v1.runs_pb2 import RunRef

# More runs than this wait in the queue.
MAX_ACTIVE_RUNS = 200
# How often to look for runs whose wake-up was lost or whose worker died.
_SWEEP_SECONDS = 2
_RENEW_SECONDS = 1.5


@dataclass
class Active:
    lease: Lease
    task: asyncio.Task[None]
    # None until the session's view is loaded.
    turn: Turn | None = None


class Worker:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers, views: Views, settings: Agent) -> None:
        self._pool = pool
        self._bus = bus
        self._peers = peers
        self._views = views
        self._settings = settings
        # By run id and fence, since a run can be claimed again while its last task is still ending.
        self._active: dict[tuple[str, int], Active] = {}
        self._wake = asyncio.Event()

    async def run(self) -> None:
        try:
            async with (
                self._bus.listen(RUN_INBOX, self._on_mail),
                self._bus.listen(RUN_WATCHED, self._on_watched),
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(self._bus.consume(RUN_READY, "agent-runtime", lambda _: self._wake.set()))
                tasks.create_task(self._claim_runs())
                tasks.create_task(self._renew_leases())
        finally:
            await self._hand_back()

    async def _claim_runs(self) -> NoReturn:
        while True:
            self._wake.clear()
            with suppress(*OUTAGES):
                for lease in await leases.claim(self._pool, MAX_ACTIVE_RUNS - len(self._active)):
                    self._active[lease.run_id, lease.fence] = Active(lease, asyncio.create_task(self._hold(lease)))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _SWEEP_SECONDS)

    async def _renew_leases(self) -> NoReturn:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            if not (asked := dict(self._active)):
                continue
            with suppress(*OUTAGES):
                held = await leases.renew(self._pool, [active.lease for active in asked.values()])
                for key, active in asked.items():
                    if key not in held and not active.task.cancelling():
                        active.task.cancel()
                    elif held.get(key) and active.turn:
                        active.turn.writer.mail.set()

    async def _hold(self, lease: Lease) -> None:
        key = lease.run_id, lease.fence
        structlog.contextvars.bind_contextvars(run_id=lease.run_id)
        parent = trace_context({"traceparent": lease.traceparent})
        attributes = {telemetry.OPERATION: "invoke_agent", telemetry.CONVERSATION: lease.session_id}
        try:
            with tracer.start_as_current_span("invoke_agent terret", parent, attributes=attributes):
                async with self._views.borrow(lease.session_id) as view:
                    writer = Writer(self._pool, self._bus, lease, view)
                    workspace = Workspace(lease.root, dict(lease.request.environment), lease.local_only)
                    turn = Turn(lease, view, writer, workspace, self._pool, self._peers, self._settings)
                    self._active[key].turn = turn
                    finished = await drive(turn)
                if not finished:
                    await leases.release(self._pool, lease, "waiting")
        except LeaseLost:
            log.warning("lease lost")
        except Exception:
            # Its lease lapses, and the next claim recovers it.
            log.exception("run dropped")
        finally:
            del self._active[key]
            self._wake.set()

    async def _hand_back(self) -> None:
        """Queues this worker's runs again, so that the next need not wait for their leases to lapse."""
        stopping = list(self._active.values())
        for active in stopping:
            active.task.cancel()
        with suppress(TimeoutError, LeaseLost, *OUTAGES):
            async with asyncio.timeout(3):
                await asyncio.gather(*(active.task for active in stopping), return_exceptions=True)
                for active in stopping:
                    if active.turn:
                        await discard_draft(active.turn)
                    await leases.release(self._pool, active.lease, "queued")

    def _turns(self, run: RunRef) -> list[Turn]:
        return [active.turn for (run_id, _), active in self._active.items() if run_id == run.run_id and active.turn]

    async def _on_mail(self, run: RunRef) -> None:
        for turn in self._turns(run):
            turn.writer.mail.set()

    async def _on_watched(self, run: RunRef) -> None:
        for turn in self._turns(run):
            await repeat_draft(turn)
