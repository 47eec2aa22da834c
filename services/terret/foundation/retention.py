"""Removes what is older than a setting under [retention] allows."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta

from terret.foundation.db import Pool
from terret.foundation.schedule import every
from terret.foundation.telemetry import log

_EVERY_SECONDS = 3600
# Between batches, so that a first sweep through years of rows leaves the database to those at work.
_PAUSE_SECONDS = 0.05

# Removes what is from before that moment, one bounded batch at a time, and yields each batch's size.
Sweep = Callable[[datetime], AsyncIterator[int]]


async def keep_for(pool: Pool, what: str, days: int | None, sweep: Sweep) -> None:
    """One replica sweeps, once an hour. Without `days` it returns at once."""
    if not days:
        return

    async def work() -> None:
        removed = 0
        async for batch in sweep(await pool.fetchval("SELECT now() - $1::interval", timedelta(days=days))):
            removed += batch
            await asyncio.sleep(_PAUSE_SECONDS)
        if removed:
            log.info("retention applied", what=what, days=days, removed=removed)

    await every(pool, f"retention of {what}", _EVERY_SECONDS, work)
