"""Stops the spending on drafts and trials for a user who may no longer have work done."""

from datetime import UTC

from terret.foundation.rpc import Caller
from terret.skill.trials.trials import Trials
from terret.v1.standing_pb2 import StandingTaken, TakeSkillStandingRequest


async def take_standing(trials: Trials, request: TakeSkillStandingRequest, caller: Caller) -> StandingTaken:
    owner, before = caller.owner, request.standing.end_before.ToDatetime(UTC)
    async with trials.pool.acquire() as connection, connection.transaction():
        # A draft that is being written is dropped when its worker finds the lease gone.
        await connection.execute(
            """
            INSERT INTO mining_owners AS was (owner, paused) VALUES ($1, $2)
            ON CONFLICT (owner) DO UPDATE SET paused = $2, worker = CASE WHEN $2 THEN '' ELSE was.worker END
            """,
            *(owner, not request.standing.may_work),
        )
        await connection.execute(
            "UPDATE candidates SET asked_at = NULL WHERE owner = $1 AND asked_at < $2", owner, before
        )
        query = "UPDATE trials SET stopped = true WHERE owner = $1 AND created_at < $2 AND finished_at IS NULL"
        await connection.execute(query, owner, before)
    trials.wake.set()
    return StandingTaken()
