"""The RPCs about clones and their conflicts."""

import asyncio
import os
from dataclasses import dataclass

from asyncpg import Record

from terret.agent_runtime.clones import lifecycle, place, resolving
from terret.agent_runtime.clones.folders import as_cloned
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.tasks.stuck import is_stuck
from terret.agent_runtime.undo import diffs
from terret.agent_runtime.undo.states import worth_listing
from terret.agent_runtime.undo.store import Damaged
from terret.agent_runtime.workspace.text import printable
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import claims_pb2 as pb
from terret.v1.undo_pb2 import Diff

_CLONES = """
SELECT t.*, path AS workspace, (SELECT count(*) FROM conflicts WHERE clone_id = t.id) AS conflicts
FROM clones t JOIN workspaces ON workspaces.id = workspace_id WHERE t.owner = $1 AND state IN ('open', 'kept')
"""
_CONFLICTS = """
SELECT t.*, workspace_id, key, label, workspaces.path AS workspace,
    EXISTS (SELECT FROM runs WHERE clone_id = t.clone_id AND finished_at IS NULL) AS agent_at_work
FROM conflicts t JOIN clones ON clones.id = clone_id JOIN workspaces ON workspaces.id = workspace_id
WHERE clones.owner = $1
"""


@dataclass(frozen=True)
class CloneHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListConflictsRequest: self.list_conflicts,
            pb.GetConflictRequest: self.get_conflict,
            pb.ResolveConflictRequest: self.resolve,
            pb.ListClonesRequest: self.list_clones,
            pb.GetCloneDiffRequest: self.diff,
            pb.MergeCloneRequest: self.merge,
            pb.DiscardCloneRequest: self.discard,
        }

    async def _page(
        self, select: str, request: pb.ListClonesRequest | pb.ListConflictsRequest, caller: Caller
    ) -> tuple[list[Record], str]:
        if request.workspace_id:
            await workspaces.root_of(self.pool, caller.owner, request.workspace_id)
        size, cursor = page_size(request.limit), as_text(request.cursor) or "~"
        there = equal_if_given("workspace_id", "$2", request.workspace_id)
        query = f"{select} AND {there} AND t.id < $3 ORDER BY t.id DESC LIMIT $4"
        rows = await self.pool.fetch(query, caller.owner, request.workspace_id, cursor, size + 1)
        return rows[:size], cursor_after(rows, size, lambda last: last["id"])

    async def _conflict(self, conflict_id: str, caller: Caller) -> Record:
        if row := await self.pool.fetchrow(f"{_CONFLICTS} AND t.id = $2", caller.owner, as_text(conflict_id)):
            return row
        raise TerretError(Kind.NOT_FOUND, f"There is no conflict {conflict_id[:60]}. See `terret conflicts list`.")

    async def _kept(self, clone_id: str, caller: Caller) -> Record:
        if not (row := await self.pool.fetchrow(f"{_CLONES} AND t.id = $2", caller.owner, as_text(clone_id))):
            raise TerretError(Kind.NOT_FOUND, f"There is no clone {clone_id[:60]}. See `terret clones list`.")
        if row["state"] != "kept":
            raise TerretError(Kind.CONFLICT, f'This clone is in use by "{row["label"]}". Cancel that first.')
        return row

    async def list_conflicts(self, request: pb.ListConflictsRequest, caller: Caller) -> pb.ListConflictsResponse:
        rows, cursor = await self._page(_CONFLICTS, request, caller)
        return pb.ListConflictsResponse(conflicts=map(_conflict, rows), next_cursor=cursor)

    async def get_conflict(self, request: pb.GetConflictRequest, caller: Caller) -> pb.MergeConflictDetail:
        row = await self._conflict(request.conflict_id, caller)
        try:
            shown = await asyncio.to_thread(resolving.detail, row)
        except Damaged:
            raise TerretError(Kind.NOT_FOUND, "This conflict's stored versions are missing or damaged.") from None
        shown.conflict.CopyFrom(_conflict(row))
        return shown

    async def resolve(self, request: pb.ResolveConflictRequest, caller: Caller) -> pb.CloneMerge:
        row = await self._conflict(request.conflict_id, caller)
        if request.take not in (pb.CONFLICT_CHOICE_OURS, pb.CONFLICT_CHOICE_THEIRS, pb.CONFLICT_CHOICE_TEXT):
            raise TerretError(Kind.INVALID, "take must be ours (the workspace's), theirs (the agent's) or text.")
        if request.text and request.take != pb.CONFLICT_CHOICE_TEXT:
            raise TerretError(Kind.INVALID, "Take a side or give the text, not both.")
        if row["agent_at_work"]:
            raise TerretError(Kind.CONFLICT, f'"{row["label"]}" is resolving this itself. Wait for it, or cancel it.')
        # A caller that leaves must not stop it between the choice and the merge.
        return await asyncio.shield(resolving.resolve(self.pool, self.peers, row, request))

    async def list_clones(self, request: pb.ListClonesRequest, caller: Caller) -> pb.ListClonesResponse:
        rows, cursor = await self._page(_CLONES, request, caller)
        return pb.ListClonesResponse(clones=map(_clone, rows), next_cursor=cursor)

    async def diff(self, request: pb.GetCloneDiffRequest, caller: Caller) -> Diff:
        row = await place.find(self.pool, request.clone_id, caller.owner)
        if request.offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        async with place.entered(self.pool, row, {}) as clone, clone.store.held():
            changes, others = await lifecycle.unmerged(clone)
            values = clone.workspace.origin, clone.store, worth_listing(changes), request.offset, False
            shown = await asyncio.to_thread(diffs.page, *values)
        shown.MergeFrom(Diff(subject=f'the clone of "{row["label"]}"', left_out=others))
        return shown

    async def merge(self, request: pb.MergeCloneRequest, caller: Caller) -> pb.CloneMerge:
        row = await place.find(self.pool, request.clone_id, caller.owner)
        if row["state"] != "removed":
            if await is_stuck(self.pool, row["key"]):
                return await resolving.hand_back(self.pool, row)
            await self._kept(request.clone_id, caller)
        return await asyncio.shield(resolving.merge_and_finish(self.pool, self.peers, request.clone_id))

    async def discard(self, request: pb.DiscardCloneRequest, caller: Caller) -> pb.WorkspaceClone:
        row = await self._kept(request.clone_id, caller)
        await lifecycle.remove(self.pool, row["id"])
        return _clone(row)


def _conflict(row: Record) -> pb.MergeConflict:
    same = "workspace_id", "workspace", "clone_id", "label", "key", "reason", "created_at", "agent_at_work"
    path = printable(os.fsdecode(row["path"]))
    return pb.MergeConflict(conflict_id=row["id"], path=path, **{name: row[name] for name in same})


def _clone(row: Record) -> pb.WorkspaceClone:
    same, kept = ("workspace_id", "workspace", "label", "key", "conflicts", "created_at"), row["state"] == "kept"
    return pb.WorkspaceClone(
        clone_id=row["id"],
        path=str(as_cloned(row["id"], row["workspace"], (), "")[0]),
        kept=kept,
        expires_at=row["used_at"] + lifecycle.KEPT_FOR if kept else None,
        **{name: row[name] for name in same},
    )
