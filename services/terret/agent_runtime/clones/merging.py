"""Brings a clone up to date, and merges it into its workspace.

An edit made during a merge has it taken back and worked out again. Git hooks, `.terret/rules.toml`, nested
repositories' data, large files and a command's changes to paths that rules close are not merged, and keep the clone. So
does an ignored file that conflicts, where the workspace's version stays.
"""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from asyncpg import Record

from terret.agent_runtime.clones import contents, lines, making, place, trees, wording, writing
from terret.agent_runtime.clones.contents import CACHE, INSTALLED, Contents, Files, covering, differences
from terret.agent_runtime.clones.folders import written_in
from terret.agent_runtime.clones.place import Clone
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.undo import restoring
from terret.agent_runtime.undo.states import Change, State, is_folder, worth_listing
from terret.agent_runtime.undo.store import Damaged
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.limits import Limits
from terret.agent_runtime.workspace.text import printable
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.rules_file import RULES_FILE
from terret.v1 import claims_pb2 as pb

# An editor takes no lock, so it can change a file in the middle of a merge.
_TRIES = 3
# Stands in a listing for what is there and was not read.
UNREAD = State(0)
_BY_RULE = "a path rule closes it to commands"
_CONFLICT = "INSERT INTO conflicts (id, clone_id, path, reason, marked, sides) VALUES ($1, $2, $3, $4, $5, $6)"


@dataclass(frozen=True)
class _Plan:
    base: Files
    ours: Contents
    theirs: Contents
    merged: trees.Merged


async def update(pool: Pool, clone_id: str, closed: Limits) -> pb.CloneMerge:
    """Afterwards the clone holds what a merge would leave in the workspace, so a check can run on that."""
    return await _join(pool, await place.find(pool, clone_id), closed, merging=False, only_if_current=False)


async def merge(pool: Pool, clone_id: str, closed: Limits, only_if_current: bool = False) -> pb.CloneMerge:
    """It can be repeated. Where there are conflicts, it changes only the clone, as `update` does."""
    row = await place.find(pool, clone_id)
    if row["state"] == "removed" and row["merged"]:
        return pb.CloneMerge.FromString(row["merged"])
    return await _join(pool, row, closed, merging=True, only_if_current=only_if_current)


async def _join(pool: Pool, row: Record, closed: Limits, merging: bool, only_if_current: bool) -> pb.CloneMerge:
    try:
        async with place.locked(pool, row) as clone:
            theirs = await settled(clone)
            if standing := await unresolved(clone, theirs):
                return conflicted(clone, standing)
            for _ in range(_TRIES):
                result, failed = await _try(clone, theirs, closed, merging, only_if_current)
                if not failed:
                    if not (merging or result.conflicts):
                        await _note_updated(clone, await settled(clone) if result.files else theirs)
                    return result
                theirs = await settled(clone)
    except Damaged:
        raise TerretError(Kind.CONFLICT, f"The snapshot that {row['id']} was made from is damaged.") from None
    faults = listed([f"{printable(path)} ({why})" for path, why in failed.items()])
    raise TerretError(Kind.CONFLICT, f"Nothing was merged, since these cannot be written: {faults}.")


async def _note_updated(clone: Clone, found: Contents) -> None:
    name = await in_thread(lambda _: contents.put(clone.store, found.files | dict.fromkeys(found.unread, UNREAD)))
    await through_outages(lambda: clone.pool.execute("UPDATE clones SET updated = $2 WHERE id = $1", clone.id, name))


async def settled(clone: Clone) -> Contents:
    """Finishes an update that was cut off, and reads the clone."""
    await clone.reload()
    if clone.row["pending_in"] == "clone":
        await writing.carry_out(clone.pool, clone.row, clone.workspace.root)
        await clone.reload()
    found = await in_thread(clone.read)
    query = "UPDATE clones SET seen = $2, used_at = now() WHERE id = $1"
    await through_outages(lambda: clone.pool.execute(query, clone.id, found.tree))
    return found


async def _try(
    clone: Clone, theirs: Contents, closed: Limits, merging: bool, only_if_current: bool
) -> tuple[pb.CloneMerge, restoring.Conflicts]:
    pool, workspace = clone.pool, clone.workspace.origin
    async with place.workspace_locked(pool, clone.row["workspace_id"], workspace):
        await writing.finish_merges(pool, clone.row["workspace_id"], workspace.root)
        await clone.reload()
        plan = await in_thread(partial(_plan, clone, theirs, closed))
        if merging and not plan.merged.clashes:
            return await _into_workspace(clone, plan, only_if_current)
    return await _into_clone(clone, plan, closed)


