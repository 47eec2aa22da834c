"""Wires up the router."""

import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing, suppress
from functools import partial

import aiohttp

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import OUTAGES, Pool, open_database
from terret.foundation.peers import Peers
from terret.foundation.presence import present
from terret.foundation.retention import keep_for
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Settings
from terret.router.budgets import Budgets
from terret.router.call_facts import CallFacts
from terret.router.calls import Calls
from terret.router.catalog import Catalog
from terret.router.catalog_handlers import CatalogHandlers
from terret.router.choice.chooser import Chooser
from terret.router.completion import Completions
from terret.router.endpoint import http_session
from terret.router.hot import Hot
from terret.router.learning.learner import Learner
from terret.router.ledger import Ledger
from terret.router.overlay.bearing import Overlay
from terret.router.overlay.mirror import Mirror
from terret.router.retention import merge_calls
from terret.router.standing import PausedOwners
from terret.v1.overlay_pb2 import AwaitProfilesRequest


class Router:
    def __init__(self, pool: Pool, hot: Hot, session: aiohttp.ClientSession) -> None:
        self.catalog = Catalog(pool, hot, session)
        self.ledger = Ledger(pool)
        self.facts = CallFacts(pool, self.ledger)
        self.budgets = Budgets(pool, self.ledger)
        self.learner = Learner(pool, self.catalog)
        self.mirror = Mirror(pool)
        self.ledger.watchers.append(self.mirror.saw)
        overlay = Overlay(self.mirror)
        self.chooser = Chooser(pool, self.catalog, self.budgets, self.ledger, self.learner, overlay)
        calls = Calls(self.catalog, self.budgets, self.ledger, PausedOwners(pool))
        self.handlers = {
            **calls.paused.table(),
            **CatalogHandlers(self.catalog, self.ledger, overlay).table(),
            **self.budgets.table(),
            **self.facts.table(),
            **self.learner.table(),
            **self.chooser.table(),
            **calls.table(),
            **Completions(self.chooser, calls, hot).table(),
        }


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "router") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Hot(wiring.require(wiring.REDIS_URL))) as hot,
        aclosing(Peers()) as peers,
        http_session() as session,
    ):
        router = Router(pool, hot, session)
        await asyncio.gather(router.catalog.start(), router.mirror.load())
        router.handlers[AwaitProfilesRequest] = partial(router.mirror.await_profiles, peers)
        # Calls that are draining still need these, so they outlive the server.
        upkeep = asyncio.gather(
            router.ledger.keep_writing(),
            router.facts.keep_up(bus),
            router.budgets.keep_up(),
            router.chooser.keep_up(),
            keep_for(pool, "calls", settings.retention.calls_days, partial(merge_calls, pool)),
            router.learner.keep_up(bus, peers),
            router.mirror.keep_up(bus, peers),
        )
        try:
            async with (
                internal_server("router", router.handlers) as health,
                present("router", bus, pool, hot.report, router.catalog.report),
            ):
                await asyncio.gather(report_health(health, pool), asyncio.shield(upkeep))
        finally:
            upkeep.cancel()
            await asyncio.gather(upkeep, return_exceptions=True)
            with suppress(*OUTAGES, OSError):
                await asyncio.wait_for(asyncio.gather(router.ledger.flush(), router.chooser.decisions.flush()), 2)


if __name__ == "__main__":
    run_service("router", serve)
