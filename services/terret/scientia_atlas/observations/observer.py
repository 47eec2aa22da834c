"""Follows the facts about calls and runs, and looks after what has been stored of them."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, through_outages
from terret.foundation.following import follow
from terret.foundation.ids import first_id_at
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.foundation.run_facts import Page, follow_run_facts
from terret.foundation.schedule import every
from terret.foundation.subjects import CALL_FACT
from terret.scientia_atlas.observations.recording import fill, record
from terret.scientia_atlas.observations.withdrawal import withdraw
from terret.scientia_atlas.traits.store import Evidence
from terret.v1 import facts_pb2
from terret.v1.call_facts_pb2 import AtlasObservation, CallFact, ListCallFactsRequest, ListCallFactsResponse
from terret.v1.facts_pb2 import RunFact

_CONSUMER = "atlas-observations"
# How often to look for facts whose wake-up was lost.
_SWEEP_SECONDS = 15
_CLOSE_SECONDS = 300
_PROBE_WINDOWS_KEPT = timedelta(days=400)
# Longer than the router keeps a fact that is unread.
_WITHDRAWALS_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Observer:
    evidence: Evidence
    bus: Bus
    peers: Peers

    async def keep_up(self) -> None:
        pool, bus = self.evidence.pool, self.bus
        await asyncio.gather(
            through_outages(self.evidence.follow_contract),
            follow(
                "facts about calls", lambda wake: bus.consume(CALL_FACT, _CONSUMER, wake), self.catch_up, _SWEEP_SECONDS
            ),
            follow_run_facts(pool, bus, self.peers, _CONSUMER, "observed_run_cursor", self._take_runs),
            every(pool, "closing windows", _CLOSE_SECONDS, self.close_due, first_seconds=30),
            every(pool, "retention of observations", 3600, self.forget_old, first_seconds=60),
        )

    async def catch_up(self) -> None:
        while True:
            position = await self.evidence.pool.fetchval("SELECT position FROM call_cursor")
            listed = await self.peers.call(ListCallFactsRequest(after_position=position), ListCallFactsResponse, NO_ONE)
            if not listed.facts:
                return
            async with self.evidence.editing() as edit:
                claim = "UPDATE call_cursor SET position = $2 WHERE position = $1 RETURNING true"
                if await edit.connection.fetchval(claim, position, listed.facts[-1].position):
                    await record(edit, listed.facts)
            if not listed.more:
                return

    async def _take_runs(self, page: Page) -> None:
        deleted = _ids(fact for fact in page.facts if fact.kind == facts_pb2.RUN_FACT_KIND_DELETED)
        labelled = _ids(fact for fact in page.facts if fact.local_only) - deleted
        if deleted or labelled:
            # First and by itself, so that it does not wait for a router that is down. To repeat it changes nothing.
            async with self.evidence.editing() as edit:
                await withdraw(edit, deleted, deleted=True)
                await withdraw(edit, labelled, deleted=False)
        checked = [
            fact for fact in page.facts if fact.kind == facts_pb2.RUN_FACT_KIND_FINISHED and fact.grounding.checks
        ]
        if not checked:
            async with self.evidence.pool.acquire() as connection:
                await page.claim(connection)
            return
        await self.catch_up()
        async with self.evidence.editing() as edit:
            if await page.claim(edit.connection):
                await record(edit, await _grounding_results(edit.connection, checked))

    async def close_due(self) -> None:
        due = "SELECT profile_id FROM windows WHERE closes_at <= to_timestamp($1) LIMIT 100"
        now = time.time()
        while rows := await self.evidence.pool.fetch(due, now):
            async with self.evidence.editing() as edit:
                await fill(edit, {row[0]: () for row in rows}, now)

    async def forget_old(self) -> None:
        settings, pool = live_settings.current(), self.evidence.pool
        kept = timedelta(days=min(filter(None, (settings.atlas.observations_days, settings.retention.calls_days))))
        old = "SELECT id FROM observations WHERE at < now() - $1::interval LIMIT 2000"
        while await pool.fetch(f"DELETE FROM observations WHERE id IN ({old}) RETURNING true", kept):
            pass
        while True:
            async with self.evidence.editing() as edit:
                rows = await edit.connection.fetch(
                    """DELETE FROM windows WHERE (profile_id, id) IN (
                           SELECT profile_id, id FROM windows
                           WHERE (probed IS NULL AND ended < now() - $1::interval) OR ended < now() - $2::interval
                           ORDER BY ended LIMIT 500)
                       RETURNING profile_id""",
                    *(kept, _PROBE_WINDOWS_KEPT),
                )
                edit.touched.update(row[0] for row in rows)
            if not rows:
                break
        await pool.execute("DELETE FROM withdrawn_sessions WHERE at < now() - $1::interval", _WITHDRAWALS_KEPT)
        await pool.execute("DELETE FROM callers WHERE at < now() - $1::interval", _WITHDRAWALS_KEPT)
        await pool.execute("UPDATE profiles SET leanings = '{}' WHERE whole IS NULL AND leanings <> '{}'")


def _ids(facts: Iterable[RunFact]) -> set[str]:
    return {each for fact in facts for each in (fact.session_id, fact.run_id)}


async def _grounding_results(connection: Connection, runs: Sequence[RunFact]) -> list[CallFact]:
    """A run's fact does not say at which endpoint its model was, so a run without an observed call gives none."""
    results = []
    for run in runs:
        query = """SELECT body FROM observations WHERE run_id = $1 AND run_id <> '' AND model = $2
                   ORDER BY id DESC LIMIT 1"""
        if body := await connection.fetchval(query, run.run_id, run.model):
            call = AtlasObservation.FromString(body)
            seen = AtlasObservation(
                observation_id=first_id_at("obs", run.time.ToDatetime(UTC)) + run.run_id[-8:],
                time=run.time,
                subject=call.subject,
                category=run.category,
                run_id=run.run_id,
                session_id=run.session_id,
                local_only=run.local_only,
                outcome="grounding",
                grounded=not run.grounding.failures,
                request_digest=call.request_digest,
                reply_digest=call.reply_digest,
                key_fingerprint=call.key_fingerprint,
                version=call.version,
            )
            results.append(CallFact(owner=run.owner, observation=seen))
    return results