def _plan(clone: Clone, theirs: Contents, closed: Limits, stopped: Callable[[], bool]) -> _Plan:
    store, base = clone.store, contents.get(clone.store, clone.row["base"])
    ours = contents.read(clone.workspace.origin, store, stopped)
    # An edit follows a file that the workspace has moved.
    followed = [Change(new, None, ours.files[new]) for new in trees.renames(base, ours.files).values()]
    changes = [*differences(base, theirs.files), *followed]
    # The rules were asked about what a file tool wrote, and a person may have approved it.
    judged = set(written_in(clone.id))
    refused = {c.path: _BY_RULE for c in changes if c.path not in judged and _is_closed(clone, closed, c)}
    refused |= {c.path: why for c in changes if (why := _refusal(clone, c))}
    return _Plan(base, ours, theirs, trees.merge(store, base, ours, theirs, refused))


def _is_closed(clone: Clone, closed: Limits, change: Change) -> bool:
    if is_folder(change.after) and not change.before:
        # It is needed for what a file tool wrote in it, and is left out if nothing in it is merged.
        return False
    workspace = clone.workspace.origin
    # A link could stand in for a closed folder.
    real, folder = f"{workspace.root}/{change.path}", any(s and not stat.S_ISREG(s.mode) for s in change[1:])
    return closed.hides(workspace, real, folder=folder) or closed.freezes(workspace, real, folder=folder)


def _refusal(clone: Clone, change: Change) -> str:
    """The clone's git has none of the workspace's settings, so its sandbox did not know what these protect."""
    workspace, path = clone.workspace.origin, change.path
    real = f"{workspace.root}/{path}"
    # Some file systems ignore letter case.
    if path.lower() == RULES_FILE or (RULES_FILE.startswith(f"{path.lower()}/") and not change.of_folder):
        return "only a person changes the rules"
    is_head = change.after and change.after.digest and os.path.basename(path).upper() == "HEAD"
    data = clone.store.get(change.after.digest) if is_head and change.after else b""
    try:
        workspace.check_changeable(path, Location(real, path, False), data)
    except TerretError:
        return "part of git's own data, settings or hooks"
    return "a private folder" if workspace.is_hidden(real) else ""


def left_behind(theirs: Contents) -> dict[str, str]:
    """What the clone holds that no merge can read, other than what tools remake."""
    return {
        printable(path): why for path, why in theirs.unread.items() if why not in (CACHE, INSTALLED) and path != ".git"
    }


def has_commits(clone: Clone) -> bool:
    return bool(making.refs_of(clone.workspace.root) != clone.row["refs"])


def _notes(clone: Clone, plan: _Plan) -> list[str]:
    left = left_behind(plan.theirs) | {printable(path): why for path, why in plan.merged.left.items()}
    return wording.not_merged(left) + [wording.COMMITS] * has_commits(clone)


def _as_base(plan: _Plan, files: Files, unread: dict[str, str]) -> Files:
    """What was not merged keeps its old base, and so still counts as a change."""
    unmerged = [path for path in plan.base if covering(unread, path)] if unread else []
    return contents.applied(files, [Change(p, None, plan.base.get(p)) for p in (*plan.merged.left, *unmerged)])


def _is_behind(plan: _Plan) -> bool:
    """Ignored files do not count, or a log that grows would hold up every merge."""
    return any(
        not (c.of_folder or c.path in plan.merged.left or c.path in plan.ours.ignored or c.path in plan.theirs.ignored)
        and not (covering(plan.theirs.unread, c.path) or covering(plan.ours.unread, c.path))
        for c in differences(plan.theirs.files, plan.merged.files)
    )


async def _into_workspace(clone: Clone, plan: _Plan, only_if_current: bool) -> tuple[pb.CloneMerge, dict[str, str]]:
    workspace, store = clone.workspace.origin, clone.store
    moves = differences(plan.ours.files, plan.merged.files)
    if moves and only_if_current and _is_behind(plan):
        return pb.CloneMerge(clone_id=clone.id, status=pb.CLONE_STATUS_BEHIND), {}
    changes, failed = await in_thread(lambda _: restoring.plan(workspace, store, moves))
    if not failed:
        base = await in_thread(lambda _: contents.put(store, _as_base(plan, plan.theirs.files, plan.theirs.unread)))
        await through_outages(lambda: writing.begin(clone.pool, clone.id, "workspace", changes, base))
        await clone.reload()
        failed = await writing.carry_out(clone.pool, clone.row, workspace.root, or_nothing=True)
        await clone.reload()
    files = pb.CloneMerge.FromString(clone.row["merged"]).files
    notes = await in_thread(lambda _: _notes(clone, plan))
    return pb.CloneMerge(clone_id=clone.id, status=pb.CLONE_STATUS_MERGED, files=files, notes=notes), failed


