"""Reads agent-runtime's facts about runs, so that each counts once among all of a service's replicas."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.following import follow
from terret.foundation.rpc import NO_ONE, Peers
from terret.foundation.subjects import RUN_FACT
from terret.v1.facts_pb2 import ListRunFactsRequest, ListRunFactsResponse, RunFact

# How often to look for facts whose wake-up was lost.
_SWEEP_SECONDS = 15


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

    async def catch_up() -> None:
        while True:
            position = await pool.fetchval(f"SELECT position FROM {cursor}")
            listed = await peers.call(ListRunFactsRequest(after_position=position), ListRunFactsResponse, NO_ONE)
            if not listed.facts:
                return
            await take(Page(listed.facts, cursor, position))

    await follow(f"facts for {consumer}", lambda wake: bus.consume(RUN_FACT, consumer, wake), catch_up, _SWEEP_SECONDS)
