"""Carries decisions from the approval service to the inboxes of their runs."""

from collections.abc import Sequence

from terret.agent_runtime.store import inbox
from terret.agent_runtime.tasks import store as tasks
from terret.agent_runtime.tasks.checking import take_decision
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.following import follow
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.foundation.subjects import APPROVAL_DECIDED
from terret.v1.approvals_pb2 import (
    APPROVAL_STATUS_APPROVED,
    APPROVAL_STATUS_EXPIRED,
    Decision,
    ListDecisionsRequest,
    ListDecisionsResponse,
)
from terret.v1.events_pb2 import ApprovalDecided, Event

# How often to look for decisions whose wake-up was lost.
_SWEEP_SECONDS = 4


async def follow_decisions(pool: Pool, bus: Bus, peers: Peers) -> None:
    await follow(
        "decisions",
        lambda wake: bus.consume(APPROVAL_DECIDED, "agent-runtime", wake),
        lambda: _catch_up(pool, bus, peers),
        _SWEEP_SECONDS,
    )


async def _catch_up(pool: Pool, bus: Bus, peers: Peers) -> None:
    while True:
        position = await pool.fetchval("SELECT position FROM cursors WHERE source = 'decisions'")
        page = await peers.call(ListDecisionsRequest(after_position=position), ListDecisionsResponse, NO_ONE)
        if not page.decisions:
            return
        for posted in await _post(pool, bus, position, page.decisions):
            await posted.announce(bus)


async def _post(pool: Pool, bus: Bus, position: int, decisions: Sequence[Decision]) -> list[inbox.Posted]:
    """The cursor moves in the same transaction as the inboxes, so each decision is posted once."""
    async with pool.acquire() as connection, connection.transaction():
        if not await connection.fetchval(
            "UPDATE cursors SET position = $2 WHERE source = 'decisions' AND position = $1 RETURNING true",
            position,
            decisions[-1].position,
        ):
            # Another worker got there first.
            return []
        posted = [await inbox.post(connection, d.owner, d.approval.run_id, _event(d)) for d in decisions]
        # The run of a task's check has ended.
        checks = [(d, _event(d).approval_decided) for d in decisions]
        owners = {d.owner for d, decided in checks if await take_decision(connection, d.approval.run_id, decided)}
    await tasks.announce(bus, owners)
    return list(filter(None, posted))


def _event(decision: Decision) -> Event:
    approval = decision.approval
    return Event(
        approval_decided=ApprovalDecided(
            call_id=approval.call_id,
            approval_id=approval.approval_id,
            approved=approval.status == APPROVAL_STATUS_APPROVED,
            reason=approval.decision_reason,
            decided_by=" and ".join(approval.approved_by) or approval.decided_by,
            digest=approval.digest,
            arguments=approval.edited_arguments,
            expired=approval.status == APPROVAL_STATUS_EXPIRED,
        )
    )
