"""Knows for whom no work may be done."""

from datetime import UTC

from terret.foundation.db import Pool
from terret.foundation.rpc import Caller
from terret.scientia_atlas.publishing.store import stop_publishing_for
from terret.v1.standing_pb2 import StandingTaken, TakeAtlasStandingRequest


async def take_standing(pool: Pool, request: TakeAtlasStandingRequest, caller: Caller) -> StandingTaken:
    if request.standing.may_work:
        await pool.execute("DELETE FROM paused_owners WHERE owner = $1", caller.owner)
    else:
        await pool.execute("INSERT INTO paused_owners VALUES ($1) ON CONFLICT DO NOTHING", caller.owner)
    await stop_publishing_for(pool, caller.owner, request.standing.end_before.ToDatetime(UTC))
    return StandingTaken()
