"""Undo, redo and restore. Each takes entries of the log back, and becomes an entry itself."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from asyncpg import Record

from terret.agent_runtime.checks.store import ask_to_give_way
from terret.agent_runtime.store import facts
from terret.agent_runtime.store.sessions import still_busy
from terret.agent_runtime.undo import restoring
from terret.agent_runtime.undo.diffs import file_change
from terret.agent_runtime.undo.selection import Scope, describe, left_out_of, refuse_both
from terret.agent_runtime.undo.states import Change, pack, unpack, worth_listing
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace import watch
from terret.agent_runtime.workspace.deadline import kept_alive
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.undo_pb2 import Conflict, Restoration

_LOCK_SECONDS = 5
# A frozen worker loses the workspace's lock after this long.
_DEADLINE_SECONDS = 6

_BEGIN = """
INSERT INTO operations (id, owner, local_only, workspace_id, session_id, kind, summary, changes, files, undoes, redoes)
SELECT $1, owner, local_only, workspace_id, id, $3, $4, $5, $6, $7, $8 FROM sessions WHERE id = $2
ON CONFLICT (id) DO UPDATE SET kind = $3 RETURNING *
"""
_FINISH = """
WITH this AS (UPDATE operations SET finished = true, changes = $2, files = $3 WHERE id = $1 RETURNING undoes, redoes)
UPDATE operations SET undone = id = ANY(this.undoes) FROM this WHERE $4 AND id = ANY(this.undoes || this.redoes)
"""


@dataclass(frozen=True)
class Target:
    summary: str
    session_id: str
    # The entries to take back, oldest first.
    rows: list[Record]
    # Set where only one file of theirs is meant.
    path: str = ""


async def to_undo(scope: Scope, run_id: str, step_id: str, path: str = "") -> Target:
    target = await _whole(scope, run_id, step_id)
    if not path:
        return target
    files = {change.name: change.path for change in worth_listing(_moves(target.rows))}
    subject = target.summary.removeprefix("Undo ")
    if path not in files:
        raise TerretError(Kind.NOT_FOUND, f"No change to {path[:200]} by {subject} stands.")
    summary = f"Undo the change to {path} by {subject}"
    return replace(target, summary=summary, path=files[path] if len(files) > 1 else "")


async def _whole(scope: Scope, run_id: str, step_id: str) -> Target:
    refuse_both(run_id, step_id)
    if step_id:
        row = await scope.one(step_id)
        return Target(f"Undo {describe(row)}", row["session_id"], [row])
    if not (run_id := run_id or await scope.latest_run()):
        raise TerretError(Kind.CONFLICT, f"There is nothing to undo in {scope.root}.")
    name, steps = await scope.run(run_id)
    if not steps:
        raise TerretError(Kind.CONFLICT, f"There is nothing to undo: no change by {name} is on record.")
    # Named again, a run that is undone gets another try at the files that were skipped.
    return Target(f"Undo {name}", steps[0]["session_id"], [step for step in steps if not step["undone"]] or steps)


async def to_redo(scope: Scope, run_id: str = "") -> Target:
    if run_id:
        name, steps = await scope.run(run_id)
        undone = [step["id"] for step in steps if step["undone"]]
        row, place = await scope.latest("undoes && $3 AND NOT undone", undone), f"of {name}"
    else:
        row, place = await scope.latest("kind IN ('undo', 'restore') AND NOT undone"), f"in {scope.root}"
    if not row:
        raise TerretError(Kind.CONFLICT, f"There is nothing to redo {place}.")
    summary = row["summary"]
    summary = f"Redo{summary.removeprefix('Undo')}" if row["kind"] == "undo" else f"Take back: {summary}"
    return Target(summary, row["session_id"], [row])


async def to_restore(scope: Scope, step_id: str, before: bool) -> Target:
    step = await scope.one(step_id)
    rows = await scope.rows("session_id = $3 AND position >= $4", step["session_id"], step["position"] + (not before))
    return Target(f"Restore to {'before' if before else 'after'} {describe(step)}", step["session_id"], rows)


def _marks(kind: str, rows: list[Record]) -> dict[str, bool]:
    """Whether each entry is undone once `rows` are taken back."""
    marks: dict[str, bool] = {}
    for row in reversed(rows):
        marks |= dict.fromkeys(row["undoes"], False) | dict.fromkeys(row["redoes"], True)
        # A restore passes over earlier undos, which stay in line for redo behind it.
        if row["kind"] == "step" or kind != "restore":
            marks[row["id"]] = True
    return marks


async def perform(scope: Scope, kind: str, find: Callable[[], Awaitable[Target]], skip_conflicts: bool) -> Restoration:
    # First without the lock, which the session's own run may be holding.
    if not await scope.latest("NOT finished"):
        await _refuse_if_busy(scope, (await find()).session_id)
    store = Store(scope.workspace_id)
    async with _locked(scope) as workspace, store.held(seconds=_LOCK_SECONDS):
        if finished := await _finish_cut_off(scope, store, kind):
            return finished
        target = await find()
        await _refuse_if_busy(scope, target.session_id)
        changes, conflicts = await in_thread(lambda _: restoring.plan(workspace, store, _wanted(target)))
        result = Restoration(summary=target.summary, left_out=[] if target.path else left_out_of(target.rows))
        if conflicts and not skip_conflicts:
            return _with(result, [], conflicts)
        # Steps stand for as long as any of their files does.
        marks = {} if target.path else _marks(kind, target.rows)
        now = await scope.pool.fetch("SELECT id, undone FROM operations WHERE id = ANY($1)", list(marks))
        flipped = [row["id"] for row in now if row["undone"] != marks[row["id"]]]
        result.applied = True
        if not (changes or flipped):
            return _with(result, [], conflicts)
        values = new_id("opr"), target.session_id, kind, target.summary, pack(changes), len(worth_listing(changes))
        undoes, redoes = ([each for each in flipped if marks[each] == undone] for undone in (True, False))
        row = await through_outages(lambda: scope.pool.fetchrow(_BEGIN, *values, undoes, redoes))
        if row is None:
            raise TerretError(Kind.NOT_FOUND, "The session has been deleted.")
        result.operation_id = row["id"]
        done, failed = await _carry_out(scope, store, row, skip_conflicts)
        return _with(result, done, conflicts | failed)


def _moves(rows: list[Record]) -> list[Change]:
    return [change.inverted() for row in reversed(rows) for change in unpack(row["changes"])]


def _wanted(target: Target) -> list[Change]:
    """One file takes along the folders that came or went with it."""
    return [
        move
        for move in _moves(target.rows)
        if target.path in ("", move.path)
        or (target.path.startswith(f"{move.path}/") and move.of_folder and None in (move.before, move.after))
    ]


def _with(result: Restoration, done: list[Change], conflicts: restoring.Conflicts) -> Restoration:
    result.files.extend(map(file_change, worth_listing(done)))
    result.conflicts.extend(Conflict(path=printable(path), reason=conflicts[path]) for path in sorted(conflicts))
    return result


async def _carry_out(
    scope: Scope, store: Store, row: Record, skip_conflicts: bool
) -> tuple[list[Change], restoring.Conflicts]:
    done, failed = await watch.perform(restoring.apply, scope.root, store, unpack(row["changes"]))
    # Where a file could not be written, the steps still stand, so that the same command tries it again.
    await _finish(scope, row, done, whole=skip_conflicts or not failed)
    return done, failed


async def _finish(scope: Scope, row: Record, done: list[Change], whole: bool) -> None:
    values = row["id"], pack(done), len(worth_listing(done)), whole

    async def store() -> None:
        async with scope.pool.acquire() as connection, connection.transaction():
            await connection.execute(_FINISH, *values)
            await facts.after_undo(connection, row["undoes"] + row["redoes"])

    await through_outages(store)


async def _finish_cut_off(scope: Scope, store: Store, kind: str) -> Restoration | None:
    """Gives a result where the request is taken as a repeat of the one that was cut off."""
    everywhere = replace(scope, session_id="")
    if not (row := await everywhere.latest("NOT finished")):
        return None
    if await everywhere.rows("position > $3", row["position"], tail="LIMIT 1"):
        # Work has gone on from where it stopped, so it is only recorded as far as it came.
        changes = unpack(row["changes"])
        done = await in_thread(lambda _: restoring.already_done(scope.root, changes))
        await _finish(scope, row, done, whole=done == changes)
        return None
    await _refuse_if_busy(scope, row["session_id"])
    done, failed = await _carry_out(scope, store, row, skip_conflicts=False)
    if row["kind"] != kind or scope.session_id not in ("", row["session_id"]):
        return None
    summary = f"{row['summary']}, which had been cut off"
    return _with(Restoration(applied=True, operation_id=row["id"], summary=summary), done, failed)


async def _refuse_if_busy(scope: Scope, session_id: str) -> None:
    query = "SELECT id FROM runs WHERE session_id = $1 AND finished_at IS NULL"
    if run_id := await scope.pool.fetchval(query, session_id):
        raise still_busy(run_id, "Nothing was changed, since this session has a run at work.")


@asynccontextmanager
async def _locked(scope: Scope) -> AsyncIterator[Workspace]:
    if not scope.root.is_dir():
        raise TerretError(Kind.NOT_FOUND, f"The workspace {scope.root} is gone.")

    give_way = partial(ask_to_give_way, scope.pool, scope.workspace_id)
    async with kept_alive(_DEADLINE_SECONDS) as deadline, AsyncExitStack() as holding:
        workspace = Workspace(scope.root, {}, local_only=True, deadline=deadline)
        try:
            async with asyncio.timeout(_LOCK_SECONDS):
                await holding.enter_async_context(exclusive(workspace, give_way))
        except TimeoutError:
            raise TerretError(
                Kind.CONFLICT,
                "Nothing was changed, since a command, a check or another undo is changing this workspace. "
                "Try again when it has ended.",
            ) from None
        yield workspace
