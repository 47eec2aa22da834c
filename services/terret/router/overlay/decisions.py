"""The choices that measured traits bore on, and the report that compares them.

A run's verdict is as on the scoreboard, so one that ends in a refusal succeeds unless it is rated bad. Another call
succeeds when the chosen model answers in the form that was asked for, and does not refuse. Only the model that had the
work can be judged: trials and shadowed choices show how the avoided one does.
"""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from terret.foundation import live_settings
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.intervals import wilson
from terret.foundation.retention import keep_for
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.telemetry import log
from terret.router.catalog import Catalog
from terret.router.ledger import UNWRITABLE
from terret.router.overlay.bearing import Overlay
from terret.v1 import overlay_pb2 as pb
from terret.v1.atlas_parts_pb2 import Support
from terret.v1.choice_pb2 import Choice
from terret.v1.options_pb2 import ROLE_ADMIN

_DEFAULT_DAYS, _KEPT_DAYS = 30, 90
_MOST_LISTED = 200
_BATCH_SECONDS = 1
_MAX_WAITING = 10_000

# A run in which another model had to take over counts against the one that was chosen.
_COMPARED = """
    WITH judged AS (
        SELECT d.*, coalesce(d.succeeded, CASE WHEN o.model <> d.chosen THEN false ELSE o.succeeded END) AS verdict,
            coalesce(d.cost_usd, o.cost_usd) AS spent
        FROM overlay_decisions d LEFT JOIN outcomes o ON o.run_id = d.id AND o.owner = d.owner
        WHERE d.at > now() - make_interval(days => $2) AND (d.owner = $1 OR $3)
    )
    SELECT course, without_traits, with_traits, chosen, count(*) AS decisions, count(verdict) AS judged,
        count(*) FILTER (WHERE verdict) AS successes, coalesce(sum(spent), 0) AS cost_usd
    FROM judged GROUP BY GROUPING SETS ((course), (course, without_traits, with_traits, chosen))
    ORDER BY chosen IS NOT NULL, decisions DESC, 1, 2, 3, 4
"""


class Decisions:
    """They are written behind the choice, which never waits for it."""

    def __init__(self, pool: Pool, catalog: Catalog, overlay: Overlay) -> None:
        self._pool, self._catalog, self._overlay = pool, catalog, overlay
        self._waiting: list[tuple[object, ...]] = []
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()

    def table(self) -> Handlers:
        return {pb.GetOverlayReportRequest: self.report}

    def record(
        self, choice: Choice, owner: str, run_id: str = "", succeeded: bool | None = None, cost_usd: float | None = None
    ) -> None:
        """A run is judged later, by its outcome."""
        if choice.without_traits and not choice.exploring and len(self._waiting) < _MAX_WAITING:
            models = choice.without_traits, choice.with_traits, choice.model
            made = run_id or new_id("decision"), owner, datetime.now(UTC)
            self._waiting.append((*made, _course(choice), *models, succeeded, cost_usd))
            self._wake.set()

    async def keep_up(self) -> None:
        """Runs for the life of the router."""
        days = min(live_settings.current().retention.calls_days or _KEPT_DAYS, _KEPT_DAYS)
        await asyncio.gather(self._keep_writing(), keep_for(self._pool, "overlay decisions", days, self._forget))

    async def flush(self) -> None:
        async with self._writing:
            if batch := self._waiting[:]:
                insert = (
                    "INSERT INTO overlay_decisions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING"
                )
                await self._pool.executemany(insert, batch)
                del self._waiting[: len(batch)]

    async def report(self, request: pb.GetOverlayReportRequest, caller: Caller) -> pb.OverlayReport:
        settings, days = live_settings.current(), request.days or _DEFAULT_DAYS
        if not 1 <= days <= _KEPT_DAYS:
            raise TerretError(Kind.INVALID, f"`days` must be from 1 to {_KEPT_DAYS}.")
        if request.everyone and caller.role < ROLE_ADMIN:
            raise TerretError(Kind.FORBIDDEN, "Only an admin may see everyone's decisions.")
        report = pb.OverlayReport(
            mode=enum_number(pb.OverlayMode, settings.atlas.overlay),
            acting_support=enum_number(Support, settings.atlas.overlay_support),
            days=min(days, settings.retention.calls_days or days),
        )
        effects = []
        for source in await self._catalog.all_sources():
            await source.recall()
            effects += [each for entry in source.entries for each in self._overlay.effects(entry, None, public=False)]
        report.effects.extend(sorted(effects, key=lambda effect: not effect.acting)[:_MOST_LISTED])
        report.more_effects = len(effects) - len(report.effects)

        await self.flush()
        for row in await self._pool.fetch(_COMPARED, caller.owner, report.days, request.everyone):
            tally = pb.OverlayTally(**{**row, "course": enum_number(pb.OverlayCourse, row["course"])})
            if tally.judged:
                tally.success_rate = tally.successes / tally.judged
                tally.low, tally.high = wilson(tally.successes, tally.judged)
            if not tally.chosen:
                report.totals.append(tally)
            elif len(report.comparisons) < _MOST_LISTED:
                report.comparisons.append(tally)
            else:
                report.more_comparisons += 1
        return report

    async def _keep_writing(self) -> None:
        while await self._wake.wait():
            await asyncio.sleep(_BATCH_SECONDS)
            self._wake.clear()
            try:
                await self.flush()
            except UNWRITABLE as error:
                log.warning("overlay decisions wait to be recorded", error=repr(error))
                self._wake.set()

    async def _forget(self, before: datetime) -> AsyncIterator[int]:
        old = "DELETE FROM overlay_decisions WHERE id IN (SELECT id FROM overlay_decisions WHERE at < $1 LIMIT 2000)"
        while removed := len(await self._pool.fetch(f"{old} RETURNING 1", before)):
            yield removed


def _course(choice: Choice) -> str:
    if choice.on_trial:
        return "trial"
    if choice.model != choice.without_traits:
        return "moved"
    return "agreed" if choice.model == choice.with_traits else "shadowed"
