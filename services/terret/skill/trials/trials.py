"""Tries a draft on the tasks that it came from."""

import asyncio
from dataclasses import dataclass, field

from asyncpg import Record

from terret.foundation.bus import Bus
from terret.foundation.db import Pool, through_outages
from terret.foundation.following import attend_each, looks
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.telemetry import log
from terret.skill.trials import store
from terret.skill.trials.store import ARMS
from terret.v1.skill_parts_pb2 import SkillContent
from terret.v1.trial_runs_pb2 import TryTaskRequest, TryTaskResponse
from terret.v1.trials_pb2 import Trial

MAX_PAIRS = 6
# After this many tasks that called a model and then did not count, more would most likely go the same way.
MAX_WASTED = 2
_MAX_AT_ONCE = 4
_SWEEP_SECONDS = 5
# Each user's trials take turns. One that is stopped has nothing more to start, so it does not wait.
_DUE = f"""
(SELECT id FROM (SELECT DISTINCT ON (owner) id FROM trials WHERE finished_at IS NULL ORDER BY owner, id) firsts
 ORDER BY id LIMIT {_MAX_AT_ONCE})
UNION SELECT id FROM trials WHERE finished_at IS NULL AND stopped
"""


@dataclass(frozen=True)
class Trials:
    pool: Pool
    bus: Bus
    peers: Peers
    wake: asyncio.Event = field(default_factory=asyncio.Event)

    async def finished(self, owner: str, trial_id: str) -> Trial:
        """Waits for the verdict."""
        self.wake.set()
        query = "SELECT true FROM trials WHERE id = $1 AND finished_at IS NULL"
        async for _ in looks():
            if not await through_outages(lambda: self.pool.fetchval(query, trial_id)):
                break
        return await store.get(self.pool, owner, trial_id)

    async def keep_up(self) -> None:
        """Replicas may drive one trial together: what comes next follows from what is stored, and runs only once."""
        await attend_each(self.pool, _DUE, self._drive, self.wake, _SWEEP_SECONDS)

    async def _drive(self, trial_id: str) -> None:
        try:
            while await self._advance(trial_id):
                pass
            query = """UPDATE trials SET finished_at = now(), draft = '', rival = ''
                       WHERE id = $1 AND finished_at IS NULL RETURNING owner"""
            if owner := await self.pool.fetchval(query, trial_id):
                await self.bus.tell_of_change(owner)
            self.wake.set()
        except Exception as error:
            log.warning("a trial must be taken up again", trial_id=trial_id, error=repr(error))

    async def _advance(self, trial_id: str) -> bool:
        """Says whether there may be more to do."""
        trial = await self.pool.fetchrow("SELECT * FROM trials WHERE id = $1 AND finished_at IS NULL", trial_id)
        tasks = await self.pool.fetch("SELECT * FROM trial_tasks WHERE trial_id = $1 ORDER BY number", trial_id)
        if not (trial and (step := _next(tasks, trial["budget_usd"]))):
            return False
        task, arm, budget_usd = step
        given = trial["draft" if arm == "with_draft" else "rival"]
        request = TryTaskRequest(
            key=f"{trial_id}/{task['number']}/{arm}",
            source_run_id=task["source_run_id"],
            skill_name=trial["name"],
            draft=SkillContent.FromString(given) if given else None,
            local_only=trial["local_only"],
            budget_usd=budget_usd,
            stop=trial["stopped"],
        )
        result = await self.peers.call(request, TryTaskResponse, Caller(trial["owner"]))
        if result.done:
            await store.record(self.pool, task, arm, result)
            await self.bus.tell_of_change(trial["owner"])
        return not (result.done and request.stop)


def _next(tasks: list[Record], budget_usd: float) -> tuple[Record, str, float] | None:
    """The attempt to make next, with what it may cost. Both attempts at a task may cost the same."""
    pairs = wasted = 0
    for task in tasks:
        if pairs >= MAX_PAIRS or wasted >= MAX_WASTED:
            break
        results = store.results(task)
        if any(result.unusable for result in results.values()):
            wasted += any(result.HasField("attempt") for result in results.values())
        elif len(results) == len(ARMS):
            pairs += 1
        else:
            # The second may find a provider's cache warm, so the two take turns at going first.
            arms = ARMS[::-1] if pairs % 2 else ARMS
            return task, next(arm for arm in arms if arm not in results), max(budget_usd, 0) / 2
        budget_usd -= sum(result.attempt.cost_usd for result in results.values())
    return None
