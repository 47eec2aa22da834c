"""Hands the facts about calls to scientia-atlas. The ledger writes them with the calls themselves."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.following import doze
from terret.foundation.retention import keep_for
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import CALL_FACT, EVERYONE
from terret.router.ledger import Ledger
from terret.v1.call_facts_pb2 import AtlasObservation, CallFact, ListCallFactsRequest, ListCallFactsResponse
from terret.v1.feed_pb2 import Changed

_PAGE_FACTS = 500
# One wake-up stands for all the calls of this long, since a batch costs scientia-atlas much the same whatever its size.
_WAKE_SECONDS = 5
# A fault may have to change routing, so it waits less.
_FAULT_SECONDS = 0.5
# How long scientia-atlas may be away and miss nothing.
_UNREAD_DAYS = 14


class CallFacts:
    def __init__(self, pool: Pool, ledger: Ledger) -> None:
        self.pool, self.ledger = pool, ledger
        self._fault = asyncio.Event()
        ledger.watchers.append(self._watch)

    def table(self) -> Handlers:
        return {ListCallFactsRequest: self.page}

    async def page(self, request: ListCallFactsRequest, _caller: Caller) -> ListCallFactsResponse:
        await self.ledger.flush()
        rows = await self.pool.fetch(
            """WITH taken AS (
                   DELETE FROM call_facts
                   WHERE position IN (SELECT position FROM call_facts WHERE position <= $1 FOR UPDATE SKIP LOCKED))
               SELECT position, fact FROM call_facts WHERE position > $1 ORDER BY position LIMIT $2""",
            *(request.after_position, _PAGE_FACTS),
        )
        page = ListCallFactsResponse(
            facts=[CallFact.FromString(row["fact"]) for row in rows], more=len(rows) == _PAGE_FACTS
        )
        for fact, row in zip(page.facts, rows, strict=True):
            fact.position = row["position"]
        return page

    async def keep_up(self, bus: Bus) -> None:
        await asyncio.gather(self._announce(bus), keep_for(self.pool, "unread call facts", _UNREAD_DAYS, self._sweep))

    def _watch(self, seen: AtlasObservation) -> None:
        if seen.error or seen.quota or seen.malformed_call or seen.json_violation or seen.truncation:
            self._fault.set()

    async def _announce(self, bus: Bus) -> None:
        while True:
            await self.ledger.facts_written.wait()
            self.ledger.facts_written.clear()
            self._fault.clear()
            await bus.publish(CALL_FACT, Changed(), owner=EVERYONE, run_id="-", local_only=False)
            await asyncio.sleep(_FAULT_SECONDS)
            await doze(self._fault, _WAKE_SECONDS - _FAULT_SECONDS)

    async def _sweep(self, before: datetime) -> AsyncIterator[int]:
        query = """WITH gone AS (
                       DELETE FROM call_facts WHERE at < $1
                       AND position IN (SELECT position FROM call_facts ORDER BY position LIMIT 5000) RETURNING true)
                   SELECT count(*) FROM gone"""
        while removed := await self.pool.fetchval(query, before):
            yield removed
