"""The RPCs about changes to a workspace."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.store import facts
from terret.agent_runtime.undo import diffs, operations
from terret.agent_runtime.undo.reading import LeftOut, look
from terret.agent_runtime.undo.selection import OF_RUN, Scope, describe, find_scope, left_out_of, refuse_both
from terret.agent_runtime.undo.states import Change, merged, unpack, worth_listing
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.agent_runtime.workspace.text import digest
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text, page_size, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after, number_in
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import undo_pb2 as pb

# The gateway waits for 15.
_ANSWER_SECONDS = 12


@dataclass(frozen=True)
class UndoHandlers:
    pool: Pool
    bus: Bus
    # An operation goes on to its end, even if its caller leaves.
    _running: set[asyncio.Task[pb.Restoration]] = field(default_factory=set, init=False)

    def table(self) -> Handlers:
        return {
            pb.ListOperationsRequest: self.list_operations,
            pb.GetDiffRequest: self.diff,
            pb.UndoRequest: self.undo,
            pb.RedoRequest: self.redo,
            pb.RestoreRequest: self.restore,
        }

    async def list_operations(self, request: pb.ListOperationsRequest, caller: Caller) -> pb.ListOperationsResponse:
        scope = await find_scope(self.pool, caller.owner, request.workspace_id, request.session_id)
        size, before = page_size(request.limit), number_in(request.cursor or "9" * 18)
        tail = f"ORDER BY position DESC LIMIT {size + 1}"
        of_run = OF_RUN if request.run_id else "$3 = ''"
        rows = await scope.rows(f"{of_run} AND position < $4", as_text(request.run_id), before, tail=tail)
        next_cursor = cursor_after(rows, size, lambda last: str(last["position"]))
        query = "SELECT id, left(prompt, 200) AS prompt FROM runs WHERE id = ANY($1)"
        runs = await self.pool.fetch(query, list({row["run_id"] for row in rows}))
        prompts = {run["id"]: run["prompt"] for run in runs}
        listed = [_operation(row, prompts.get(row["run_id"], "")) for row in rows[:size]]
        return pb.ListOperationsResponse(operations=listed, next_cursor=next_cursor)

    async def diff(self, request: pb.GetDiffRequest, caller: Caller) -> pb.Diff:
        scope = await find_scope(self.pool, caller.owner, request.workspace_id, request.session_id)
        refuse_both(request.run_id, request.step_id)
        if request.offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        run_id = request.run_id
        if request.step_id:
            rows = [await scope.one(request.step_id)]
            subject = describe(rows[0])
        elif request.session_id and not run_id:
            subject, rows = "this session", await scope.rows("true")
        elif run_id := run_id or await scope.latest_run():
            subject, rows = await scope.run(run_id)
        else:
            return pb.Diff()

        def render() -> pb.Diff:
            changes = worth_listing(merged(change for row in rows for change in unpack(row["changes"])))
            workspace = Workspace(scope.root, {}, local_only=True)
            page = diffs.page(workspace, Store(scope.workspace_id), changes, request.offset, request.stat)
            for file, change in zip(page.files, changes[request.offset :] if request.compare else (), strict=False):
                file.taken_back, file.changed_since = _compared(scope.root, change)
            return page

        shown = await asyncio.to_thread(render)
        shown.MergeFrom(pb.Diff(subject=subject, run_id=run_id, left_out=left_out_of(rows)))
        return shown

    async def undo(self, request: pb.UndoRequest, caller: Caller) -> pb.Restoration:
        scope = await find_scope(self.pool, caller.owner, request.workspace_id, request.session_id)
        find = partial(operations.to_undo, scope, request.run_id, request.step_id, request.path)
        return await self._perform(scope, "undo", find, request.skip_conflicts)

    async def redo(self, request: pb.RedoRequest, caller: Caller) -> pb.Restoration:
        scope = await find_scope(self.pool, caller.owner, request.workspace_id, request.session_id)
        find = partial(operations.to_redo, scope, request.run_id)
        return await self._perform(scope, "redo", find, request.skip_conflicts)

    async def restore(self, request: pb.RestoreRequest, caller: Caller) -> pb.Restoration:
        scope = await find_scope(self.pool, caller.owner, request.workspace_id, request.session_id)
        if not request.step_id:
            raise TerretError(Kind.INVALID, "Name the step to restore to. See `terret steps`.")
        find = partial(operations.to_restore, scope, request.step_id, request.before)
        return await self._perform(scope, "restore", find, request.skip_conflicts)

    async def _perform(
        self, scope: Scope, kind: str, find: Callable[[], Awaitable[operations.Target]], skip_conflicts: bool
    ) -> pb.Restoration:
        async def perform() -> pb.Restoration:
            result = await operations.perform(scope, kind, find, skip_conflicts)
            await through_outages(lambda: facts.announce(self.pool, self.bus))
            return result

        task = asyncio.create_task(perform())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        await asyncio.wait([task], timeout=_ANSWER_SECONDS)
        if not task.done():
            raise TerretError(
                Kind.CONFLICT,
                f"The {kind} is taking over {_ANSWER_SECONDS} seconds, and goes on. Do not repeat it: "
                "`terret steps` lists it once it is found free of conflicts, and says when it is finished.",
            )
        try:
            return task.result()
        except Lapsed:
            raise TerretError(Kind.CONFLICT, f"The {kind} was cut off. Repeat it to finish it.") from None


def _compared(root: Path, change: Change) -> tuple[bool, bool]:
    """Whether the file is now as it was before the change, and whether it is some third way."""
    try:
        now = look(root, change.path, digest)
    except (LeftOut, OSError):
        return False, True
    return now == change.before, now not in (change.before, change.after)


def _operation(row: Record, prompt: str) -> pb.Operation:
    same = "session_id", "run_id", "summary", "files", "undone", "left_out", "created_at", "finished"
    kind = enum_number(pb.OperationKind, row["kind"])
    return pb.Operation(operation_id=row["id"], kind=kind, prompt=prompt, **{name: row[name] for name in same})
