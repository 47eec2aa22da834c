"""Reads agent-runtime's facts about runs, so that each counts once among all of a service's replicas."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.following import follow
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.foundation.subjects import RUN_FACT
from terret.v1.facts_pb2 import ListRunFactsRequest, ListRunFactsResponse, RunFact

# How often to look for facts whose wake-up was lost.
_SWEEP_SECONDS = 15
# While runs end in quick succession, their facts are fetched together, since a page costs little more than one fact.
# The rest between pages doubles for as long as that goes on.
_LEAST_REST_SECONDS, _MOST_REST_SECONDS = 0.25, 2.0


@dataclass(frozen=True)
class Page:
    facts: Sequence[RunFact]
    _cursor: str
    _after: int

    async def claim(self, connection: Connection) -> bool:
        """Moves the cursor, in the transaction that has the facts' effects. False if another replica was first."""
        query = f"UPDATE {self._cursor} SET position = $2 WHERE position = $1 RETURNING true"
        return bool(await connection.fetchval(query, self._after, self.facts[-1].position))


async def follow_run_facts(
    pool: Pool, bus: Bus, peers: Peers, consumer: str, cursor: str, take: Callable[[Page], Awaitable[None]]
) -> None:
    """`cursor` is a table with one row and the column `position`. `take` must claim the page, or it comes again."""
    read_cursor, rest, rested_at = f"SELECT position FROM {cursor}", 0.0, 0.0

    async def catch_up() -> None:
        nonlocal rest, rested_at
        left = rested_at - time.monotonic()
        await asyncio.sleep(left)
        rest = min(2 * rest, _MOST_REST_SECONDS) if left > 0 else _LEAST_REST_SECONDS
        rested_at = time.monotonic() + rest
        position = await pool.fetchval(read_cursor)
        while True:
            listed = await peers.call(ListRunFactsRequest(after_position=position), ListRunFactsResponse, NO_ONE)
            if not listed.facts:
                return
            await take(Page(listed.facts, cursor, position))
            position = await pool.fetchval(read_cursor)
            if position >= listed.facts[-1].position and not listed.more:
                return

    await follow(f"facts for {consumer}", lambda wake: bus.consume(RUN_FACT, consumer, wake), catch_up, _SWEEP_SECONDS)
