"""Tells others of decisions, and makes the one that nobody made in time."""

import asyncio
from collections.abc import Iterable
from typing import NoReturn

from terret.approval import store
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool, through_outages
from terret.foundation.subjects import APPROVAL_DECIDED, EVERYONE, PROPOSAL_CHANGED, REQUEST_CHANGED
from terret.foundation.telemetry import log
from terret.v1.approvals_pb2 import ApprovalStatus, DecisionRef

# A timer stands still while the machine sleeps.
_LONGEST_WAIT_SECONDS = 60
_SHORTEST_WAIT_SECONDS = 0.05


async def announce(bus: Bus, settled: store.Settled) -> None:
    approval = settled.approval
    status = enum_name(ApprovalStatus, approval.status)
    log.info("decided", approval_id=approval.approval_id, run_id=approval.run_id, status=status, by=approval.decided_by)
    await publish(bus, settled)


async def publish(bus: Bus, settled: store.Settled) -> None:
    approval = settled.approval
    await bus.publish(
        PROPOSAL_CHANGED if approval.HasField("proposal") else APPROVAL_DECIDED,
        DecisionRef(approval_id=approval.approval_id),
        owner=settled.owner,
        run_id=approval.run_id or approval.approval_id,
        local_only=settled.local_only,
    )
    if approval.assessment.approvers:
        await tell_others(bus, settled)


async def tell_others(bus: Bus, change: store.Settled) -> None:
    """Wakes the requester's feed and, where it needs them, the approvers' feeds."""
    approval_id = change.approval.approval_id
    for owner in [change.owner] + [EVERYONE] * bool(change.approval.assessment.approvers):
        reference = DecisionRef(approval_id=approval_id)
        await bus.publish(REQUEST_CHANGED, reference, owner=owner, run_id=approval_id, local_only=change.local_only)


async def tell_of_withdrawn(bus: Bus, withdrawn: Iterable[store.Settled]) -> None:
    """Their requester hears of it from the run."""
    for change in withdrawn:
        if change.approval.assessment.approvers:
            await tell_others(bus, change)


async def expire_on_time(pool: Pool, bus: Bus, expiry_seconds: float) -> NoReturn:
    """Sleeps until the next request is due. One that any replica stores meanwhile is not due for `expiry_seconds`."""
    while True:
        due = await through_outages(lambda: store.seconds_to_expiry(pool))
        wait = min(expiry_seconds if due is None else due, expiry_seconds, _LONGEST_WAIT_SECONDS)
        if wait <= 0:
            for settled in await through_outages(lambda: store.expire(pool)):
                await announce(bus, settled)
        await asyncio.sleep(max(wait, _SHORTEST_WAIT_SECONDS))
