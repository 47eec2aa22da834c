"""Wires up scientia-atlas."""

import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing
from functools import partial

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.peers import Peers
from terret.foundation.presence import present
from terret.foundation.service import handlers_of, internal_server, report_health, run_service
from terret.foundation.settings import Settings
from terret.scientia_atlas.editions.handlers import EditionHandlers
from terret.scientia_atlas.editions.press import Press
from terret.scientia_atlas.editions.schedule import keep_schedule
from terret.scientia_atlas.findings.maker import keep_finding
from terret.scientia_atlas.gate.handlers import GateHandlers
from terret.scientia_atlas.observations.handlers import ObservationHandlers
from terret.scientia_atlas.observations.observer import Observer
from terret.scientia_atlas.probes.handlers import ProbeHandlers
from terret.scientia_atlas.probes.runner import Runner
from terret.scientia_atlas.probes.schedule import Schedule
from terret.scientia_atlas.publishing.courier import Courier
from terret.scientia_atlas.publishing.handlers import PublishingHandlers
from terret.scientia_atlas.standing import take_standing
from terret.scientia_atlas.traits.handlers import TraitHandlers
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.standing_pb2 import TakeAtlasStandingRequest


async def serve(_settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "scientia_atlas") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
    ):
        evidence = Evidence(pool, bus)
        observer = Observer(evidence, bus, peers)
        press = Press(evidence, peers)
        prober = Runner(pool, bus, peers, evidence)
        courier = Courier(pool, bus, peers)
        handlers = handlers_of(
            TraitHandlers(evidence),
            ObservationHandlers(pool, bus, observer),
            GateHandlers(pool, bus, peers),
            EditionHandlers(press),
            ProbeHandlers(pool, peers, prober),
            PublishingHandlers(pool, peers, courier),
        )
        handlers[TakeAtlasStandingRequest] = partial(take_standing, pool)
        async with (
            internal_server("scientia-atlas", handlers) as health,
            present("scientia-atlas", bus, pool),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(keep_finding(pool, bus, peers))
            tasks.create_task(keep_schedule(press, bus))
            tasks.create_task(observer.keep_up())
            tasks.create_task(prober.keep_up())
            tasks.create_task(Schedule(pool, peers, evidence, prober).keep_up())
            tasks.create_task(courier.keep_sending())
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("scientia-atlas", serve)
