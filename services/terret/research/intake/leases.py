"""Shares the rows of a table that need work among the replicas. Such a table has `owner`, `holder` and `held_until`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

from asyncpg import Record

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.following import doze
from terret.foundation.ids import new_id
from terret.foundation.schedule import while_held
from terret.foundation.standing import MAY_WORK
from terret.foundation.telemetry import log

LEASE = timedelta(seconds=10)
# How long a request waits for its work. The gateway gives up on a service after 15 seconds.
WAIT_SECONDS = 8
# Another replica may have died with work in hand.
_SWEEP_SECONDS = 60


class Leases:
    """`claim` takes a holder and a lease, and gives rows. `next_due` gives the moment at which it may give more."""

    def __init__(self, pool: Pool, table: str, claim: str, next_due: str) -> None:
        self._pool, self._table, self._claim, self._next_due = pool, table, claim, next_due
        self.wake = asyncio.Event()

    async def keep_up(self, work: Callable[[list[Record]], Awaitable[None]], at_once: int) -> NoReturn:
        """Work that is cut off is done again, so it must be safe to repeat."""
        room = asyncio.Semaphore(at_once)
        async with asyncio.TaskGroup() as tasks:
            while True:
                await room.acquire()
                self.wake.clear()
                holder, rows, seconds = new_id("wrk"), [], 1.0
                with suppress(*OUTAGES):
                    if not (rows := await self._pool.fetch(self._claim, holder, LEASE)):
                        left = await self._pool.fetchval(f"SELECT ({self._next_due}) - now()")
                        seconds = _SWEEP_SECONDS if left is None else left.total_seconds()
                if rows:
                    tasks.create_task(self._hold(holder, work(rows))).add_done_callback(lambda _: room.release())
                else:
                    room.release()
                    await doze(self.wake, min(max(seconds, 0.5), _SWEEP_SECONDS))

    async def _hold(self, holder: str, work: Awaitable[None]) -> None:
        """Stops the work once its rows are deleted or taken over, or their owner is disabled."""
        renew = f"UPDATE {self._table} SET held_until = now() + $2 WHERE holder = $1 AND {MAY_WORK} RETURNING true"
        task = await while_held(work, lambda: self._pool.fetchval(renew, holder, LEASE), LEASE.total_seconds() / 4)
        if not task:
            return
        if error := task.exception():
            # The lease is left to lapse, which spaces the attempts.
            log.error("intake failed", table=self._table, exc_info=error)
        else:
            with suppress(*OUTAGES):
                release = f"UPDATE {self._table} SET holder = NULL, held_until = now() WHERE holder = $1"
                await self._pool.execute(release, holder)
        self.wake.set()
