"""Takes up the probes that no replica holds, and sees each to its end.

After a crash, only the tasks that were under way are done again. A probe that is stopped, whose admin is disabled or
that a restore interrupts is cancelled, and changes no profile.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from asyncpg import Record

from terret.foundation import advice
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.schedule import while_held
from terret.foundation.subjects import EVERYONE
from terret.foundation.telemetry import log
from terret.scientia_atlas.probes import store, summary
from terret.scientia_atlas.probes.job import Job
from terret.scientia_atlas.probes.lab import Lab
from terret.scientia_atlas.probes.plan import tasks_of
from terret.scientia_atlas.probes.suite import PINNED
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.catalog_pb2 import ModelDetails, ShowModelRequest
from terret.v1.models_pb2 import Model
from terret.v1.overlay_pb2 import AwaitProfilesRequest, ProfilesInUse
from terret.v1.probes_pb2 import PROBE_STATUS_COMPLETED, PROBE_STATUS_FAILED, ProbeRun

_AT_ONCE = 4
_RENEW_SECONDS = 1
# Between looks for a probe whose replica has died: while any is unfinished, and otherwise.
_WATCH_SECONDS, _SWEEP_SECONDS = 2, 60


async def find_model(peers: Peers, name: str, caller: Caller) -> Model:
    return (await peers.call(ShowModelRequest(name=name), ModelDetails, caller)).model


class Runner:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers, evidence: Evidence) -> None:
        self._pool, self._peers, self._evidence = pool, peers, evidence
        self.tell = partial(bus.tell_of_change, EVERYONE)
        self.wake = asyncio.Event()
        self._held = 0

    async def keep_up(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self.wake.clear()
                unfinished = True
                with suppress(*OUTAGES):
                    while self._held < _AT_ONCE and (row := await store.claim(self._pool, new_id("wrk"))):
                        self._held += 1
                        tasks.create_task(self._hold(row))
                    unfinished = await self._pool.fetchval("SELECT true FROM probes WHERE finished_at IS NULL LIMIT 1")
                await doze(self.wake, _WATCH_SECONDS if unfinished else _SWEEP_SECONDS)

    async def _hold(self, row: Record) -> None:
        work = self._see_through(store.as_run(row), row["holder"], Caller(row["owner"]))
        try:
            await while_held(work, partial(store.renew, self._pool, row["id"], row["holder"]), _RENEW_SECONDS)
        finally:
            self._held -= 1
            self.wake.set()
        await self.tell()

    async def _see_through(self, run: ProbeRun, holder: str, caller: Caller) -> None:
        try:
            if not await self._measure(run, holder, caller):
                return
        except OUTAGES:
            # It is taken up again when its lease ends.
            return
        except TerretError as error:
            if error.kind.retryable:
                return
            run.notes.append(error.message)
        except Exception:
            log.exception("a probe failed", probe_id=run.probe_id)
            run.notes.append(f"Terret hit an internal error. See {advice.logs('scientia-atlas')}.")
        run.status = PROBE_STATUS_COMPLETED if run.traits else PROBE_STATUS_FAILED
        await through_outages(lambda: store.finish(self._pool, run, holder))

    async def _measure(self, run: ProbeRun, holder: str, caller: Caller) -> bool:
        """False where the probe was stopped or taken over."""
        if run.suite_digest != PINNED:
            raise TerretError(Kind.CONFLICT, "The suite changed while this probe was under way. Start another.")
        digest, private_tasks = await store.private_set(self._pool) if run.private_digest else ("", {})
        if digest != run.private_digest:
            raise TerretError(Kind.CONFLICT, "The private set changed while this probe was under way. Start another.")
        await self._check_endpoint(run, caller)
        done = await store.results(self._pool, run.probe_id, private=True)
        job = Job(self._pool, Lab(self._peers, caller, run), holder, self.tell)
        if not await job.do(tasks_of(run, private_tasks), done):
            return False
        await self._check_endpoint(run, caller)
        if not await store.begin_closing(self._pool, run.probe_id, holder):
            return False

        results = list((await store.results(self._pool, run.probe_id, private=True)).values())
        if windows := summary.windows(run, results, datetime.now(UTC)):
            profiles = {each.trait: each.profile_id for each in await self._evidence.record(run.subject, windows)}
            run.traits.extend(summary.measured(results))
            run.recall.extend(summary.recall_cells(results))
            for trait in run.traits:
                trait.profile_id = profiles.get(trait.key, "")
            try:
                await self._peers.call(AwaitProfilesRequest(), ProfilesInUse, caller)
            except TerretError as error:
                run.notes.append(f"The router may not be using the result yet. {error.message}")
        return True

    async def _check_endpoint(self, run: ProbeRun, caller: Caller) -> None:
        model = await find_model(self._peers, run.subject.model, caller)
        if model.endpoint != run.subject.endpoint:
            raise TerretError(Kind.CONFLICT, f"{model.name} moved to another address while it was probed. Start again.")
