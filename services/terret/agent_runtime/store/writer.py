"""The one writer of a session's log: commit, update the view, then tell."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from asyncpg import DeadlockDetectedError

from terret.agent_runtime.children import upward
from terret.agent_runtime.privacy import Text, texts_in
from terret.agent_runtime.run_state import Totals
from terret.agent_runtime.store import facts, sessions
from terret.agent_runtime.store.inbox import Effect, Posted, announce_change
from terret.agent_runtime.store.leases import Lease, LeaseLost
from terret.agent_runtime.store.screen import Screen
from terret.agent_runtime.view import SessionView
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool, as_text, through_outages
from terret.foundation.subjects import RUN_EVENT, RUN_FACT
from terret.v1.events_pb2 import Event, MadeLocalOnly, RunStatus
from terret.v1.facts_pb2 import RunFact
from terret.v1.runs_pb2 import RunRef

T = TypeVar("T")

# One statement, so one round trip. It writes nothing unless the fence and the last number are this writer's.
_APPEND = """
WITH run AS (
    UPDATE runs SET
        last_seq = last_seq + cardinality($4::bytea[]), mail = mail - cardinality($5::bigint[]),
        model = coalesce($6, model),
        input_tokens = input_tokens + $7, output_tokens = output_tokens + $8, cost_usd = cost_usd + $9,
        estimated = estimated OR $10, unpriced = unpriced OR $11,
        changed_files = CASE WHEN $12::text[] = '{}' THEN changed_files
                             ELSE ARRAY(SELECT DISTINCT unnest(changed_files || $12) ORDER BY 1) END,
        approval_ids = CASE WHEN $13::text[] = '{}' THEN approval_ids ELSE approval_ids || $13 END,
        question = CASE WHEN $15::text IS NULL THEN coalesce($14, question) END,
        status = coalesce($15, status), error = $16, finished_at = CASE WHEN $15 IS NOT NULL THEN now() END
    WHERE id = $1 AND fence = $2 AND last_seq = $3 AND status = 'running' AND ($15::text IS NULL OR mail = 0)
    RETURNING owner, local_only, session_id, mail
), logged AS (
    INSERT INTO run_events SELECT $1, $3 + place, owner, local_only, event
    FROM run, unnest($4) WITH ORDINALITY new (event, place)
), taken AS (
    DELETE FROM inbox USING run WHERE run_id = $1 AND id = ANY ($5)
), kept AS (
    INSERT INTO outputs SELECT session_id, $17::text, owner, local_only, $18 FROM run WHERE $17 IS NOT NULL
), told AS (
    INSERT INTO facts (kind, owner, local_only, session_id, run_id, rating, outcome)
    SELECT 'finished', owner, local_only, session_id, $1, 0, $19::bytea FROM run WHERE $19 IS NOT NULL
)
SELECT mail FROM run
"""

# What a list of runs shows follows from these.
_CHANGES = (
    *("run_started", "route_chosen", "approval_requested", "approval_decided", "run_finished"),
    *("children_started", "child_finished"),
)
# Each message adds to a run's cost, and each announcement makes every open list fetch the run again.
_COST_SECONDS = 0.5
# How many of a session's runs such a list is told of at once, when they become local-only.
_ANNOUNCED_RUNS = 50


class NewMail(Exception):
    """The run was not finished, since something arrived in its inbox first."""


class Writer:
    def __init__(self, pool: Pool, bus: Bus, lease: Lease, view: SessionView) -> None:
        self._pool = pool
        self.bus = bus
        self._lease = lease
        self._view = view
        self._seq = lease.last_seq
        self._screen = Screen(pool, lease)
        self._turns = asyncio.Lock()
        self._telling_of_cost: asyncio.Task[None] | None = None
        # Set when the inbox may hold something.
        self.mail = asyncio.Event()

    async def append(
        self,
        *events: Event,
        output: tuple[str, bytes] | None = None,
        fact: RunFact | None = None,
        effect: Effect | None = None,
    ) -> None:
        """Stores the events, all or none. `output` is a call's id and its whole result, and `fact` how a turn went.

        `effect` is done in the same transaction, so it happens if and only if they are stored.
        """

        async def write() -> None:
            async with self._turns:
                await self._commit(events, [], output, fact, effect)

        # A write that has begun must end, or the view would not know what the log holds.
        await asyncio.shield(write())

    async def take_inbox(self) -> None:
        async def write() -> None:
            async with self._turns:
                self.mail.clear()
                rows = await self._query(
                    "SELECT id, event FROM inbox WHERE run_id = $1 ORDER BY id", self._lease.run_id
                )
                if rows:
                    await self._commit([Event.FromString(r["event"]) for r in rows], [r["id"] for r in rows])

        await asyncio.shield(write())

    async def screen(self, *texts: Text, reason: str = "") -> None:
        """Makes the session local-only for this reason, or if the settings call for that, given these texts too."""
        if self._lease.local_only or not (reason or texts or self._screen.stale):
            return

        async def write() -> None:
            async with self._turns:
                if await self._label(texts, reason):
                    await self._commit([], [])

        await asyncio.shield(write())

    async def idle(self) -> None:
        """Waits for writes whose callers were cancelled."""
        async with self._turns:
            pass

    async def show(self, event: Event) -> None:
        """Publishes live output. It carries the last stored event's number, by which readers order it."""
        self._stamp(event, self._seq)
        await self._publish(event)

    async def _label(self, texts: Iterable[Text], reason: str = "") -> bool:
        """Says whether the log has yet to tell of the label. Rows get it first, so none holds private text without."""
        lease = self._lease

        async def label_rows() -> list[str]:
            async with self._pool.acquire() as connection, connection.transaction():
                return await sessions.make_local_only(connection, lease.session_id, reason)

        if not lease.local_only and (reason := reason or await self._screen.reason(texts)):
            runs = await _insisting(label_rows)
            lease.local_only, lease.local_only_reason = True, reason
            for run_id in runs[-_ANNOUNCED_RUNS:]:
                await announce_change(self.bus, lease.owner, run_id, local_only=True)
            await through_outages(lambda: facts.announce(self._pool, self.bus))
        return lease.local_only and not self._view.local_only

    async def _commit(
        self,
        events: Sequence[Event],
        taken: list[int],
        output: tuple[str, bytes] | None = None,
        fact: RunFact | None = None,
        effect: Effect | None = None,
    ) -> None:
        lease = self._lease
        if await self._label(_texts(events, output), upward.label_from(events)):
            label = Event(made_local_only=MadeLocalOnly(reason=lease.local_only_reason))
            ends = events and events[-1].HasField("run_finished")
            events = [*events[:-1], label, events[-1]] if ends else [*events, label]
        for seq, event in enumerate(events, self._seq + 1):
            self._stamp(event, seq)
        stored = [event.SerializeToString() for event in events]
        beside = *(output or (None, None)), None if fact is None else fact.SerializeToString()
        arguments = lease.run_id, lease.fence, self._seq, stored, taken, *_summary(events), *beside
        effects = [*filter(None, [effect]), *upward.effects_of(events, lease, self._view)]
        posted: list[Posted] = []

        async def with_effects() -> list[Any]:
            posted.clear()
            async with self._pool.acquire() as connection, connection.transaction():
                if rows := await connection.fetch(_APPEND, *arguments):
                    for each in effects:
                        posted.extend(filter(None, await each(connection)))
                return rows

        rows = await (_insisting(with_effects) if effects else self._query(_APPEND, *arguments))
        if not rows:
            await (self._check_refusal(events[-1].seq, stored[-1]) if events else self._check_refusal(0, b""))
        if not rows or rows[0]["mail"]:
            self.mail.set()
        for event in events:
            self._view.apply(event)
        self._seq += len(events)
        for event, data in zip(events, stored, strict=True):
            await self._publish(event if len(data) < self.bus.max_payload else Event(seq=event.seq))
        kinds = {event.WhichOneof("body") for event in events}
        if not kinds.isdisjoint(_CHANGES):
            await self._announce()
        elif "message" in kinds and not self._telling_of_cost:
            self._telling_of_cost = asyncio.create_task(self._tell_of_cost())
        for delivery in posted:
            await delivery.announce(self.bus)
        if fact is not None:
            run = RunRef(run_id=lease.run_id)
            await self.bus.publish(RUN_FACT, run, owner=lease.owner, run_id=lease.run_id, local_only=lease.local_only)

    async def _announce(self) -> None:
        if self._telling_of_cost:
            self._telling_of_cost.cancel()
            self._telling_of_cost = None
        await announce_change(self.bus, self._lease.owner, self._lease.run_id, self._lease.local_only)

    async def _tell_of_cost(self) -> None:
        await asyncio.sleep(_COST_SECONDS)
        self._telling_of_cost = None
        await self._announce()

    async def _check_refusal(self, seq: int, data: bytes) -> None:
        """Returns only where an earlier attempt, whose reply was lost, did commit."""
        rows = await self._query(
            """
            SELECT fence = $2 AND status = 'running' AND last_seq = $3 AS held,
                   EXISTS (SELECT FROM run_events WHERE run_id = $1 AND seq = $4 AND event = $5) AS committed
            FROM runs WHERE id = $1
            """,
            self._lease.run_id,
            self._lease.fence,
            self._seq,
            seq,
            data,
        )
        if not (rows and rows[0]["committed"]):
            raise NewMail if rows and rows[0]["held"] else LeaseLost

    async def _query(self, sql: str, *arguments: Any) -> list[Any]:
        return await _insisting(lambda: self._pool.fetch(sql, *arguments))

    def _stamp(self, event: Event, seq: int) -> None:
        event.run_id = self._lease.run_id
        event.session_id = self._lease.session_id
        event.seq = seq
        event.time.FromNanoseconds(time.time_ns() // 1000 * 1000)

    async def _publish(self, event: Event) -> None:
        lease = self._lease
        await self.bus.publish(RUN_EVENT, event, owner=lease.owner, run_id=lease.run_id, local_only=lease.local_only)


async def _insisting(attempt: Callable[[], Awaitable[T]]) -> T:
    """Others may lock runs in another order, and Postgres may end even a write that only queues behind them."""
    while True:
        with suppress(DeadlockDetectedError):
            return await through_outages(attempt)


def _texts(events: Sequence[Event], output: tuple[str, bytes] | None) -> Iterator[Text]:
    for event in events:
        yield from texts_in(event)
    if output:
        yield "A tool's result", output[1].decode()


def _summary(events: Sequence[Event]) -> tuple[Any, ...]:
    """What these events add to the run's row: $6 to $16 of the statement."""
    totals = Totals()
    model = question = status = None
    error = ""
    approvals = []
    for event in events:
        totals.add(event)
        match event.WhichOneof("body"):
            case "route_chosen":
                model = as_text(event.route_chosen.model)
            case "approval_requested":
                approvals.append(event.approval_requested.approval_id)
            case "question_asked" | "run_paused":
                question = event.question_asked.call_id
            case "run_finished":
                status = enum_name(RunStatus, event.run_finished.status)
                error = as_text(event.run_finished.error)
    return (
        model,
        totals.input_tokens,
        totals.output_tokens,
        totals.cost_usd,
        totals.estimated,
        totals.unpriced,
        list(totals.changed_files),
        approvals,
        question,
        status,
        error,
    )
