"""Refreshes readers' pages when a run that they can read starts, waits or ends."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from terret.foundation import shares
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.subjects import RUN_CHANGED
from terret.v1.runs_pb2 import RunRef

# Changes that come faster than this are looked up together.
_BATCH_SECONDS = 0.5
_READERS = """
SELECT runs.id, status, array_agg(grantee) AS grantees
FROM runs JOIN shares ON subject_id IN (runs.id, runs.session_id) WHERE runs.id = ANY ($1) GROUP BY runs.id
"""
_KEPT_RUNS = 1000


async def tell_readers(pool: Pool, bus: Bus) -> NoReturn:
    """A step is no news here: a page that shows the run follows its events."""
    changed: set[str] = set()
    news = asyncio.Event()
    told: dict[str, str] = {}

    async def hear(run: RunRef) -> None:
        changed.add(run.run_id)
        news.set()

    async with bus.listen(RUN_CHANGED, hear):
        while True:
            await news.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            news.clear()
            run_ids = [*changed]
            changed.clear()
            with suppress(*OUTAGES, OSError):
                rows = [row for row in await pool.fetch(_READERS, run_ids) if told.get(row["id"]) != row["status"]]
                if len(told) > _KEPT_RUNS:
                    told.clear()
                told |= {row["id"]: row["status"] for row in rows}
                await shares.tell(bus, {grantee for row in rows for grantee in row["grantees"]})
