"""Makes a clone, puts runs in it, and removes it."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from asyncpg import UniqueViolationError

from terret.agent_runtime.clones import contents, making, merging, place, wording, writing
from terret.agent_runtime.clones.folders import clones_folder, folder_of
from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.undo.states import Change
from terret.agent_runtime.undo.store import Damaged, Store
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.background import stop_session
from terret.agent_runtime.workspace.deadline import kept_alive
from terret.agent_runtime.workspace.guard import lock_of
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.db import Connection, Pool, as_text, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.schedule import every
from terret.foundation.telemetry import log
from terret.v1.claims_pb2 import CLONE_STATUS_MERGED, CloneMerge

KEPT_FOR = timedelta(days=wording.KEPT_DAYS)
_EVERY_SECONDS = 600
_OPEN = """
UPDATE clones SET state = 'open', used_at = now()
WHERE workspace_id = $1 AND key = $2 AND owner = $3 AND state IN ('open', 'kept') RETURNING id
"""
_MADE = (
    "UPDATE clones SET state = 'open', base = $2, borrowed = $3, git_objects = $4, refs = $5, seen = $6 WHERE id = $1"
)
_ATTACH = """
UPDATE clones SET had_runs = true, updated = '', used_at = now() WHERE id = $1 AND state = 'open' RETURNING true
"""
_ABANDONED = """
SELECT id FROM clones c WHERE CASE state
    WHEN 'making' THEN created_at < now() - interval '1 hour'
    WHEN 'removed' THEN false
    ELSE had_runs AND NOT EXISTS (SELECT FROM runs WHERE clone_id = c.id) OR used_at < now() - $1::interval
        AND NOT EXISTS (SELECT FROM tasks WHERE id = c.key AND finished_at IS NULL)
        AND NOT EXISTS (SELECT FROM runs WHERE clone_id = c.id AND coalesce(finished_at, now()) > now() - $1::interval)
END
"""


async def make(pool: Pool, owner: str, workspace_id: str, key: str, label: str) -> str:
    """Gives the clone's id. The same key gives the same clone, until that is removed."""
    if clone_id := await through_outages(lambda: pool.fetchval(_OPEN, workspace_id, key, owner)):
        return str(clone_id)
    root, store, clone_id = await workspaces.root_of(pool, owner, workspace_id), Store(workspace_id), new_id("cln")
    async with kept_alive(place.DEADLINE_SECONDS) as deadline, store.held():
        workspace = await as_used_by(pool, owner, Workspace(root, {}, local_only=True, deadline=deadline))
        if any(secrets.within(home, str(root)) for home in (*workspace.homes, *secrets.terret_folders())):
            raise TerretError(Kind.INVALID, f"{root} holds the user's home or Terret's, which are never cloned.")
        query = "INSERT INTO clones (id, owner, workspace_id, key, label) VALUES ($1, $2, $3, $4, $5)"
        await pool.execute(query, clone_id, owner, workspace_id, key, as_text(label[:200]))
        try:
            async with place.workspace_locked(pool, workspace_id, workspace):
                await writing.finish_merges(pool, workspace_id, root)
                found = await in_thread(partial(contents.read, workspace, store))
                git = await in_thread(lambda _: making.git_of(workspace))
            made = await in_thread(partial(making.write, clone_id, workspace, store, found, git))
            await pool.execute(_MADE, clone_id, *made, found.tree)
        except UniqueViolationError:
            await remove(pool, clone_id)
            return await make(pool, owner, workspace_id, key, label)
        except (TerretError, OSError) as error:
            await remove(pool, clone_id)
            if isinstance(error, TerretError):
                raise TerretError(error.kind, f"No clone was made: {error.message.rstrip('.')}.") from None
            raise TerretError(Kind.CONFLICT, f"No clone was made: {error.strerror}.") from None
    return clone_id


async def attach(connection: Connection, clone_id: str, run_id: str) -> None:
    """In the transaction that starts the run, which then works in the clone."""
    if not await connection.fetchval(_ATTACH, clone_id):
        raise TerretError(Kind.NOT_FOUND, f"The clone {clone_id} has been removed.")
    await connection.execute("UPDATE runs SET clone_id = $1 WHERE id = $2", clone_id, run_id)


@asynccontextmanager
async def opened(pool: Pool, clone_id: str, environment: Mapping[str, str]) -> AsyncIterator[Workspace]:
    """For a program that is no run's, such as a check."""
    async with place.entered(pool, await place.find(pool, clone_id), environment) as clone:
        yield clone.workspace


