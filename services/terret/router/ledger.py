"""The record of every request sent to a model. It is written behind the call, which never waits for it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NoReturn
from weakref import WeakValueDictionary

import asyncpg
import orjson

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.telemetry import log
from terret.v1.call_facts_pb2 import AtlasObservation, CallFact
from terret.v1.common_pb2 import Usage

Outcome = Literal["ok", "printed_call", "failed", "cancelled", "orphaned"]

# Postgres is down, or for now takes no writes, as with a full disk or during a failover.
UNWRITABLE = (
    *OUTAGES,
    OSError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.ObjectNotInPrerequisiteStateError,
)
# A reservation that its router has not renewed for this long is an orphan.
RESERVATION_LIFE = timedelta(seconds=10)
_BATCH_SECONDS = 0.1
# Reservations wait while a batch is written.
_BATCH_CALLS = 100
_MAX_WAITING = 100_000


@dataclass(frozen=True)
class Call:
    """A row of `calls`, with the accounts that it is charged to."""

    id: str
    owner: str
    local_only: bool
    run_id: str
    session_id: str
    model: str
    provider: str
    category: str
    exploring: bool
    started_at: datetime
    accounts: list[str]
    # None until it has been sent.
    outcome: Outcome | None = None
    latency_ms: int = 0
    first_token_ms: int | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False
    cost_usd: float | None = 0

    def ended(self, outcome: Outcome, usage: Usage, seconds: float, first_token_seconds: float | None) -> "Call":
        return replace(
            self,
            outcome=outcome,
            latency_ms=round(seconds * 1000),
            first_token_ms=None if first_token_seconds is None else round(first_token_seconds * 1000),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            estimated=usage.estimated,
            # Nothing that a provider reports may refill a budget.
            cost_usd=None if usage.unpriced else max(0, usage.cost_usd),
        )


@dataclass(frozen=True)
class Tally:
    calls: int
    spent_usd: float
    printed_calls: int


class Ledger:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: list[Call] = []
        # Those of the waiting calls, by their ids.
        self._facts: dict[str, bytes] = {}
        self.facts_written = asyncio.Event()
        # Each is told at once how a call went.
        self.watchers: list[Callable[[AtlasObservation], None]] = []
        # How many calls have been written, and how many must be before the accounts are right.
        self._written = self._charged = 0
        # Held weakly, so that a call which a fault left unsettled expires as an orphan.
        self._reserved: WeakValueDictionary[str, Call] = WeakValueDictionary()
        self._cut_off = False
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()

    def keep_reserved(self, call: Call) -> None:
        """Renews the call's reservation until it is settled."""
        self._reserved[call.id] = call

    def settle(self, call: Call, fact: CallFact | None = None) -> None:
        """A call without an outcome only gives up its reservation."""
        reserved = call.id in self._reserved
        if len(self._waiting) >= _MAX_WAITING and not reserved:
            log.error("call not recorded", model=call.model, run_id=call.run_id, cost_usd=call.cost_usd)
            return
        self._waiting.append(call)
        if fact:
            self._facts[call.id] = fact.SerializeToString()
            for tell in self.watchers:
                tell(fact.observation)
        if reserved:
            self.keep_reserved(call)
        if reserved or call.cost_usd:
            self._charged = self._written + len(self._waiting)
        self._wake.set()

    async def tallies(self, owner: str) -> dict[str, Tally]:
        await self.flush()
        rows = await self._pool.fetch(
            """SELECT model, sum(calls)::bigint, sum(spent_usd)::float8, sum(printed_calls)::bigint
               FROM tallies WHERE owner = $1 GROUP BY model""",
            owner,
        )
        return {model: Tally(*figures) for model, *figures in rows}

    async def flush(self) -> None:
        await self._write_until(self._written + len(self._waiting))

    async def flush_charges(self) -> None:
        """Costs nothing unless a call that changes an account is still waiting."""
        await self._write_until(self._charged)

    async def keep_writing(self) -> NoReturn:
        while True:
            await self._wake.wait()
            # Other calls may be waiting for what a reservation holds.
            if not any(call.id in self._reserved for call in self._waiting):
                await asyncio.sleep(_BATCH_SECONDS)
            self._wake.clear()
            try:
                await self.flush()
            except UNWRITABLE as error:
                log.warning("calls wait to be recorded", calls=len(self._waiting), error=repr(error))
                self._wake.set()
                await asyncio.sleep(1)

    async def tend_reservations(self) -> None:
        """Renews this router's, and charges those that no router has renewed."""
        was_cut_off, self._cut_off = self._cut_off, True
        if self._reserved:
            # A locked row is being settled, and to wait for it could deadlock.
            await self._pool.execute(
                """UPDATE reservations SET expires_at = now() + $2
                   WHERE id IN (SELECT id FROM reservations WHERE id = ANY($1) FOR UPDATE SKIP LOCKED)""",
                list(self._reserved),
                RESERVATION_LIFE,
            )
        # After an outage, the other routers first get their turn to renew.
        await self._pool.execute(
            "SELECT settle(jsonb_agg(orphan)) FROM reservations WHERE expires_at < now() AND NOT $1", was_cut_off
        )
        self._cut_off = False

    async def _write_until(self, count: int) -> None:
        while self._written < count:
            async with self._writing:
                if self._written < count:
                    batch = self._waiting[:_BATCH_CALLS]
                    facts = {call.id: self._facts[call.id] for call in batch if call.id in self._facts}
                    # A batch whose commit went unconfirmed is sent again.
                    await self._pool.execute(
                        "SELECT settle_with_facts($1, $2, $3)",
                        *(orjson.dumps(batch).decode(), list(facts), list(facts.values())),
                    )
                    for call_id in facts:
                        del self._facts[call_id]
                        self.facts_written.set()
                    del self._waiting[: len(batch)]
                    self._written += len(batch)