async def _into_clone(clone: Clone, plan: _Plan, closed: Limits) -> tuple[pb.CloneMerge, restoring.Conflicts]:
    store, unread = clone.store, plan.theirs.unread | plan.ours.unread

    def is_private(path: str) -> bool:
        workspace = clone.workspace.origin
        return workspace.is_secret(real := f"{workspace.root}/{path}") or closed.hides(workspace, real)

    def prepare(_: object) -> tuple[list[Change], restoring.Conflicts, str, list[tuple[object, ...]]]:
        goal = trees.for_clone(store, plan.merged, plan.theirs.files, is_private)
        moves = differences(clone.as_on_disk(plan.theirs.files), clone.as_on_disk(goal))
        changes, failed = restoring.plan(clone.workspace, store, [m for m in moves if not covering(unread, m.path)])
        # What the clone could not be given must not look like something that it has deleted.
        shared = {path: state for path, state in plan.ours.files.items() if not covering(unread, path)}
        rows: list[tuple[object, ...]] = []
        for path, clash in plan.merged.clashes.items():
            sides = {name: state for name in ("base", "ours", "theirs") if (state := getattr(clash, name))}
            values = os.fsencode(path), clash.reason, bool(clash.marked), contents.put(store, sides)
            rows.append((new_id("cfl"), clone.id, *values))
        return changes, failed, contents.put(store, _as_base(plan, shared, unread)), rows

    changes, failed, base, rows = await in_thread(prepare)

    async def begin() -> None:
        async with clone.pool.acquire() as connection, connection.transaction():
            await writing.begin(connection, clone.id, "clone", changes, base)
            await connection.executemany(f"{_CONFLICT} ON CONFLICT DO NOTHING", rows)

    if not failed:
        await through_outages(begin)
        await clone.reload()
        failed = await writing.carry_out(clone.pool, clone.row, clone.workspace.root)
    if failed:
        await through_outages(lambda: clone.pool.execute("DELETE FROM conflicts WHERE clone_id = $1", clone.id))
    result = conflicted(clone, {path: clash.reason for path, clash in plan.merged.clashes.items()})
    result.files.extend(change.name for change in worth_listing(changes))
    return result, failed


def conflicted(clone: Clone, reasons: dict[str, str]) -> pb.CloneMerge:
    paths, status = sorted(reasons), pb.CLONE_STATUS_CONFLICTED if reasons else pb.CLONE_STATUS_UPDATED
    return pb.CloneMerge(
        clone_id=clone.id, status=status, conflicts=map(printable, paths), reasons=[reasons[path] for path in paths]
    )


async def unresolved(clone: Clone, found: Contents) -> dict[str, str]:
    """The conflicts that the clone still shows. The others are forgotten."""
    rows = await through_outages(lambda: clone.pool.fetch("SELECT * FROM conflicts WHERE clone_id = $1", clone.id))
    if not rows:
        return {}
    store = clone.store

    def markers(files: Files, path: str) -> int:
        state = files.get(path)
        return lines.markers_in(store.get(state.digest)) if state and stat.S_ISREG(state.mode) else 0

    def stands(row: Record, fresh: list[str]) -> bool:
        path = os.fsdecode(row["path"])
        if not row["marked"]:
            return path + trees.BESIDE in found.files or path + trees.BESIDE in found.unread
        # A line of seven equals signs may be the text's own.
        base, ours, theirs = (markers(contents.get(store, row["sides"]), side) for side in ("base", "ours", "theirs"))
        own = max(ours, theirs, ours + theirs - base)
        # The file may have been moved, markers and all.
        return any(markers(found.files, each) > own for each in ([path] if path in found.files else fresh))

    def still(_: object) -> list[Record]:
        fresh = list(found.files.keys() - contents.get(store, clone.row["base"]).keys())
        return [row for row in rows if stands(row, fresh)]

    standing = await in_thread(still)
    query = "DELETE FROM conflicts WHERE clone_id = $1 AND id <> ALL ($2)"
    await through_outages(lambda: clone.pool.execute(query, clone.id, [row["id"] for row in standing]))
    return {os.fsdecode(row["path"]): row["reason"] for row in standing}