async def unmerged(clone: place.Clone) -> tuple[list[Change], list[str]]:
    """Its changes, and in words what else it holds."""
    found = await in_thread(clone.read)
    base = await in_thread(lambda _: contents.get(clone.store, clone.row["base"]))
    changes = [c for c in contents.differences(base, found.files) if not contents.covering(found.unread, c.path)]
    others = [f"{path} ({why})" for path, why in sorted(merging.left_behind(found).items())]
    return changes, others + ["its commits"] * await in_thread(lambda _: merging.has_commits(clone))


async def finish(pool: Pool, clone_id: str) -> str:
    """Removes the clone if all of it is merged. Otherwise it is kept, and this says so. It can be repeated."""
    try:
        row = await place.find(pool, clone_id)
    except TerretError:
        return ""
    await _stop_commands(pool, clone_id)
    wanted = row["state"] != "removed" and folder_of(clone_id).exists()
    # What cannot be read may hold anything.
    with suppress(TerretError, Damaged):
        async with place.locked(pool, row) as clone:
            if clone.row["pending_in"] == "workspace":
                async with place.workspace_locked(pool, row["workspace_id"], clone.workspace.origin):
                    await writing.finish_merges(pool, row["workspace_id"], Path(row["path"]))
                await clone.reload()
            changes, others = await unmerged(clone)
            wanted = bool(others or clone.row["pending"] or any(not change.of_folder for change in changes))
    if not wanted:
        await remove(pool, clone_id, merged=row["state"] != "removed" or bool(row["merged"]))
        return ""
    query = "UPDATE clones SET state = 'kept', updated = '', used_at = now() WHERE id = $1 AND state = 'open'"
    await through_outages(lambda: pool.execute(query, clone_id))
    return wording.kept(clone_id)


async def _stop_commands(pool: Pool, clone_id: str) -> None:
    query = "SELECT DISTINCT session_id FROM runs WHERE clone_id = $1"
    for run in await through_outages(lambda: pool.fetch(query, clone_id)):
        await stop_session(run["session_id"])


async def remove(pool: Pool, clone_id: str, *, merged: bool = False) -> None:
    """The row stays for as long as its runs do, so that none of them can ever take the workspace for its clone."""
    query = """
    WITH conflicts AS (DELETE FROM conflicts WHERE clone_id = $1), claims AS (DELETE FROM claims WHERE clone_id = $1)
    UPDATE clones SET state = 'removed', used_at = now(), base = '', seen = '', next_base = '', pending = NULL,
        pending_in = NULL, updated = '', borrowed = '{}',
        merged = CASE WHEN merged <> '' AND $2::bytea <> '' THEN merged ELSE $2 END
    WHERE id = $1
    """
    # A merge that is repeated after this is told that it is done.
    result = CloneMerge(clone_id=clone_id, status=CLONE_STATUS_MERGED).SerializeToString() if merged else b""
    await through_outages(lambda: pool.execute(query, clone_id, result))
    await _stop_commands(pool, clone_id)
    await _remove_folder(folder_of(clone_id))


async def _remove_folder(folder: Path) -> None:
    for root in folder.glob("files/*"):
        lock_of(root).unlink(missing_ok=True)
    try:
        await disk.remove_tree(folder)
    except OSError as error:
        log.warning("cannot remove a clone", folder=str(folder), error=repr(error))


async def sweep(pool: Pool) -> None:
    """Removes clones whose time is up or whose sessions are deleted, and what a crash left of others."""
    for row in await pool.fetch(_ABANDONED, KEPT_FOR):
        await remove(pool, row["id"])
    await pool.execute(
        """
        DELETE FROM clones WHERE state = 'removed' AND (had_runs OR used_at < now() - interval '1 day')
            AND NOT EXISTS (SELECT FROM runs WHERE clone_id = clones.id)
        """
    )
    names = os.listdir(clones_folder()) if clones_folder().is_dir() else []
    known = await pool.fetch("SELECT id FROM clones WHERE id = ANY ($1) AND state <> 'removed'", names)
    for name in {*names} - {row["id"] for row in known}:
        await _remove_folder(folder_of(name))


async def keep_swept(pool: Pool) -> None:
    await every(pool, "clones", _EVERY_SECONDS, partial(sweep, pool), first_seconds=60)
