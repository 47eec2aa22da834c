"""Stores what waits for a person with its route, and gathers what is held back into interruptions."""

from dataclasses import dataclass

from terret.approval.attention.routes import choose
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.ids import new_id
from terret.foundation.subjects import ATTENTION_CHANGED, EVERYONE, REQUEST_CHANGED
from terret.foundation.telemetry import log
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import Approval, Asker, DecisionRef
from terret.v1.feed_pb2 import Changed

# In one interruption, and in one decision on several.
MAX_BATCH = 100
HELD = "closed_at IS NULL AND interruption_id IS NULL"
# With $1, an owner, and $2, whether approvers are meant.
IN_LAST_HOUR = """
SELECT count(*) FROM interruptions
WHERE owner = $1 AND for_approvers = $2 AND NOT at_chat AND created_at > now() - interval '1 hour'
"""


@dataclass(frozen=True)
class News:
    """A change that has been committed."""

    owner: str
    for_approvers: bool = False
    # The requests whose time to expiry has just begun.
    timed: tuple[str, ...] = ()

    async def tell(self, bus: Bus) -> None:
        for owner in [self.owner] + [EVERYONE] * self.for_approvers:
            await bus.publish(ATTENTION_CHANGED, Changed(), owner=owner, run_id="-", local_only=False)
            for approval_id in self.timed:
                reference = DecisionRef(approval_id=approval_id)
                await bus.publish(REQUEST_CHANGED, reference, owner=owner, run_id=approval_id, local_only=False)


async def lock(connection: Connection, owner: str) -> None:
    """So that replicas count one budget, and gather nothing twice. Take it before any row of a run's requests."""
    await take_lock(connection, "attention", owner)


async def admit_request(
    connection: Connection, approval: Approval, asker: Asker, local_only: bool, expiry_seconds: float
) -> News | None:
    need = pb.Need(
        kind=pb.NEED_KIND_PROPOSAL if approval.HasField("proposal") else pb.NEED_KIND_APPROVAL,
        run_id=approval.run_id,
        approval_id=approval.approval_id,
        local_only=local_only,
        inputs=pb.AttentionInputs(risk=approval.assessment.risk, approvers=approval.assessment.approvers),
    )
    subject = approval.approval_id, 0
    return await admit(connection, approval.requester, need, asker, subject, approval.session_id, expiry_seconds)


async def admit(
    connection: Connection,
    owner: str,
    need: pb.Need,
    asker: Asker,
    subject: tuple[str, int],
    session_id: str,
    expiry_seconds: float,
) -> News | None:
    """In a transaction that has the owner's lock. Gives None for one that is known already."""
    settings, inputs = live_settings.current().attention, need.inputs
    for_approvers, holds_up = inputs.approvers > 0, need.kind != pb.NEED_KIND_PROPOSAL
    if not need.approval_id:
        # A run or a task waits for one thing at a time.
        await connection.execute(
            "UPDATE needs SET closed_at = now() WHERE owner = $1 AND subject_id = $2 AND round < $3"
            " AND closed_at IS NULL",
            *(owner, *subject),
        )
    load = await connection.fetchrow(
        f"""
        SELECT count(*) FILTER (WHERE interruption_id IS NULL) AS held, count(interruption_id) AS backlog,
               ({IN_LAST_HOUR}) AS interruptions
        FROM needs WHERE owner = $1 AND for_approvers = $2 AND closed_at IS NULL AND holds_up AND NOT proceeds
        """,
        *(owner, for_approvers),
    )
    inputs.MergeFrom(pb.AttentionInputs(**dict(load or {}), hourly_budget=settings.hourly_budget))
    inputs.at_chat = holds_up and not asker.in_background
    inputs.may_proceed = asker.may_proceed and need.kind == pb.NEED_KIND_QUESTION
    if asker.HasField("reliability"):
        inputs.reliability = asker.reliability
    route = choose(need.kind, inputs, settings)
    need.route, need.reason, need.agent, need.task_id = route.route, route.reason, asker.agent, asker.task_id
    proceeds = route.route == pb.ATTENTION_ROUTE_PROCEED
    need_id = await connection.fetchval(
        """
        INSERT INTO needs (
            id, owner, local_only, subject_id, round, approval_id, session_id, for_approvers, holds_up, proceeds, need,
            due_at
        )
        VALUES ($1, $2, $3, $4, $5, nullif($6, ''), $7, $8, $9, $10, $11, now() + make_interval(secs => $12))
        ON CONFLICT DO NOTHING RETURNING id
        """,
        *(new_id("ned"), owner, need.local_only, *subject, need.approval_id, session_id, for_approvers, holds_up),
        *(proceeds, need.SerializeToString(), route.seconds),
    )
    if not need_id:
        return None
    log.info("attention", need_id=need_id, route=enum_name(pb.AttentionRoute, route.route), reason=route.reason)
    if route.seconds or proceeds:
        return News(owner)
    gathered = await _held(connection, owner, for_approvers) if not route.alone else [need_id]
    return await _interrupt(connection, owner, for_approvers, gathered, route.reason, expiry_seconds, inputs.at_chat)


