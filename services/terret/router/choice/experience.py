"""How fast each model has been for an owner, and how much history that owner has."""

import asyncio
import time
from dataclasses import dataclass

import asyncpg

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.telemetry import log

_FRESH_SECONDS = 60
_OWNERS_KEPT = 1000

# The wait is for the first token and 200 more, so that a model is not called slow for having had long answers to give.
_RECENT = """
    SELECT model,
        percentile_cont(0.5) WITHIN GROUP (
            ORDER BY first_token_ms + (latency_ms - first_token_ms) * 200.0 / greatest(output_tokens, 200)
        ) / 1000 AS seconds,
        count(*) AS calls,
        count(*) FILTER (WHERE started_at < now() - interval '1 hour') AS settled
    FROM (
        SELECT * FROM calls
        WHERE owner = $1 AND outcome = 'ok' AND first_token_ms IS NOT NULL AND started_at > now() - interval '14 days'
            AND NOT starts_with(run_id, 'prb_')
        ORDER BY started_at DESC LIMIT 5000
    ) AS recent
    GROUP BY model
"""
# One slow call may only have been the model loading.
_LEAST_CALLS = 3


@dataclass(frozen=True)
class Experience:
    seconds: dict[str, float]
    # Answered calls that are over an hour old.
    history: int
    read_at: float


class Experiences:
    """Only an owner's first choice waits for Postgres. Later ones ask for a refresh, so an idle router does nothing."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: dict[str, Experience] = {}
        self._stale: set[str] = set()
        self._wanted = asyncio.Event()

    async def of(self, owner: str) -> Experience:
        known = self._known.get(owner) or await self._read(owner)
        if known.read_at < time.monotonic() - _FRESH_SECONDS:
            self._stale.add(owner)
            self._wanted.set()
        return known

    async def keep_fresh(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            for owner in list(self._stale):
                try:
                    await self._read(owner)
                except (*OUTAGES, OSError, asyncpg.PostgresError) as error:
                    log.warning("latencies not refreshed", error=repr(error))
                self._stale.discard(owner)

    async def _read(self, owner: str) -> Experience:
        rows = await self._pool.fetch(_RECENT, owner)
        seconds = {row["model"]: row["seconds"] for row in rows if row["calls"] >= _LEAST_CALLS}
        self._known.pop(owner, None)
        self._known[owner] = Experience(seconds, sum(row["settled"] for row in rows), time.monotonic())
        if len(self._known) > _OWNERS_KEPT:
            del self._known[next(iter(self._known))]
        return self._known[owner]
