"""Reads what was decided about a service's proposals."""

from collections.abc import Awaitable, Callable

from terret.foundation.db import Pool
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE, Caller
from terret.v1.approvals_pb2 import Approval, GetApprovalRequest, ListDecisionsRequest, ListDecisionsResponse


async def carry_out_decisions(
    pool: Pool, peers: Peers, kind: str, cursor: str, carry_out: Callable[[str, Approval], Awaitable[None]]
) -> None:
    """Gives `carry_out` the owner and the approval of each new decision. Being given one twice must change nothing.

    `cursor` is a table with one row and the column `position`. It moves after the effects.
    """
    while True:
        request = ListDecisionsRequest(after_position=await pool.fetchval(f"SELECT position FROM {cursor}"), kind=kind)
        if not (decisions := (await peers.call(request, ListDecisionsResponse, NO_ONE)).decisions):
            return
        for decision in decisions:
            asking = GetApprovalRequest(approval_id=decision.approval.approval_id)
            await carry_out(decision.owner, await peers.call(asking, Approval, Caller(decision.owner)))
        await pool.execute(f"UPDATE {cursor} SET position = greatest(position, $1)", decisions[-1].position)
