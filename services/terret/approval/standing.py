"""Withdraws the requests of a user who may no longer have work done, so that nobody can approve them."""

from datetime import UTC

from terret.approval import store
from terret.approval.decisions import tell_of_withdrawn
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Caller
from terret.v1.standing_pb2 import StandingTaken, TakeApprovalStandingRequest


async def take_standing(pool: Pool, bus: Bus, request: TakeApprovalStandingRequest, caller: Caller) -> StandingTaken:
    """Proposals stay, since they start no work."""
    before = request.standing.end_before.ToDatetime(UTC).isoformat()
    async with pool.acquire() as connection, connection.transaction():
        condition = "owner = $1 AND run_id <> '' AND created_at < $2::text::timestamptz"
        withdrawn = await store.withdraw_where(connection, condition, caller.owner, before)
    await tell_of_withdrawn(bus, map(store.changed, withdrawn))
    return StandingTaken()
