"""What becomes of an agent's messages when it ends. It is done in the transaction that ends it."""

from typing import TYPE_CHECKING

from terret.agent_runtime.messages import store
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.db import Connection

if TYPE_CHECKING:
    from terret.agent_runtime.children.endings import Ending


async def run_ended(connection: Connection, ending: "Ending") -> list[Posted | None]:
    await connection.execute(
        f"UPDATE team_messages SET deadline = now() WHERE session_id = $1 AND run_id = $2 AND {store.OPEN}",
        *(ending.session_id, ending.run_id),
    )
    # A task's mail waits for its next run.
    return [] if ending.role.task_id else await member_ended(connection, ending.run_id)


async def member_ended(connection: Connection, member_id: str) -> list[Posted | None]:
    """For a task, or a run that is not one's attempt."""
    query = f"SELECT id FROM team_messages WHERE recipient_id = $1 AND (status = 'waiting' OR {store.OPEN})"
    ids = [row["id"] for row in await connection.fetch(query, member_id)]
    return await store.close(connection, ids, store.FINISHED, drop=True) if ids else []
