"""Who decided what, and when. An entry commits together with what it records."""

from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.ids import new_id
from terret.v1.rules_pb2 import AuditAction, AuditEntry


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
) -> None:
    await connection.execute(
        """
        INSERT INTO audit (id, owner, actor, action, lost, subject_id, session_id, detail)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
        """,
        *(new_id("aud"), owner, actor, action, lost, subject_id, session_id, as_text(detail)),
    )


async def page(pool: Pool, owner: str, *, session_id: str, before: str, limit: int) -> list[AuditEntry]:
    rows = await pool.fetch(
        f"""
        SELECT id AS entry_id, created_at, actor, action, lost, subject_id, session_id, detail FROM audit
        WHERE owner = $1 AND id < $2 AND {"session_id = $3" if session_id else "$3 = ''"}
        ORDER BY id DESC LIMIT $4
        """,
        *(owner, as_text(before) or "~", as_text(session_id), limit),
    )
    return [AuditEntry(**{**row, "action": enum_number(AuditAction, row["action"])}) for row in rows]


async def forget_session(connection: Connection, owner: str, session_id: str) -> None:
    await connection.execute("UPDATE audit SET detail = '' WHERE session_id = $1 AND owner = $2", session_id, owner)
