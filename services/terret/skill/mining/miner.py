"""Grows candidates from finished runs: follows their facts, mines them, and has what it finds drafted and tried."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from asyncpg import DeadlockDetectedError

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, as_text
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import Handlers, as_terret_error
from terret.foundation.run_facts import follow_run_facts
from terret.foundation.telemetry import log
from terret.skill.library.library import Library
from terret.skill.mining import facts, spending, store
from terret.skill.mining.developing import Developer, Superseded
from terret.skill.mining.handlers import Candidates
from terret.skill.mining.passes import run_pass
from terret.skill.promotion.promoter import Promoter
from terret.skill.retrieval.finder import Finder
from terret.skill.trials.trials import Trials

# How often to look for work whose wake-up was lost, or that another replica left.
_SWEEP_SECONDS = 15
_LEASE = timedelta(seconds=8)
_MAX_OWNERS_AT_ONCE = 4
# After a pass, the owner's next waits this many times as long as it took, so that mining keeps to a share of a core.
_REST = 10

# When each candidate is next to be worked on. $1 is the quiet time, and $2 says whether anything happens unasked.
_DUE = """
    SELECT id, owner, pressing,
           greatest(due_at, working_until, CASE WHEN NOT pressing THEN last_run_at + $1 END) AS due_at
    FROM candidates JOIN mining_owners USING (owner),
         LATERAL (SELECT asked_at IS NOT NULL OR stage = 'drafted' AND trial_id <> '' AS pressing) p
    WHERE due_at IS NOT NULL AND NOT paused AND (pressing OR $2 AND changes = mined_changes)
"""


class Miner:
    def __init__(
        self, pool: Pool, bus: Bus, peers: Peers, library: Library, finder: Finder, trials: Trials, promoter: Promoter
    ) -> None:
        self.pool, self.bus, self.peers = pool, bus, peers
        self.library, self.finder, self.trials, self.promoter = library, finder, trials, promoter
        self._to_mine, self._to_develop = asyncio.Event(), asyncio.Event()
        self._working: set[asyncio.Task[None]] = set()

    def table(self) -> Handlers:
        return Candidates(self.pool, self._wake_later_stages).table()

    async def keep_up(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self._to_mine, self._mine_next))
            tasks.create_task(_repeat(self._to_develop, lambda: self._develop_next(tasks)))
            take = partial(facts.take, self.pool, self.peers, self._runs_changed)
            await follow_run_facts(self.pool, self.bus, self.peers, "skill-mining", "mining_cursor", take)

    def _runs_changed(self) -> None:
        self._to_mine.set()
        self.promoter.wake()

    def _wake_later_stages(self) -> None:
        self._to_develop.set()
        self.promoter.wake()

    async def _mine_next(self) -> float | None:
        row = await self.pool.fetchrow(
            """SELECT owner, changes, mining_until - now() AS wait FROM mining_owners
               WHERE changes <> mined_changes ORDER BY mining_until LIMIT 1"""
        )
        if not row or row["wait"] > timedelta():
            return row["wait"].total_seconds() if row else None
        # Two passes at once would add each candidate twice, so one that outlasts its lease is dropped.
        if until := await self.pool.fetchval(
            """UPDATE mining_owners SET mining_until = now() + 4 * $2::interval
               WHERE owner = $1 AND mining_until <= now() RETURNING mining_until""",
            *(row["owner"], _LEASE),
        ):
            began = time.monotonic()
            if await run_pass(self.pool, row["owner"], until):
                await self.pool.execute(
                    """UPDATE mining_owners SET mined_changes = $2, mining_until = now() + $3
                       WHERE owner = $1 AND mining_until = $4""",
                    *(row["owner"], row["changes"], timedelta(seconds=(time.monotonic() - began) * _REST), until),
                )
                await self.bus.tell_of_change(row["owner"])
                self._wake_later_stages()
        return 0

    async def _develop_next(self, tasks: asyncio.TaskGroup) -> float | None:
        if len(self._working) >= _MAX_OWNERS_AT_ONCE:
            return None
        quiet = timedelta(seconds=min(live_settings.current().skills.quiet_seconds, 1e9))
        # What is nearest its end goes first, so that the day's budget finishes something.
        row = await self.pool.fetchrow(
            f"""SELECT id, due.owner, due.due_at - now() AS wait FROM ({_DUE}) due JOIN candidates USING (id)
                ORDER BY greatest(due.due_at, now()), trial_id = '', NOT pressing, stage = 'found', id LIMIT 1""",
            *(quiet, spending.is_automatic()),
        )
        if not row or row["wait"] > timedelta():
            return row["wait"].total_seconds() if row else None
        worker = new_id("wrk")
        if await self.pool.fetchval(
            """UPDATE mining_owners SET worker = $2, working_until = now() + $3
               WHERE owner = $1 AND working_until <= now() AND NOT paused RETURNING true""",
            *(row["owner"], worker, _LEASE),
        ):
            task = tasks.create_task(self._work(row["owner"], row["id"], worker))
            self._working.add(task)
            task.add_done_callback(self._working.discard)
            task.add_done_callback(lambda _: self._wake_later_stages())
        return 0

    async def _work(self, owner: str, candidate_id: str, worker: str) -> None:
        """After a failure the lease is left to lapse, which spaces the attempts."""
        work = asyncio.create_task(self._advance(candidate_id, worker))
        try:
            while not (await asyncio.wait([work], timeout=_LEASE.total_seconds() / 4))[0]:
                with suppress(*OUTAGES, OSError):
                    if not await self._hold(owner, worker, _LEASE):
                        return
            with suppress(Superseded):
                work.result()
            await self._hold(owner, worker, timedelta())
        except Exception as error:
            if _passes(error):
                _report(error)
            else:
                with suppress(*OUTAGES, OSError):
                    await self.pool.execute(
                        """UPDATE candidates SET asked_at = NULL, due_at = now() + interval '1 hour', note = $2
                           WHERE id = $1""",
                        *(candidate_id, as_text(as_terret_error(error).message)),
                    )
        finally:
            work.cancel()
            await self.bus.tell_of_change(owner)

    async def _advance(self, candidate_id: str, worker: str) -> None:
        # Another replica may have dealt with it just before the lease was taken.
        for candidate in await store.select(self.pool, "id = $1 AND due_at <= now()", candidate_id):
            await Developer(self.pool, self.peers, self.library, self.finder, self.trials, worker, candidate).advance()

    async def _hold(self, owner: str, worker: str, span: timedelta) -> bool:
        return bool(
            await self.pool.fetchval(
                "UPDATE mining_owners SET working_until = now() + $3 WHERE owner = $1 AND worker = $2 RETURNING true",
                *(owner, worker, span),
            )
        )


async def _repeat(wake: asyncio.Event, step: Callable[[], Awaitable[float | None]]) -> None:
    """`step` gives the seconds until it has more to do, if it knows of any."""
    while True:
        wake.clear()
        wait = None
        try:
            wait = await step()
        except Exception as error:
            _report(error)
        await doze(wake, _SWEEP_SECONDS if wait is None else min(wait, _SWEEP_SECONDS))


def _passes(error: Exception) -> bool:
    if isinstance(error, TerretError):
        return error.kind.retryable
    return isinstance(error, (DeadlockDetectedError, *OUTAGES, OSError))


def _report(error: Exception) -> None:
    """A fault in mining must not take the library down with it."""
    if _passes(error):
        log.warning("mining interrupted", error=str(error))
    else:
        log.error("mining failed", exc_info=error)
