"""The files that a run left, read from the snapshots."""

import asyncio
import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.review.patches import Blob, file_patch
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.agent_runtime.undo.diffs import file_change, secret_test
from terret.agent_runtime.undo.retention import kept_for
from terret.agent_runtime.undo.selection import OF_RUN, Scope, left_out_of
from terret.agent_runtime.undo.states import Change, State, is_folder, merged, pack, unpack
from terret.agent_runtime.undo.store import Damaged, Store
from terret.agent_runtime.workspace.text import digest
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import page_of
from terret.v1 import run_review_pb2 as pb
from terret.v1.runs_pb2 import Run

MAX_PATCHED_BYTES = 16 << 20
_PIECE_BYTES = 4 << 20
_PIECE_SECONDS = 3
_SECRET = "it may hold secrets"
_DAMAGED = str(Damaged().strerror)


class Artifacts:
    """Its methods read files, so they belong in a thread."""

    def __init__(self, run: Run, steps: Sequence[Record]) -> None:
        self._store = Store(run.workspace_id)
        self._workspace = Workspace(Path(run.workspace or NO_FOLDER), {}, local_only=True)
        each = [change for row in steps for change in unpack(row["changes"])]
        self._is_secret = secret_test(self._workspace, self._store, each)
        # A file that someone else edited between two steps has their edit too: it is as the run left it.
        whole: dict[str, Change] = {}
        for path, before, after in merged(each):
            whole[path] = Change(path, whole[path].before if path in whole else _file(before), _file(after))
        self._changes = [change for change in whole.values() if change.before != change.after]
        self._left_out = left_out_of(list(steps))
        if run.changed_files and not steps and run.HasField("finished_at"):
            kept = f"they are kept for {kept_for().days} days, and a fork's copy of a run has none"
            self._left_out.append(f"all of its files (it has no snapshots: {kept})")

    @classmethod
    async def of(cls, pool: Pool, run: Run) -> "Artifacts":
        steps = await Scope(pool, run.workspace_id, Path(run.workspace or NO_FOLDER), "").rows(OF_RUN, run.run_id)
        return await asyncio.to_thread(cls, run, steps)

    def page(self, limit: int, cursor: str) -> pb.ListArtifactsResponse:
        part, cursor = page_of(len(self._changes), limit, cursor)
        return pb.ListArtifactsResponse(
            artifacts=map(self._describe, self._changes[part]),
            next_cursor=cursor,
            left_out=self._left_out,
        )

    def _describe(self, change: Change) -> pb.Artifact:
        artifact = pb.Artifact(path=change.name, kind=file_change(change).kind)
        if change.after is None:
            artifact.withheld = "it was deleted"
        elif stat.S_ISLNK(change.after.mode):
            artifact.withheld = "it is a link"
        elif self._is_secret(change):
            artifact.withheld = _SECRET
        elif (size := self._store.size(change.after.digest)) < 0:
            artifact.withheld = _DAMAGED
        else:
            artifact.size_bytes = size
        return artifact

    def read(self, path: str, offset: int) -> pb.ReadArtifactResponse:
        change = next((change for change in self._changes if change.name == path), None)
        if change is None:
            raise TerretError(
                Kind.NOT_FOUND, f"The run's snapshots have no file {path[:200]}. See `terret runs files`."
            )
        if (why := self._describe(change).withheld) or not change.after:
            raise TerretError(Kind.FORBIDDEN if why == _SECRET else Kind.NOT_FOUND, f"{path} cannot be read: {why}.")
        try:
            data = self._store.get(change.after.digest)
        except Damaged:
            raise TerretError(Kind.NOT_FOUND, f"{path} cannot be read: {_DAMAGED}.") from None
        end = offset + _PIECE_BYTES
        return pb.ReadArtifactResponse(
            data=data[offset:end], next_offset=end if end < len(data) else 0, version=change.after.digest
        )

    def patch(self, offset: int) -> pb.ReadPatchResponse:
        """`offset` counts files."""
        piece = pb.ReadPatchResponse(version=digest(pack(self._changes)), left_out=[] if offset else self._left_out)
        # git takes a patch's paths from the top of the repository, wherever in it the patch is applied.
        repository = self._workspace.find_repository()
        folder = str(self._workspace.root)[len(repository.top) + 1 :] if repository else ""
        give_up, data = time.monotonic() + _PIECE_SECONDS, bytearray()
        for place, change in enumerate(self._changes[offset:], offset):
            if place > offset and (len(data) > _PIECE_BYTES or time.monotonic() > give_up):
                piece.next_offset = place
                break
            states = change.before, change.after
            if self._is_secret(change):
                piece.left_out.append(f"{change.name} ({_SECRET})")
            elif any(self._store.size(state.digest) > MAX_PATCHED_BYTES for state in states if state):
                piece.left_out.append(f"{change.name} (over {MAX_PATCHED_BYTES >> 20} MiB)")
            else:
                try:
                    old, new = (state and Blob(state.mode, self._store.get(state.digest)) for state in states)
                    data += file_patch(os.path.join(folder, change.path), old, new)
                except Damaged:
                    piece.left_out.append(f"{change.name} ({_DAMAGED})")
        # A name may have a line break, after which the rest of it would be read as a part of the patch.
        piece.data = "".join(f"# Left out: {' '.join(what.split())}\n" for what in piece.left_out).encode() + data
        return piece


def _file(state: State | None) -> State | None:
    return None if is_folder(state) else state