async def release(
    pool: Pool, owner: str, for_approvers: bool, cause: str, reason: str, expiry_seconds: float
) -> News | None:
    """Interrupts with all that is held back, if that still includes the need `cause`."""
    async with pool.acquire() as connection, connection.transaction():
        await lock(connection, owner)
        if not await connection.fetchval(f"SELECT true FROM needs WHERE id = $1 AND {HELD}", cause):
            return None
        held = await _held(connection, owner, for_approvers)
        return await _interrupt(connection, owner, for_approvers, held, reason, expiry_seconds) if held else None


async def _held(connection: Connection, owner: str, for_approvers: bool) -> list[str]:
    """Locks their requests. One that is being decided just now is passed over, since waiting could deadlock."""
    rows = await connection.fetch(
        f"""
        SELECT id FROM needs
        WHERE owner = $1 AND for_approvers = $2 AND {HELD} AND NOT proceeds AND (
            approval_id IS NULL OR EXISTS (
                SELECT FROM approvals WHERE id = approval_id AND status = 'pending' FOR NO KEY UPDATE SKIP LOCKED
            )
        )
        ORDER BY due_at LIMIT $3
        """,
        *(owner, for_approvers, MAX_BATCH),
    )
    return [row["id"] for row in rows]


async def _interrupt(
    connection: Connection,
    owner: str,
    for_approvers: bool,
    need_ids: list[str],
    reason: str,
    expiry_seconds: float,
    at_chat: bool = False,
) -> News:
    """A request's time to expiry begins here, so that none can run out before a person is told of it."""
    timed = await connection.fetch(
        """
        WITH made AS (
            INSERT INTO interruptions (id, owner, for_approvers, at_chat, reason, notify_at)
            SELECT $1, $2, $3, $4, $5, CASE WHEN $3 OR ($6 AND bool_or(holds_up)) THEN now() END
            FROM needs WHERE id = ANY ($7)
        ), told AS (
            UPDATE needs SET interruption_id = $1 WHERE id = ANY ($7) RETURNING approval_id
        )
        UPDATE approvals SET expires_at = now() + make_interval(secs => $8)
        FROM told WHERE id = approval_id AND kind = '' AND expires_at IS NULL RETURNING id
        """,
        *(new_id("int"), owner, for_approvers, at_chat, reason, live_settings.current().webhook.own_requests),
        *(need_ids, expiry_seconds),
    )
    return News(owner, for_approvers, tuple(row["id"] for row in timed))


async def close_requests(connection: Connection, approval_ids: list[str]) -> None:
    await connection.execute("UPDATE needs SET closed_at = now() WHERE approval_id = ANY ($1)", approval_ids)


async def close(pool: Pool, owner: str, need_ids: list[str], *, proceeded: bool = False) -> None:
    async with pool.acquire() as connection, connection.transaction():
        await lock(connection, owner)
        await connection.execute(
            "UPDATE needs SET closed_at = coalesce(closed_at, now()), proceeded = proceeded OR $2 WHERE id = ANY ($1)",
            *(need_ids, proceeded),
        )
