"""Passes agent-runtime's facts about runs to each part of the service, under one cursor."""

from collections.abc import Awaitable, Callable, Sequence

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.peers import Peers
from terret.foundation.run_facts import Page, follow_run_facts
from terret.v1.facts_pb2 import RunFact

# It runs in the transaction that moves the cursor, so each fact counts once.
FactHook = Callable[[Connection, RunFact], Awaitable[None]]


async def follow_facts(pool: Pool, bus: Bus, peers: Peers, hooks: Sequence[FactHook]) -> None:
    async def take(page: Page) -> None:
        async with pool.acquire() as connection, connection.transaction():
            if await page.claim(connection):
                for fact in page.facts:
                    for hook in hooks:
                        await hook(connection, fact)

    await follow_run_facts(pool, bus, peers, "research", "fact_cursor", take)
