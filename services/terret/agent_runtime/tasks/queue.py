"""Keeps the queue moving. Every worker runs this, and any can take over from another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from asyncpg import DeadlockDetectedError, Record

from terret.agent_runtime.store.leases import LEASE, LeaseLost, lease_end
from terret.agent_runtime.tasks import landing, moves, starting
from terret.agent_runtime.tasks.assigning import assign
from terret.agent_runtime.tasks.job import Job
from terret.agent_runtime.tasks.store import OF_TASK, changing
from terret.agent_runtime.tasks.stuck import tell_of_stuck
from terret.agent_runtime.tasks.watching import watch
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import as_terret_error
from terret.foundation.subjects import CHANGED, RUN_FACT, TASKS_CHANGED
from terret.foundation.telemetry import log

_SWEEP_SECONDS = 1
# With no task to do, in case word of a new one was lost.
_IDLE_SECONDS = 30
# Wake-ups that come together are served by one look.
_GATHER_SECONDS = 0.03
_BEAT_SECONDS = 0.5
_MAX_JOBS = 16
_WORK = {"start": starting.start, "check": landing.land, "merge": landing.land, "close": landing.close}

# A workspace's tasks are checked and merged one at a time, so that each check sees all that was merged before it.
_CLAIM = f"""
WITH waiting AS (
    SELECT id, CASE WHEN due IN ('check', 'merge') THEN workspace_id ELSE id END AS line,
           coalesce(lease_until > now(), false) OR id = ANY ($3) AS held, due
    FROM tasks WHERE due <> '' AND (approval_id IS NULL OR decision IS NOT NULL)
      AND NOT (due = 'close' AND EXISTS (SELECT FROM runs WHERE {OF_TASK} AND runs.finished_at IS NULL))
), first AS (
    SELECT DISTINCT ON (line) id, held FROM waiting ORDER BY line, held DESC, due = 'merge' DESC, id
)
UPDATE tasks SET fence = fence + 1, lease_until = now() + $2
WHERE id IN (
    SELECT id FROM tasks JOIN first USING (id) WHERE NOT held AND due <> '' AND coalesce(lease_until <= now(), true)
    LIMIT $1 FOR NO KEY UPDATE OF tasks SKIP LOCKED
)
RETURNING *
"""


class Queue:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers) -> None:
        self._pool = pool
        self._bus = bus
        self._peers = peers
        self._wake = asyncio.Event()
        self._busy = self._stuck = True
        self._told: set[int] = set()
        self._jobs: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        async def on_change(_message: object) -> None:
            self._wake.set()

        async def on_fact(_message: object) -> None:
            if self._busy:
                self._wake.set()

        async def on_request(_message: object) -> None:
            # It may have resolved a conflict.
            if self._stuck and not self._busy:
                self._wake.set()

        bus = self._bus
        async with bus.listen(TASKS_CHANGED, on_change), bus.listen(RUN_FACT, on_fact), bus.listen(CHANGED, on_request):
            turning = asyncio.create_task(self._turn())
            try:
                yield
            finally:
                for task in (tasks := [turning, *self._jobs.values()]):
                    task.cancel()
                await asyncio.wait(tasks, timeout=2)

    async def _turn(self) -> NoReturn:
        while True:
            self._wake.clear()
            try:
                await self._look()
            except (*OUTAGES, DeadlockDetectedError):
                self._busy = True
            except Exception:
                log.exception("cannot move the task queue")
            await doze(self._wake, _SWEEP_SECONDS if self._busy else _IDLE_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _look(self) -> None:
        pool, limits = self._pool, live_settings.current().tasks
        ((self._busy, self._stuck),) = await pool.fetch(
            """
            SELECT EXISTS (SELECT FROM tasks WHERE finished_at IS NULL AND status NOT IN ('blocked', 'stuck'))
                OR EXISTS (SELECT FROM tasks WHERE due <> ''),
                EXISTS (SELECT FROM tasks WHERE finished_at IS NULL AND status = 'stuck')
            """
        )
        if self._stuck:
            self._told = await tell_of_stuck(pool, self._peers, self._told)
        if not self._busy:
            return
        await watch(pool, self._bus, limits)
        until = lease_end()
        async with changing(pool, self._bus) as change:
            await assign(change, limits)
            claimed = await change.connection.fetch(_CLAIM, _MAX_JOBS - len(self._jobs), LEASE, list(self._jobs))
        for task in claimed:
            self._jobs[task["id"]] = asyncio.create_task(self._hold(task, Deadline(until)))

    async def _hold(self, task: Record, deadline: Deadline) -> None:
        log.info("task taken up", task_id=task["id"], due=task["due"])
        working = asyncio.create_task(self._do(Job(self._pool, self._bus, self._peers, task, deadline)))
        mine = "WHERE id = $1 AND fence = $2"
        try:
            while not (await asyncio.wait([working], timeout=_BEAT_SECONDS))[0]:
                with suppress(*OUTAGES):
                    until = lease_end()
                    query = f"UPDATE tasks SET lease_until = now() + $3 {mine} RETURNING status"
                    status = await self._pool.fetchval(query, task["id"], task["fence"], LEASE)
                    if status is None or (status == "cancelled" and task["due"] != "close"):
                        break
                    deadline.extend(until)
        finally:
            working.cancel()
            await asyncio.wait([working])
            with suppress(*OUTAGES):
                await self._pool.execute(f"UPDATE tasks SET lease_until = NULL {mine}", task["id"], task["fence"])
            del self._jobs[task["id"]]
            self._wake.set()

    async def _do(self, job: Job) -> None:
        """What is cut off stays due, and is taken up again."""
        with suppress(LeaseLost, *OUTAGES):
            try:
                await _WORK[job.task["due"]](job)
            except (Lapsed, DeadlockDetectedError, *OUTAGES):
                await asyncio.sleep(_SWEEP_SECONDS)
            except LeaseLost:
                raise
            except Exception as error:
                if isinstance(error, TerretError) and error.kind.retryable:
                    return await asyncio.sleep(_SWEEP_SECONDS)
                reason = as_terret_error(error).message
                async with job.changing() as (change, task):
                    if task["due"] == "close":
                        await change.update(task, due="")
                    else:
                        await moves.finish(change, task, "failed", reason)
