"""Knows for whom no work may be done."""

from terret.foundation.db import Pool
from terret.foundation.rpc import Caller
from terret.foundation.standing import set_may_work
from terret.v1.standing_pb2 import StandingTaken, TakeResearchStandingRequest


async def take_standing(pool: Pool, request: TakeResearchStandingRequest, caller: Caller) -> StandingTaken:
    await set_may_work(pool, caller.owner, request.standing.may_work)
    return StandingTaken()
