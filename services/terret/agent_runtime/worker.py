"""Claims runs, keeps their leases, and drives each in a task of its own."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

import structlog

from terret.agent_runtime.checks.runner import Runner
from terret.agent_runtime.driver import drive, parked_for
from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.mcp.holding import held_elsewhere
from terret.agent_runtime.reply import discard_draft, repeat_draft
from terret.agent_runtime.store import leases
from terret.agent_runtime.store.inbox import Posted, announce_change
from terret.agent_runtime.store.leases import Lease, LeaseLost, lease_end
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.store.writer import Writer
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.workspace import background
from terret.agent_runtime.workspace.deadline import Deadline
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings, metrics, telemetry
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, through_outages
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import DRAIN_SECONDS
from terret.foundation.settings.runs import Agent
from terret.foundation.subjects import RUN_INBOX, RUN_READY, RUN_WATCHED
from terret.foundation.telemetry import log, trace_context
from terret.v1.runs_pb2 import RunRef
from terret.v1.system_pb2 import Presence, RunQueue

# How often to look for runs whose wake-up was lost or whose worker died.
_SWEEP_SECONDS = 1
_RENEW_SECONDS = 0.5
# How long a run is left to the worker that has its session's background commands, before looking again.
_PASS_SECONDS = 3


@dataclass
class Active:
    lease: Lease
    deadline: Deadline
    task: asyncio.Task[None]
    # None until the session's view is loaded.
    turn: Turn | None = None


class Worker:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers, views: Views, settings: Agent, checks: Runner) -> None:
        self._pool = pool
        self._bus = bus
        self._peers = peers
        self._views = views
        self._settings = settings
        self._checks = checks
        # By run id and fence, since a run can be claimed again while its last task is still ending.
        self._active: dict[tuple[str, int], Active] = {}
        self._passed: set[str] = set()
        self._yielded: set[tuple[str, int]] = set()
        self._wake = asyncio.Event()
        self._draining = asyncio.Event()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """On leaving, each run ends the step that it is in and is queued for another worker."""
        async with self._bus.listen(RUN_INBOX, self._on_mail), self._bus.listen(RUN_WATCHED, self._on_watched):
            waking = asyncio.create_task(self._bus.consume(RUN_READY, "agent-runtime", lambda _: self._wake.set()))
            claiming = asyncio.create_task(self._claim_runs())
            renewing = asyncio.create_task(self._renew_leases())
            try:
                yield
            finally:
                waking.cancel()
                self._draining.set()
                self._wake.set()
                try:
                    await asyncio.wait([claiming], timeout=1)
                    await asyncio.wait([claiming, *(a.task for a in self._active.values())], timeout=DRAIN_SECONDS)
                finally:
                    claiming.cancel()
                    await self._hand_back()
                    renewing.cancel()

    async def report(self, presence: Presence) -> None:
        presence.replica.capacity = live_settings.current().limits.runs_per_worker
        presence.runs.update({active.lease.run_id: active.lease.owner for active in self._active.values()})
        presence.queue.CopyFrom(RunQueue(**await self._unfinished()))

    @asynccontextmanager
    async def measured(self) -> AsyncIterator[None]:
        async def held() -> dict[str, int]:
            return {"": len(self._active)}

        with (
            metrics.gauge("terret.runs.active", "{run}", "Runs that this worker holds.", held),
            metrics.gauge("terret.runs.unfinished", "{run}", "Of all workers.", self._unfinished, telemetry.RUN_STATUS),
        ):
            yield

    async def _unfinished(self) -> dict[str, int]:
        counts = await self._pool.fetch("SELECT status, count(*) FROM runs WHERE finished_at IS NULL GROUP BY status")
        return {"queued": 0, "running": 0, "waiting": 0} | {row["status"]: row["count"] for row in counts}

    async def _claim_runs(self) -> None:
        while not self._draining.is_set():
            self._wake.clear()
            with _surviving("cannot claim runs"):
                until, held = lease_end(), [active.lease for active in self._active.values()]
                room = live_settings.current().limits.runs_per_worker - len(held)
                for lease in await leases.claim(self._pool, room, held, self._passed) if room > 0 else ():
                    task = asyncio.create_task(self._hold(lease))
                    self._active[lease.run_id, lease.fence] = Active(lease, Deadline(until), task)
            await doze(self._wake, _SWEEP_SECONDS)

    async def _renew_leases(self) -> NoReturn:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            if not (asked := dict(self._active)):
                continue
            with _surviving("cannot renew leases"):
                until = lease_end()
                held = await leases.renew(self._pool, [active.lease for active in asked.values()])
                for key, active in asked.items():
                    if key in held:
                        active.deadline.extend(until)
                    elif not active.task.cancelling():
                        active.task.cancel()
                    if held.get(key) and active.turn:
                        active.turn.writer.mail.set()

    async def _hold(self, lease: Lease) -> None:
        active = self._active[lease.run_id, lease.fence]
        structlog.contextvars.bind_contextvars(run_id=lease.run_id)
        log.info("run claimed", fence=lease.fence, recovered=lease.recovered)
        parent = trace_context({"traceparent": lease.traceparent})
        attributes = {
            telemetry.OPERATION: "invoke_agent",
            telemetry.PROVIDER: "terret",
            telemetry.AGENT_NAME: "terret",
            telemetry.CONVERSATION: lease.session_id,
            telemetry.RUN: lease.run_id,
        }
        try:
            if not lease.recovered and (background.runs_elsewhere(lease.session_id) or self._yields(lease)):
                self._passed.add(lease.run_id)
                asyncio.get_running_loop().call_later(_PASS_SECONDS, self._passed.discard, lease.run_id)
                return await self._release(lease, "queued")
            with telemetry.span("invoke_agent terret", parent, attributes=attributes):
                async with self._views.borrow(lease.session_id) as view:
                    writer = Writer(self._pool, self._bus, lease, view)
                    workspace, settings = await self._place(lease, active.deadline)
                    active.turn = Turn(
                        lease, view, writer, workspace, self._pool, self._peers, settings, self._draining
                    )
                    status = await drive(active.turn)
                    # A child's changes are checked when its parent is done.
                    changed = bool(view.run.totals.changed_files) and not active.turn.role.parent_run_id
                    wait = parked_for(view) if status == "waiting" else ("", None)
                if status != "finished":
                    await self._release(lease, status, *wait)
                elif changed and not lease.clone:
                    await through_outages(lambda: self._checks.after_run(lease))
        except LeaseLost:
            log.warning("lease lost")
        except Exception:
            # Its lease lapses, and the next claim recovers it.
            log.exception("run dropped")
        finally:
            del self._active[lease.run_id, lease.fence]
            self._wake.set()

    def _yields(self, lease: Lease) -> bool:
        """To the worker that has the session's MCP servers. Only once, since that one may be stuck."""
        if (place := (lease.run_id, lease.last_seq)) in self._yielded or not held_elsewhere(lease.session_id):
            return False
        self._yielded.add(place)
        asyncio.get_running_loop().call_later(20 * _PASS_SECONDS, self._yielded.discard, place)
        return True

    async def _place(self, lease: Lease, deadline: Deadline) -> tuple[Workspace, Agent]:
        (root, original), settings = lease.clone or (lease.root, None), self._settings
        if trial := lease.trial:
            original = trial.original
            settings = settings.model_copy(update={"max_steps": min(trial.max_steps, settings.max_steps)})
        environment = dict(lease.request.environment)
        workspace = Workspace(root, environment, lease.local_only, lease.session_id, deadline, original)
        return await as_used_by(self._pool, lease.owner, workspace), settings

    async def _release(self, lease: Lease, status: str, waiting_for: str = "", seconds: float | None = None) -> None:
        await through_outages(lambda: leases.release(self._pool, lease, status, waiting_for, seconds))
        if status == "queued":
            await Posted(lease.run_id, lease.owner, lease.local_only).announce(self._bus)
        else:
            await announce_change(self._bus, lease.owner, lease.run_id, lease.local_only)

    async def _hand_back(self) -> None:
        """Interrupts what is left, and queues it so that the next worker need not wait for leases to lapse."""
        stopping = list(self._active.values())
        for active in stopping:
            active.task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*(active.task for active in stopping), return_exceptions=True)
                for active in stopping:
                    if active.turn:
                        with suppress(LeaseLost):
                            await discard_draft(active.turn)
                    await self._release(active.lease, "queued")

    def _turns(self, run: RunRef) -> list[Turn]:
        return [active.turn for (run_id, _), active in self._active.items() if run_id == run.run_id and active.turn]

    async def _on_mail(self, run: RunRef) -> None:
        for turn in self._turns(run):
            turn.writer.mail.set()

    async def _on_watched(self, run: RunRef) -> None:
        for turn in self._turns(run):
            await repeat_draft(turn)


@contextmanager
def _surviving(what: str) -> Iterator[None]:
    """For work that is done again in a moment."""
    try:
        yield
    except OUTAGES:
        pass
    except Exception:
        log.exception(what)
