"""Drops old history, and frees the contents that nothing refers to."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from asyncpg import Record

from terret.agent_runtime.undo.states import unpack
from terret.agent_runtime.undo.store import PULSE, Store, stores_folder
from terret.agent_runtime.undo.threads import in_thread
from terret.foundation import backups, live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.schedule import every
from terret.foundation.telemetry import log

# For each workspace, beside the copy of its present files.
MAX_HISTORY_BYTES = 2 << 30
# For what only runs' origins hold.
MAX_ORIGIN_BYTES = 1 << 30
_FIRST_SECONDS = 60
_EVERY_SECONDS = 600
_DAY_SECONDS = 24 * 3600

_ROWS = """
SELECT o.id, coalesce(r.id, o.id) AS batch, o.created_at, changes, tree, finished,
       run_id IS NOT NULL AND r.finished_at IS NULL AS live, NOT finished AND r.finished_at IS NOT NULL AS abandoned
FROM operations o LEFT JOIN LATERAL (
    SELECT id, finished_at FROM runs
    WHERE id = (SELECT CASE parent_run_id WHEN '' THEN id ELSE run_root(id) END FROM runs WHERE id = run_id) LIMIT 1
) r ON true
WHERE o.workspace_id = $1 ORDER BY position DESC
"""
_ORIGINS = """
SELECT id, origin, finished_at IS NULL OR EXISTS (SELECT FROM operations WHERE run_id = runs.id) AS wanted
FROM runs WHERE workspace_id = $1 AND origin <> '' ORDER BY id DESC
"""
_CLONES = """
SELECT ARRAY[base, seen, updated, next_base] || ARRAY(SELECT sides FROM conflicts WHERE clone_id = clones.id) AS trees,
       coalesce(pending, '[]') AS changes
FROM clones WHERE workspace_id = $1 AND state <> 'removed'
"""


@cache
def kept_for() -> timedelta:
    """As the settings were at the start, so that a value saved in the middle of an edit costs no history."""
    return timedelta(days=live_settings.current().retention.snapshots_days)


def _contents(row: Record) -> set[str]:
    return {state.digest for _, *states in unpack(row["changes"]) for state in states if state and state.digest}


def _expired(store: Store, rows: Sequence[Record]) -> set[str]:
    """Whole runs go, oldest first. One that is at work stays, and size alone never costs the latest."""
    oldest, counted, size = datetime.now(UTC) - kept_for(), set[str](), 0
    batches = set()
    for row in rows:
        fresh = _contents(row) - counted
        counted |= fresh
        size += sum(map(store.size, fresh))
        too_much = size > MAX_HISTORY_BYTES and row["batch"] != rows[0]["batch"]
        if not row["live"] and (too_much or row["created_at"] < oldest):
            batches.add(row["batch"])
    return {row["id"] for row in rows if row["batch"] in batches or row["abandoned"]}


def _keep_origins(store: Store, runs: Sequence[Record], trees: list[str], kept: set[str]) -> list[str]:
    """Adds to `kept` what `trees` hold, and the newest origins that fit. Gives the runs that lose theirs."""
    opened, size, lost = set[str](), 0, []
    kept.update(store.reachable(trees, opened))
    for run in runs:
        if run["wanted"] and size <= MAX_ORIGIN_BYTES:
            fresh = set(store.reachable([run["origin"]], opened)) - kept - {""}
            size += sum(map(store.size, fresh))
            kept |= fresh
        else:
            lost.append(run["id"])
    return lost


async def tidy(pool: Pool, workspace_id: str, *, keep_unused: bool = True) -> None:
    """`keep_unused` keeps a recent copy of the present files though no history is left, since it saves the next one."""
    store = Store(workspace_id)
    async with store.held(alone=True, seconds=3):
        rows = await pool.fetch(_ROWS, workspace_id)
        if expired := await in_thread(lambda _: _expired(store, rows)):
            await pool.execute("DELETE FROM operations WHERE id = ANY($1)", list(expired))
        left = [row for row in rows if row["id"] not in expired]
        trees = [row["tree"] for row in left]
        if left or (keep_unused and store.idle_seconds() < kept_for().total_seconds()):
            trees.append(store.latest())
        pulses = {PULSE + row["id"] for row in left if not row["finished"]}
        clones = await pool.fetch(_CLONES, workspace_id)
        trees += [tree for clone in clones for tree in clone["trees"]]
        kept = await in_thread(lambda _: pulses.union(*map(_contents, left + clones)))
        runs = await pool.fetch(_ORIGINS, workspace_id)
        if lost := await in_thread(lambda _: _keep_origins(store, runs, trees, kept)):
            await pool.execute("UPDATE runs SET origin = '', late_origin = false WHERE id = ANY($1)", lost)
        if await pool.fetchval(backups.IS_UNDER_WAY):
            raise TerretError(Kind.CONFLICT, "A backup is being made, which may still need these snapshots.")
        await in_thread(lambda _: store.sweep(kept))


async def keep_tidy(pool: Pool) -> None:
    kept_for()
    await every(pool, "snapshots", _EVERY_SECONDS, lambda: _tidy_all(pool), first_seconds=_FIRST_SECONDS)


async def _tidy_all(pool: Pool) -> None:
    """Tidies each store soon after it was written to, and once a day otherwise. Its lock has the time of the last."""
    for folder in list(stores_folder().glob("wsp_*")):
        try:
            lock = Store(folder.name).lock
            last = lock.stat().st_mtime if lock.exists() else 0
            if (folder.stat().st_mtime > last or time.time() > last + _DAY_SECONDS) and os.listdir(folder):
                await tidy(pool, folder.name)
                lock.touch()
        except Exception as error:
            log.warning("cannot tidy snapshots", workspace_id=folder.name, error=repr(error))


async def forget_session(pool: Pool, owner: str, session_id: str, workspace_id: str) -> None:
    """The session is about to be deleted. Tidying reads the workspace's whole history, so it is done only for cause."""
    had_snapshots = await pool.fetchval(
        """
        WITH gone AS (DELETE FROM operations WHERE session_id = $1 AND owner = $2 RETURNING true)
        SELECT EXISTS (SELECT FROM gone) OR (SELECT bool_or(origin <> '') FROM runs WHERE session_id = $1)
        """,
        *(session_id, owner),
    )
    if os.path.isdir(path := Store(workspace_id).path):
        # If a snapshot is being taken, this has the next round tidy it.
        os.utime(path)
        if had_snapshots:
            with suppress(TerretError):
                await tidy(pool, workspace_id, keep_unused=False)
