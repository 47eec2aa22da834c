"""Knows for whom no work may be done, and has each part of the service end theirs."""

from collections.abc import Awaitable, Callable, Sequence

from terret.foundation.db import Connection, Pool
from terret.foundation.rpc import Caller
from terret.v1.standing_pb2 import StandingTaken, TakeResearchStandingRequest, UserStanding

# It is given the owner, in the transaction that records their standing.
StandingHook = Callable[[Connection, str, UserStanding], Awaitable[None]]


async def may_work(database: Pool | Connection, owner: str) -> bool:
    return not await database.fetchval("SELECT true FROM paused_owners WHERE owner = $1", owner)


async def take_standing(
    pool: Pool, hooks: Sequence[StandingHook], request: TakeResearchStandingRequest, caller: Caller
) -> StandingTaken:
    async with pool.acquire() as connection, connection.transaction():
        if request.standing.may_work:
            await connection.execute("DELETE FROM paused_owners WHERE owner = $1", caller.owner)
        else:
            await connection.execute("INSERT INTO paused_owners VALUES ($1) ON CONFLICT DO NOTHING", caller.owner)
        for hook in hooks:
            await hook(connection, caller.owner, request.standing)
    return StandingTaken()
