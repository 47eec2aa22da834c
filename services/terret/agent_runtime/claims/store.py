"""Claims in Postgres. Each function that takes a connection is called in a transaction."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from asyncpg import Record

from terret.agent_runtime.claims.rules import Claim, Wish, blockers, overlap
from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.ids import new_id

if TYPE_CHECKING:
    from terret.agent_runtime.children.endings import Ending

# How long a task's claims outlast its runs, which covers its check and its merge.
TASK_GRACE = timedelta(minutes=10)
# A run whose worker has died is another's within seconds. One that nobody takes up is dead.
AT_WORK = """EXISTS (
    SELECT FROM runs r WHERE r.finished_at IS NULL AND r.owner = claims.owner AND claims.holder IN (r.id, r.task_id)
        AND (r.status <> 'running' OR r.lease_until > now() - interval '60 s')
)"""
LIVE = f"(claims.expires_at > now() OR {AT_WORK})"
_ADD = """
INSERT INTO claims (id, owner, workspace_id, clone_id, path, holder, label, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, now() + $8)
"""


async def lock(connection: Connection, workspace_id: str) -> None:
    """Whoever changes a workspace's claims or waits holds this, so each sees them all."""
    await take_lock(connection, "claims", workspace_id)


async def live(database: Pool | Connection, workspace_id: str) -> list[Claim]:
    query = f"SELECT holder, label, path, clone_id FROM claims WHERE workspace_id = $1 AND {LIVE} ORDER BY id"
    return [Claim(*row) for row in await database.fetch(query, workspace_id)]


async def current(connection: Connection, workspace_id: str) -> list[Claim]:
    """Takes the lock. What has expired is deleted, so a holder that comes back does not find it its own again."""
    await lock(connection, workspace_id)
    await connection.execute(f"DELETE FROM claims WHERE workspace_id = $1 AND NOT {LIVE}", workspace_id)
    return await live(connection, workspace_id)


async def add(connection: Connection, owner: str, workspace_id: str, held: Sequence[Claim], new: Claim) -> bool:
    """Says whether it is new. It is not if its holder has it already, or a folder above it."""
    for old in held:
        same = (old.holder, old.clone_id) == (new.holder, new.clone_id)
        if same and len(old.path) <= len(new.path) and overlap(old.path, new.path):
            return False
    values = new.clone_id, new.path, new.holder, as_text(new.label[:200]), grace_of(new.holder)
    await connection.execute(_ADD, new_id("clm"), owner, workspace_id, *values)
    return True


def grace_of(holder: str) -> timedelta:
    return timedelta() if holder.startswith("run_") else TASK_GRACE


async def take(
    connection: Connection, owner: str, workspace_id: str, holder: str, label: str, paths: Sequence[str]
) -> list[Claim]:
    """Takes all of them, or none and gives the claims in the way. It never waits, so it is in no deadlock."""
    held = await current(connection, workspace_id)
    if found := [claim for path in paths for claim in blockers(held, Wish([holder], path))]:
        return list(dict.fromkeys(found))
    for path in dict.fromkeys(paths):
        await add(connection, owner, workspace_id, held, Claim(holder, label, path))
    await renew(connection, holder)
    return []


async def renew(connection: Connection, holder: str) -> None:
    query = f"UPDATE claims SET expires_at = now() + $2 WHERE holder = $1 AND {LIVE}"
    await connection.execute(query, holder, grace_of(holder))


async def _lock_holders(connection: Connection, holder: str) -> None:
    if workspace_id := await connection.fetchval("SELECT workspace_id FROM claims WHERE holder = $1", holder):
        await lock(connection, workspace_id)


async def release(connection: Connection, holder: str) -> list[Posted]:
    await _lock_holders(connection, holder)
    return await wake(connection, await connection.fetch("DELETE FROM claims WHERE holder = $1 RETURNING *", holder))


async def relabel(connection: Connection, holder: str, label: str) -> list[Posted]:
    """For a task that another agent takes over."""
    await _lock_holders(connection, holder)
    query = f"UPDATE claims SET label = $2, expires_at = now() + $3 WHERE holder = $1 AND {LIVE} RETURNING *"
    return await wake(connection, await connection.fetch(query, holder, as_text(label[:200]), grace_of(holder)))


async def waits(connection: Connection, workspace_id: str) -> list[Record]:
    query = """
    SELECT w.* FROM claim_waits w JOIN runs ON runs.id = run_id
    WHERE w.workspace_id = $1 AND finished_at IS NULL ORDER BY run_id
    """
    return await connection.fetch(query, workspace_id)


def wish_of(wait: Record) -> Wish:
    return Wish(wait["lineage"], wait["path"], wait["clone_id"])


def is_for(wait: Record, claim: Record) -> bool:
    return bool(wait["clone_id"] == claim["clone_id"] and overlap(wait["path"], claim["path"]))


async def wake(connection: Connection, changed: Sequence[Record]) -> list[Posted]:
    """Has those who wait for these claims ask again. After a transfer, that is what finds a new circle of waits."""
    woken = []
    for wait in await waits(connection, changed[0]["workspace_id"]) if changed else ():
        if any(is_for(wait, claim) for claim in changed) and await _lock_run(connection, wait["run_id"]):
            woken.append(await inbox.wake(connection, wait["owner"], wait["run_id"], wait["call_id"]))
    return [posted for posted in woken if posted]


async def _lock_run(connection: Connection, run_id: str) -> bool:
    """It gives up, since that run may be ending, and so waiting for a lock of ours. A waiter also looks by itself."""
    for _ in range(10):
        if await connection.fetchval("SELECT true FROM runs WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED", run_id):
            return True
        await asyncio.sleep(0.02)
    return False


async def at_ending(connection: Connection, ending: "Ending") -> list[Posted]:
    if not (ending.role.task_id or ending.role.parent_run_id):
        return []
    await lock(connection, ending.workspace_id)
    await connection.execute("DELETE FROM claim_waits WHERE run_id = $1", ending.run_id)
    # A clone that was made for this run alone.
    await connection.execute(
        "UPDATE clones SET state = 'kept', used_at = now() WHERE workspace_id = $1 AND key = $2 AND state = 'open'",
        *(ending.workspace_id, ending.run_id),
    )
    if task_id := ending.role.task_id:
        await connection.execute("UPDATE claims SET expires_at = now() + $2 WHERE holder = $1", task_id, TASK_GRACE)
    return await release(connection, ending.run_id)
