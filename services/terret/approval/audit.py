"""Who decided what, and when. An entry commits with what it records, and the gateway's audit log copies it."""

from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.ids import new_id, time_of
from terret.foundation.redaction import without_secrets
from terret.foundation.rpc import Caller
from terret.v1.audit_pb2 import AuditEntry, FollowDecisionLogRequest, FollowDecisionLogResponse

_A_PAGE = 500


async def record(
    connection: Connection,
    owner: str,
    action: str,
    *,
    actor: str,
    subject_id: str,
    session_id: str,
    detail: str,
    lost: bool = False,
    local_only: bool = False,
) -> None:
    """The detail is left out where the subject is local-only: a request by its label, a rule by its first entry."""
    await connection.execute(
        """
        INSERT INTO audit (id, owner, actor, action, lost, subject_id, session_id, detail, local_only)
        SELECT $1, $2, $3, $4, $5, $6, $7, CASE WHEN withheld THEN '(local-only)' ELSE $8 END, withheld
        FROM (SELECT $9 OR EXISTS (SELECT FROM approvals WHERE id = $6 AND local_only)
                        OR EXISTS (SELECT FROM audit WHERE subject_id = $6 AND local_only) AS withheld) AS label
        """,
        *(new_id("aud"), owner, actor, action, lost, subject_id, session_id),
        *(as_text(without_secrets(detail)), local_only),
    )


async def follow(pool: Pool, request: FollowDecisionLogRequest, _caller: Caller) -> FollowDecisionLogResponse:
    """Numbers what has committed, so that no cursor can pass an entry, and no writer waits for another."""
    async with pool.acquire() as connection, connection.transaction():
        await take_lock(connection, "approval audit")
        await connection.execute(
            """
            UPDATE audit SET position = nextval('audit_positions')
            WHERE id IN (SELECT id FROM audit WHERE position IS NULL ORDER BY id LIMIT $1)
            """,
            _A_PAGE,
        )
        rows = await connection.fetch(
            "SELECT * FROM audit WHERE position > $1 ORDER BY position LIMIT $2", request.after_position, _A_PAGE
        )
    entries = [
        AuditEntry(
            entry_id=row["id"],
            created_at=time_of(row["id"]),
            actor=row["actor"],
            action=_named(row["action"]),
            outcome="too_late" if row["lost"] else "ok",
            target=row["subject_id"],
            detail=row["detail"],
            owner=row["owner"],
            session_id=row["session_id"],
        )
        for row in rows
    ]
    position = rows[-1]["position"] if rows else request.after_position
    return FollowDecisionLogResponse(entries=entries, position=position, more=len(rows) == _A_PAGE)


def _named(action: str) -> str:
    if "." in action:
        return action
    return action.replace("_", ".", 1) if action.startswith("rule_") else f"approval.{action}"
