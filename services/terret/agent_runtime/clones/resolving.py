"""Shows a conflict to a person, and applies their choice to the clone."""

import os
import stat
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.clones import contents, lifecycle, lines, merging, place, trees, writing
from terret.agent_runtime.clones.closed import closed_to
from terret.agent_runtime.clones.contents import Files
from terret.agent_runtime.tasks import stuck
from terret.agent_runtime.undo import diffs, restoring
from terret.agent_runtime.undo.states import Change, State
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.v1 import claims_pb2 as pb

_SIDES = "base", "ours", "theirs"
_MAX_SHOWN_BYTES = 512 << 10


def detail(row: Record) -> pb.MergeConflictDetail:
    store, path = Store(row["workspace_id"]), os.fsdecode(row["path"])
    sides, shown = contents.get(store, row["sides"]), pb.MergeConflictDetail()
    versions = [Change(path, sides.get("base"), sides.get(side)) for side in ("ours", "theirs")]
    secret = any(map(diffs.secret_test(Workspace(Path(row["workspace"]), {}, True), store, versions), versions))
    for name, state in sides.items():
        getattr(shown, name).CopyFrom(_side(store, state, secret))
    if row["marked"] and not any(getattr(shown, name).withheld for name in _SIDES):
        base, ours, theirs = (store.get(sides[name].digest) if name in sides else b"" for name in _SIDES)
        shown.text = printable(decode(lines.merge(base, ours, theirs)[0], path).text)
    return shown


def _side(store: Store, state: State, secret: bool) -> pb.ConflictSide:
    if not state.digest:
        why = "a folder"
    elif secret:
        why = "may hold secrets"
    elif store.size(state.digest) > _MAX_SHOWN_BYTES:
        why = f"over {_MAX_SHOWN_BYTES >> 10} KiB"
    elif stat.S_ISLNK(state.mode):
        why = f"a link to {printable(os.fsdecode(store.get(state.digest)))}"
    else:
        try:
            return pb.ConflictSide(exists=True, text=printable(decode(store.get(state.digest), "").text))
        except TerretError:
            why = "binary"
    return pb.ConflictSide(exists=True, withheld=why)


def _chosen(store: Store, row: Record, files: Files, workspace: Files, request: pb.ResolveConflictRequest) -> Files:
    """What is to be at the conflict's path, and in it. `workspace` is as it was at the conflict."""
    path, sides = os.fsdecode(row["path"]), contents.get(store, row["sides"])
    base, ours, theirs = (sides.get(name) for name in _SIDES)
    if request.take == pb.CONFLICT_CHOICE_TEXT:
        like = next((state for state in (files.get(path), ours) if state and stat.S_ISREG(state.mode)), None)
        return {
            path: State(like.mode if like else stat.S_IFREG | 0o644, store.put(_encoded(store, like, request.text)))
        }
    side: lines.Side = "ours" if request.take == pb.CONFLICT_CHOICE_OURS else "theirs"
    if (state := sides.get(side)) and stat.S_ISDIR(state.mode):
        return trees.under(workspace if side == "ours" else files, path, path)
    merged = trees.merge_file(store, base, ours, theirs, side) if row["marked"] else state
    return {path: merged} if isinstance(merged, State) else {}


def _encoded(store: Store, like: State | None, text: str) -> bytes:
    """A text box has neither the file's encoding nor its line endings."""
    try:
        old = decode(store.get(like.digest) if like else b"", "")
    except TerretError:
        return text.encode()
    if "\ufffd" in text and printable(old.text) != old.text:
        raise TerretError(Kind.INVALID, "The file has bytes that are not UTF-8, which text would destroy. Take a side.")
    if "\r" not in text and old.text.count("\r\n") * 2 > old.text.count("\n"):
        text = text.replace("\n", "\r\n")
    return old.encode(text.removeprefix("\ufeff") if old.mark else text)


async def resolve(pool: Pool, peers: Peers, row: Record, request: pb.ResolveConflictRequest) -> pb.CloneMerge:
    path, clone_id = os.fsdecode(row["path"]), row["clone_id"]
    async with place.locked(pool, await place.find(pool, clone_id)) as clone:
        found, store = await merging.settled(clone), clone.store
        if not await pool.fetchval("SELECT true FROM conflicts WHERE id = $1", row["id"]):
            raise TerretError(Kind.NOT_FOUND, "That conflict has just been resolved.")

        def plan(_: object) -> tuple[list[Change], restoring.Conflicts]:
            base, sides = contents.get(store, clone.row["base"]), contents.get(store, row["sides"])
            chosen = _chosen(store, row, found.files, base, request)
            if request.take == pb.CONFLICT_CHOICE_TEXT:
                own = sum(lines.markers_in(store.get(s.digest)) for n, s in sides.items() if s.digest and n != "base")
                if lines.markers_in(request.text.encode()) > own:
                    raise TerretError(Kind.INVALID, "The text still has conflict markers. Remove them, or take a side.")
            now = trees.under(found.files, path, path) | trees.under(found.files, *[path + trees.BESIDE] * 2)
            return restoring.plan(clone.workspace, store, contents.differences(*map(clone.as_on_disk, (now, chosen))))

        changes, failed = await in_thread(plan)
        if not failed:
            await writing.begin(pool, clone_id, "clone", changes, clone.row["base"])
            await clone.reload()
            failed = await writing.carry_out(pool, clone.row, clone.workspace.root)
        if failed:
            raise TerretError(Kind.CONFLICT, f"{printable(path)} cannot be written: {next(iter(failed.values()))}.")
        async with pool.acquire() as connection, connection.transaction():
            await connection.execute("DELETE FROM conflicts WHERE id = $1", row["id"])
            others = await connection.fetch("SELECT path, reason FROM conflicts WHERE clone_id = $1", clone_id)
            if others or await stuck.resume(connection, clone.row["key"]):
                return merging.conflicted(clone, {os.fsdecode(other["path"]): other["reason"] for other in others})
    return await merge_and_finish(pool, peers, clone_id)


async def hand_back(pool: Pool, row: Record) -> pb.CloneMerge:
    """For a stuck task's clone, which a person may have mended by hand. Its task checks and merges it."""
    async with place.locked(pool, row) as clone:
        if not (standing := await merging.unresolved(clone, await merging.settled(clone))):
            async with pool.acquire() as connection, connection.transaction():
                await stuck.resume(connection, row["key"])
        return merging.conflicted(clone, standing)


async def merge_and_finish(pool: Pool, peers: Peers, clone_id: str) -> pb.CloneMerge:
    result = await merging.merge(pool, clone_id, await closed_to(pool, peers, clone_id))
    if note := await lifecycle.finish(pool, clone_id):
        result.notes.append(note)
    return result
