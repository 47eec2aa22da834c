"""Periodic work that one replica of a service does for all of them.

Its turns are kept in Postgres, so a restart does not reset the clock.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NoReturn

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.ids import new_id
from terret.foundation.telemetry import log

LEASE = timedelta(seconds=30)
# A timer stands still while the machine sleeps.
_LONGEST_WAIT_SECONDS = 300
_RETRY_SECONDS = 5

Work = Callable[[], Awaitable[object]]


async def every(pool: Pool, name: str, seconds: float, work: Work, *, first_seconds: float = 0) -> NoReturn:
    """Has one replica do `work`, and one do it again `seconds` after it ended. A restart does not reset the clock.

    Work that was cut off is done again, so it must be safe to repeat. A failure is logged, and waits for the next turn.
    """
    await asyncio.sleep(first_seconds)
    while True:
        try:
            wait = await when_due(pool, name, seconds, work)
        except OUTAGES:
            wait = _RETRY_SECONDS
        await asyncio.sleep(min(wait, _LONGEST_WAIT_SECONDS))


async def when_due(pool: Pool, name: str, seconds: float, work: Work) -> float:
    """Does `work` if it is due and no replica is at it. Gives the seconds until it is worth asking again."""
    holder, period = new_id("wrk"), timedelta(seconds=seconds)
    if not await pool.fetchval(
        """INSERT INTO schedule AS s (name, holder, held_until) VALUES ($1, $2, now() + $3)
           ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = now() + $3
           WHERE s.held_until <= now() AND s.ended_at <= now() - $4::interval RETURNING true""",
        *(name, holder, LEASE, period),
    ):
        query = "SELECT greatest(held_until, ended_at + $2) - now() FROM schedule WHERE name = $1"
        left: timedelta = await pool.fetchval(query, name, period)
        return min(left, period).total_seconds()

    mine = "WHERE name = $1 AND holder = $2 RETURNING true"
    renew = partial(pool.fetchval, f"UPDATE schedule SET held_until = now() + $3 {mine}", name, holder, LEASE)
    if not (task := await while_held(work(), renew, LEASE.total_seconds() / 4)):
        return seconds
    if error := task.exception():
        log.error("scheduled work failed", work=name, exc_info=error)
    await pool.execute(f"UPDATE schedule SET held_until = now(), ended_at = now() {mine}", name, holder)
    return seconds


async def while_held(work: Awaitable[object], renew: Work, seconds: float) -> asyncio.Future[object] | None:
    """Does `work` under a lease, which `renew` extends every `seconds`. Gives its task once that has ended.

    Where `renew` gives nothing true, the lease is lost: the work is stopped, and this gives None.
    """
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=seconds))[0]:
            with suppress(*OUTAGES):
                if not await renew():
                    return None
    finally:
        task.cancel()
        await asyncio.wait([task])
    return task
