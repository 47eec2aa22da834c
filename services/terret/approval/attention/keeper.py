"""Ends each delay: when its time is up, or sooner, when no agent is left that could add to the batch."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from asyncpg import Record

from terret.approval.attention import needs
from terret.approval.attention.needs import HELD, News
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.subjects import ATTENTION_CHANGED, CHANGED, RUN_CHANGED
from terret.foundation.telemetry import log
from terret.v1 import attention_pb2 as pb
from terret.v1.runs_pb2 import RunRef

# How often to look in case a wake-up was lost: for owners, and at one whose agents are held up.
_SWEEP_SECONDS = 30
_HELD_SWEEP_SECONDS = 4
# An agent that has just been answered, or a task that is about to start, is at work only a moment later.
_SETTLE_SECONDS = 0.5
# Wake-ups that come faster than this are taken together.
_PACE_SECONDS = 0.1
_SURVEY_SECONDS = 2
# What is held back, and what only the runtime knows the end of. A proposal needs no care until it is due.
_IN_CARE = """
closed_at IS NULL AND (approval_id IS NULL OR interruption_id IS NULL AND (holds_up OR due_at <= now()))
"""


@dataclass
class _Watch:
    owner: str
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    # Any run's change matters while something is held back, and otherwise only these runs' and tasks'.
    holding: bool = True
    subjects: set[str] = field(default_factory=set)
    idle_since: float | None = None

    async def hear_run(self, run: RunRef) -> None:
        if self.holding or run.run_id in self.subjects:
            self.wake.set()

    async def hear_other(self, _: object) -> None:
        self.wake.set()


class Keeper:
    """Every replica runs one. Only owners for whom something waits are watched, so others' runs cost nothing."""

    def __init__(self, pool: Pool, bus: Bus, peers: Peers, expiry_seconds: float) -> None:
        self._pool = pool
        self._bus = bus
        self._peers = peers
        self._expiry_seconds = expiry_seconds
        self._wake = asyncio.Event()
        self._watches: dict[str, _Watch] = {}

    async def keep_time(self) -> NoReturn:
        async def hear(_: object) -> None:
            self._wake.set()

        async with self._bus.listen(ATTENTION_CHANGED, hear), asyncio.TaskGroup() as tasks:
            while True:
                self._wake.clear()
                query = f"SELECT DISTINCT owner FROM needs WHERE {_IN_CARE}"
                for (owner,) in await through_outages(lambda: self._pool.fetch(query)):  # noqa: B023
                    if owner not in self._watches:
                        self._watches[owner] = _Watch(owner)
                        tasks.create_task(self._watch(self._watches[owner]))
                await doze(self._wake, _SWEEP_SECONDS)

    async def _watch(self, watch: _Watch) -> None:
        async with (
            self._bus.listen(RUN_CHANGED, watch.hear_run, owner=watch.owner),
            self._bus.listen(CHANGED, watch.hear_other, owner=watch.owner),
            self._bus.listen(ATTENTION_CHANGED, watch.hear_other, owner=watch.owner),
        ):
            while (seconds := await through_outages(lambda: self._look(watch))) is not None:
                await asyncio.sleep(_PACE_SECONDS)
                await doze(watch.wake, max(seconds - _PACE_SECONDS, 0))
        del self._watches[watch.owner]
        # Something may have come since its last look.
        self._wake.set()

    async def _look(self, watch: _Watch) -> float | None:
        """Gives the seconds until it should look again, or None where nothing is left."""
        watch.wake.clear()
        watch.holding = True
        rows = await self._pool.fetch(
            f"""
            SELECT id, subject_id, approval_id, for_approvers, holds_up, proceeds, {HELD} AS held,
                   extract(epoch FROM due_at - now())::float8 AS seconds, CASE WHEN proceeds THEN need END AS need
            FROM needs WHERE owner = $1 AND {_IN_CARE} ORDER BY due_at
            """,
            watch.owner,
        )
        if not rows:
            return None
        # The rows were read first, so each was stored in the runtime before it is asked about.
        survey = await self._survey(watch.owner)
        over = [row for row in rows if survey and not row["approval_id"] and row["subject_id"] not in survey.waiting]
        if over:
            await needs.close(self._pool, watch.owner, [row["id"] for row in over])
            await News(watch.owner).tell(self._bus)
            return 0
        held = [row for row in rows if row["held"]]
        watch.holding, watch.subjects = bool(held), {row["subject_id"] for row in rows}
        blocked = [row for row in held if row["holds_up"] and not row["proceeds"]]
        idle = bool(blocked and survey and not survey.at_work)
        watch.idle_since = (watch.idle_since or time.monotonic()) if idle else None
        settled_in = watch.idle_since + _SETTLE_SECONDS - time.monotonic() if watch.idle_since else _HELD_SWEEP_SECONDS
        if due := next((row for row in held if row["seconds"] <= 0 and (survey or not row["proceeds"])), None):
            if due["proceeds"]:
                return await self._let_proceed(watch.owner, due)
            return await self._release(watch, due, "The longest wait is over.")
        if settled_in <= 0:
            return await self._release(watch, blocked[0], "No agent is at work.")
        if not held:
            return _SWEEP_SECONDS
        return min([settled_in, *(row["seconds"] for row in held if row["seconds"] > 0)])

    async def _survey(self, owner: str) -> pb.SurveyAgentsResponse | None:
        """Without the runtime, time alone ends a delay."""
        with suppress(TerretError, TimeoutError):
            async with asyncio.timeout(_SURVEY_SECONDS):
                return await self._peers.call(pb.SurveyAgentsRequest(), pb.SurveyAgentsResponse, Caller(owner))
        return None

    async def _release(self, watch: _Watch, cause: Record, reason: str) -> float:
        watch.idle_since = None
        audience = watch.owner, cause["for_approvers"]
        if news := await needs.release(self._pool, *audience, cause["id"], reason, self._expiry_seconds):
            await news.tell(self._bus)
        return 0

    async def _let_proceed(self, owner: str, row: Record) -> float:
        need = pb.Need.FromString(row["need"])
        request = pb.LetProceedRequest(run_id=need.run_id, call_id=need.call_id)
        try:
            answer = await self._peers.call(request, pb.LetProceedResponse, Caller(owner))
        except TerretError as error:
            log.warning("cannot let a run proceed", run_id=need.run_id, error=error.message)
            return _HELD_SWEEP_SECONDS
        await needs.close(self._pool, owner, [row["id"]], proceeded=answer.proceeded)
        await self._bus.tell_of_change(owner)
        return 0
