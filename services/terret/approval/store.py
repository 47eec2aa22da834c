"""Stored requests for approval, and the decisions on them."""

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.approvals_pb2 import Approval, ApprovalStatus, CheckCallRequest, Decision, Intent

_DECISIONS_A_PAGE = 500


async def open_request(pool: Pool, owner: str, call: CheckCallRequest, reason: str) -> Approval:
    """Asking again about the same call, as a worker does after a crash, gives the first request."""
    row = await pool.fetchrow(
        """
        INSERT INTO approvals (id, owner, local_only, run_id, session_id, call_id, digest, intent, reason)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
        ON CONFLICT (run_id, call_id) DO UPDATE SET call_id = excluded.call_id
        RETURNING *
        """,
        new_id("apr"),
        owner,
        call.local_only,
        call.run_id,
        call.session_id,
        call.call_id,
        call.digest,
        call.intent.SerializeToString(),
        as_text(reason),
    )
    assert row
    return _approval(row)


async def get(pool: Pool, owner: str, approval_id: str) -> Approval:
    row = await pool.fetchrow("SELECT * FROM approvals WHERE id = $1 AND owner = $2", as_text(approval_id), owner)
    if row is None:
        raise TerretError(Kind.NOT_FOUND, f"There is no approval {approval_id[:60]}. See `terret approvals list`.")
    return _approval(row)


async def page(pool: Pool, owner: str, *, pending: bool, run_id: str, before: str, limit: int) -> list[Approval]:
    rows = await pool.fetch(
        f"""
        SELECT * FROM approvals
        WHERE owner = $1 AND id < $2 AND {"run_id = $3" if run_id else "$3 = ''"} {"AND status = 'pending'" * pending}
        ORDER BY id DESC LIMIT $4
        """,
        owner,
        as_text(before) or "~",
        as_text(run_id),
        limit,
    )
    return [_approval(row) for row in rows]


async def decide(pool: Pool, owner: str, approval_id: str, status: str, reason: str) -> tuple[Approval, bool] | None:
    """Gives the approval and its local-only label, or None where it was not pending."""
    async with pool.acquire() as connection, connection.transaction():
        # Positions must commit in order, or a consumer's cursor could pass one that is not yet visible.
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('approval decisions'))")
        row = await connection.fetchrow(
            """
            UPDATE approvals
            SET status = $3, decided_by = $2, decision_reason = $4, decided_at = now(),
                position = nextval('decision_positions')
            WHERE id = $1 AND owner = $2 AND status = 'pending'
            RETURNING *
            """,
            as_text(approval_id),
            owner,
            status,
            as_text(reason),
        )
    return (_approval(row), row["local_only"]) if row else None


async def withdraw(pool: Pool, owner: str, run_id: str) -> None:
    await pool.execute(
        """
        UPDATE approvals SET status = 'withdrawn', decided_at = now()
        WHERE run_id = $1 AND owner = $2 AND status = 'pending'
        """,
        run_id,
        owner,
    )


async def forget_session(pool: Pool, owner: str, session_id: str) -> None:
    await pool.execute("DELETE FROM approvals WHERE session_id = $1 AND owner = $2", session_id, owner)


async def decisions_after(pool: Pool, position: int) -> list[Decision]:
    rows = await pool.fetch(
        "SELECT * FROM approvals WHERE position > $1 ORDER BY position LIMIT $2", position, _DECISIONS_A_PAGE
    )
    decisions = [Decision(position=row["position"], owner=row["owner"], approval=_approval(row)) for row in rows]
    for decision in decisions:
        decision.approval.ClearField("intent")
    return decisions


def _approval(row: Record) -> Approval:
    return Approval(
        approval_id=row["id"],
        run_id=row["run_id"],
        session_id=row["session_id"],
        call_id=row["call_id"],
        status=enum_number(ApprovalStatus, row["status"]),
        intent=Intent.FromString(row["intent"]),
        reason=row["reason"],
        digest=row["digest"],
        decided_by=row["decided_by"],
        decision_reason=row["decision_reason"],
        created_at=row["created_at"],
        decided_at=row["decided_at"],
    )
