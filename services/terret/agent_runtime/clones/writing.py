"""Makes a set of changes exactly once. They are stored first, and whoever next has the lock finishes them."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.clones import contents
from terret.agent_runtime.undo import restoring
from terret.agent_runtime.undo.states import Change, pack, unpack, worth_listing
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace import watch
from terret.foundation.db import Connection, Pool, through_outages
from terret.foundation.ids import new_id
from terret.v1.claims_pb2 import CLONE_STATUS_MERGED, CloneMerge

_END = """
UPDATE clones SET base = $2, pending = NULL, pending_in = NULL, next_base = '', used_at = now(),
    merged = coalesce($3, merged)
WHERE id = $1 AND pending = $4 RETURNING true
"""
# Undo knows a merge as a step of the clone's latest run. Like any step of a child's, it is in the top run's session.
_STEP = """
WITH latest AS (
    SELECT * FROM runs r WHERE clone_id = $1
        AND NOT EXISTS (SELECT FROM runs WHERE id = r.parent_run_id AND clone_id = $1) ORDER BY id DESC LIMIT 1
)
INSERT INTO operations
    (id, call_id, owner, local_only, workspace_id, session_id, run_id, kind, summary, changes, files, finished)
SELECT $2, $2, owner, local_only, workspace_id, top.session_id, id, 'step', $3, $4, $5, true
FROM latest, LATERAL (SELECT session_id FROM runs WHERE id = run_root(latest.id)) top
"""


async def begin(database: Pool | Connection, clone_id: str, where: str, changes: Sequence[Change], base: str) -> None:
    """From here on, a reset to the latest update would take back more than a check's writes."""
    query = "UPDATE clones SET pending_in = $2, pending = $3, next_base = $4, updated = '' WHERE id = $1"
    await database.execute(query, clone_id, where, pack(changes), base)


async def carry_out(pool: Pool, row: Record, root: Path, *, or_nothing: bool = False) -> restoring.Conflicts:
    """Under the lock of `root`. Gives the paths that something else had changed first."""
    store, changes = Store(row["workspace_id"]), unpack(row["pending"])
    done, failed = await watch.perform(restoring.apply, root, store, changes) if changes else ([], {})
    if failed and or_nothing:
        _, stuck = await watch.perform(restoring.apply, root, store, [change.inverted() for change in done])
        done = [change for change in done if change.path in stuck]
    base = await asyncio.to_thread(_partial_base, store, row, done) if failed else row["next_base"]
    listed = worth_listing(done) if row["pending_in"] == "workspace" else []
    result = CloneMerge(clone_id=row["id"], status=CLONE_STATUS_MERGED, files=[change.name for change in listed])

    async def end() -> None:
        async with pool.acquire() as connection, connection.transaction():
            merged = result.SerializeToString() if listed else None
            if await connection.fetchval(_END, row["id"], base, merged, row["pending"]) and listed:
                summary = f"Merge {row['label']}"[:200]
                await connection.execute(_STEP, row["id"], new_id("stp"), summary, pack(done), len(listed))

    await through_outages(end)
    return failed


def _partial_base(store: Store, row: Record, done: list[Change]) -> str:
    """Only what arrived is in common now. The rest is merged again."""
    old, new = (contents.get(store, row[name]) for name in ("base", "next_base"))
    return contents.put(store, contents.applied(old, [Change(c.path, None, new.get(c.path)) for c in done]))


async def finish_merges(pool: Pool, workspace_id: str, root: Path) -> None:
    """Under the workspace's lock, so any merge that is still pending was cut off."""
    query = "SELECT * FROM clones WHERE workspace_id = $1 AND pending_in = 'workspace'"
    for row in await through_outages(lambda: pool.fetch(query, workspace_id)):
        await carry_out(pool, row, root)
