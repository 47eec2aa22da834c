"""Probes that nobody asked for. There are none until atlas.probe_daily_usd is set.

A probe that could clear a trait that acts on a model, or settle a high refusal rate, runs daily. Where the day's budget
does not cover the suite, the cheapest probes run and the rest stay due. The private set and cloud models with no price
are never scheduled. In usage reports, these probes belong to the user `-`.
"""

import asyncio
from datetime import UTC, datetime, time, timedelta

from terret.foundation import live_settings
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import TerretError
from terret.foundation.ids import first_id_at
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.schedule import when_due
from terret.foundation.subjects import EVERYONE
from terret.foundation.telemetry import log
from terret.scientia_atlas.probes import plan, store
from terret.scientia_atlas.probes.runner import Runner
from terret.scientia_atlas.probes.suite import suite
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.models_pb2 import Model
from terret.v1.probes_pb2 import PROBE_STATUS_COMPLETED, ProbeOptions, ProbeRun

# Between looks at the settings, and between the starts of two probes.
_LOOK_SECONDS, _EVERY_SECONDS = 10, 300
# The router reserves more for a call than it comes to.
_MARGIN = 2.5
_DAY = timedelta(days=1)
# Traffic cannot tell a wrong refusal from a right one, so this never acts, and only the probe settles it.
_DOUBTED = "refusal_rate"
# The probe that can clear a model of a trait that its traffic showed.
_CLEARS = {"json_violation_rate": "json_mode", "refusal_rate": "refusal", "malformed_call_rate": "tool_choice"}


def due(model: Model, earlier: list[ProbeRun], now: datetime, every: timedelta) -> list[str]:
    """The probes that the model is due for. One that a trait holds back gets little traffic, so that is tried daily."""
    earlier = [run for run in earlier if run.subject.endpoint == model.endpoint]
    names = {probe.trait: name for name, probe in suite().probes.items()} | _CLEARS
    held_back = {names.get(effect.trait) for effect in model.effects if effect.acting or effect.trait == _DOUBTED}

    def is_fresh(name: str, run: ProbeRun) -> bool:
        whole = run.status == PROBE_STATUS_COMPLETED and not run.options.samples
        # A probe that failed or was stopped is not tried again at once.
        keeps = min(every, _DAY) if name in held_back or not whole else every
        return name in run.options.probes and run.created_at.ToDatetime(UTC) > now - keeps

    return [name for name in suite().probes if not any(is_fresh(name, run) for run in earlier)]


def affordable(model: Model, names: list[str], left_usd: float) -> ProbeRun | None:
    """As many of the probes as what is left pays for, cheapest first. The rest are still due tomorrow."""

    def prepare(chosen: list[str]) -> ProbeRun:
        return plan.prepare(plan.settled(ProbeOptions(model=model.name, probes=chosen)), model, {})

    names = sorted(names, key=lambda name: prepare([name]).estimate.cost_usd)
    while names:
        run = prepare(names)
        if run.estimate.HasField("budget_usd") and run.estimate.cost_usd * _MARGIN <= left_usd:
            run.options.budget_usd = run.estimate.budget_usd = min(run.estimate.budget_usd, left_usd)
            run.scheduled = True
            return run
        names.pop()
    return None


class Schedule:
    def __init__(self, pool: Pool, peers: Peers, evidence: Evidence, runner: Runner) -> None:
        self._pool, self._peers, self._evidence, self._runner = pool, peers, evidence, runner

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if live_settings.current().atlas.probe_daily_usd is not None:
                try:
                    await when_due(self._pool, "scheduled probes", _EVERY_SECONDS, self.start_next)
                except (TerretError, *OUTAGES) as error:
                    log.warning("cannot schedule probes", error=str(error))

    async def start_next(self) -> ProbeRun | None:
        """Only while no probe is under way, so what was spent is known."""
        settings, now = live_settings.current().atlas, datetime.now(UTC)
        busy = await self._pool.fetchval("SELECT true FROM probes WHERE finished_at IS NULL")
        if settings.probe_daily_usd is None or busy:
            return None
        every = timedelta(days=settings.probe_every_days)
        rows = await self._pool.fetch("SELECT * FROM probes WHERE id > $1", first_id_at("prb", now - every))
        earlier = [store.as_run(row) for row in rows]
        midnight = datetime.combine(now, time(), UTC)
        # One that did not complete may have been charged for calls that it never heard the end of.
        spent = sum(
            run.cost_usd if run.status == PROBE_STATUS_COMPLETED or not run.cost_usd else run.options.budget_usd
            for run in earlier
            if run.scheduled and run.finished_at.ToDatetime(UTC) >= midnight
        )
        wanted = set(settings.probe_models) or {
            profile.subject.model for profile in await self._evidence.profiles(False)
        }
        listed = await self._peers.call(ListModelsRequest(cached=True), ListModelsResponse, Caller(EVERYONE))
        models = [model for model in listed.models if model.name in wanted]
        for model in sorted(models, key=lambda model: not any(effect.acting for effect in model.effects)):
            names = due(model, [run for run in earlier if run.subject.model == model.name], now, every)
            if run := affordable(model, names, max(settings.probe_daily_usd - spent, 0)):
                await store.add(self._pool, EVERYONE, run)
                self._runner.wake.set()
                return run
        return None
