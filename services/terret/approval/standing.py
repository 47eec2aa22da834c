"""Withdraws the requests of a user who may no longer have work done, and their approvals of those that still wait."""

from datetime import UTC

from terret.approval import store
from terret.approval.decisions import tell_of_withdrawn, tell_others
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Caller
from terret.v1.standing_pb2 import StandingTaken, TakeApprovalStandingRequest


async def take_standing(pool: Pool, bus: Bus, request: TakeApprovalStandingRequest, caller: Caller) -> StandingTaken:
    """A proposal that only they can decide stays, for their return."""
    before = request.standing.end_before.ToDatetime(UTC).isoformat()
    async with pool.acquire() as connection, connection.transaction():
        condition = "owner = $1 AND (run_id <> '' OR approvers > 0) AND created_at < $2::text::timestamptz"
        withdrawn = await store.withdraw_where(connection, condition, caller.owner, before)
        unapproved = await store.void_approvals_by(connection, caller.owner)
    await tell_of_withdrawn(bus, map(store.changed, withdrawn))
    for change in unapproved:
        await tell_others(bus, change)
    return StandingTaken()
