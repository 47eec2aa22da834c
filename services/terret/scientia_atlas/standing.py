"""Knows for whom no work may be done."""

from datetime import UTC

from terret.foundation.db import Pool
from terret.foundation.rpc import Caller
from terret.foundation.standing import set_may_work
from terret.scientia_atlas.publishing.store import stop_publishing_for
from terret.v1.standing_pb2 import StandingTaken, TakeAtlasStandingRequest


async def take_standing(pool: Pool, request: TakeAtlasStandingRequest, caller: Caller) -> StandingTaken:
    await set_may_work(pool, caller.owner, request.standing.may_work)
    await stop_publishing_for(pool, caller.owner, request.standing.end_before.ToDatetime(UTC))
    return StandingTaken()
