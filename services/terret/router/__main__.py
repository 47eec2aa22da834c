"""Wires up the router."""

import asyncio
import os
from contextlib import aclosing, suppress

import aiohttp

from terret.foundation import wiring
from terret.foundation.db import OUTAGES, open_database
from terret.foundation.keys import find_providers
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Provider, Settings
from terret.router.catalog import Catalog
from terret.router.endpoint import Endpoint, http_session
from terret.router.handlers import Router
from terret.router.hot import Hot
from terret.router.ledger import Ledger
from terret.router.source import Source


async def sources(settings: Settings, session: aiohttp.ClientSession, hot: Hot) -> list[Source]:
    """In the order in which they are chosen."""
    found = [Source(Endpoint(provider, session), hot) for provider in settings.providers]
    if not settings.providers and not settings.local.model:
        found = [Source(Endpoint(provider, session), hot, open_ended=True) for provider in await find_providers()]
    if url := os.environ.get(wiring.OLLAMA_URL):
        # The settings may have given the name to another provider before a model was pulled.
        name = "local"
        while any(source.name == name for source in found):
            name += "-ollama"
        # Without a GPU, Ollama can be silent for long while it reads a prompt or writes a tool call.
        managed = Provider(name=name, dialect="ollama", base_url=url, locality="local", timeout_seconds=1800)
        preferred = os.environ.get(wiring.OLLAMA_MODEL, "")
        found.append(Source(Endpoint(managed, session), hot, preferred=preferred, by_default=bool(preferred)))
    return found


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "router") as pool,
        aclosing(Hot(wiring.require(wiring.REDIS_URL))) as hot,
        http_session() as session,
    ):
        ledger = Ledger(pool)
        router = Router(Catalog(await sources(settings, session, hot), hot), ledger, settings.budget)
        try:
            async with internal_server("router", router.handlers()) as health:
                await asyncio.gather(report_health(health, pool), ledger.keep_writing())
        finally:
            with suppress(*OUTAGES, OSError):
                await asyncio.wait_for(ledger.flush(), 2)


if __name__ == "__main__":
    run_service("router", serve)
