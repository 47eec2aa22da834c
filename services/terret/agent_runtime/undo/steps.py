"""What the loop calls around a change. Both `begin` and `end` can be repeated, by any worker."""

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import orjson
from asyncpg import Record

from terret.agent_runtime.clones.folders import note_written
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.undo import origins, pulse, snapshots
from terret.agent_runtime.undo.reading import LeftOut, born, look, off_limits
from terret.agent_runtime.undo.states import Change, merged, pack, unpack, worth_listing
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import as_text, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.telemetry import log
from terret.foundation.tool_names import EDIT_TOOLS
from terret.v1.events_pb2 import CONTEXT_KIND_RESTORED, ContextAdded, Event

_MAX_LEFT_OUT = 50
_MAX_NOTED_FILES = 50
_MAX_SUMMARY = 200

# A worker that has lost the run writes nothing.
_FENCED = "EXISTS (SELECT FROM runs WHERE id = $1 AND fence = $2)"
_BEGIN = f"""
INSERT INTO operations (run_id, call_id, id, owner, local_only, workspace_id, session_id, kind, summary,
                        changes, tree, left_out, blind)
SELECT $1, $3, $4, $5, $6, $7, $8, 'step', $9, $10, $11, $12, $13 WHERE {_FENCED}
ON CONFLICT (run_id, call_id) DO UPDATE
SET position = DEFAULT, summary = $9, changes = $10, tree = $11, left_out = $12, blind = $13
WHERE NOT operations.finished RETURNING id, EXISTS (SELECT FROM claims WHERE workspace_id = $7) AS claimed
"""
_BEGUN = """
SELECT *, ARRAY(
    SELECT changes FROM operations later
    WHERE workspace_id = step.workspace_id AND position > step.position AND finished AND NOT step.finished
    ORDER BY position
) AS since
FROM operations step WHERE run_id = $1 AND call_id = $2
"""
_FINISH = f"""
UPDATE operations SET finished = true, tree = '', changes = $4, files = $5, left_out = $6, blind = $7
WHERE id = $3 AND {_FENCED}
"""
_ORIGIN = "UPDATE runs SET origin = $3 WHERE id = $1 AND fence = $2 AND origin = ''"
_DROP = f"DELETE FROM operations WHERE id = $3 AND {_FENCED}"


@dataclass(frozen=True)
class _Seen:
    changes: list[Change] = field(default_factory=list)
    tree: str = ""
    left_out: list[str] = field(default_factory=list)
    blind: bool = False
    origin: str = ""


async def begin(turn: Turn, call: Call, summary: str, *, hooked: bool = False) -> None:
    """Snapshots the workspace before a call. It is called again for a call that did not get to start."""
    lease, store = turn.lease, Store(turn.lease.workspace_id)
    if lease.clone:
        # Undo knows a clone's work as one step, its merge.
        if path := written_by(turn.workspace, call):
            note_written(lease.clone_id, path)
        return

    async def record(seen: _Seen) -> None:
        place = lease.owner, lease.local_only, lease.workspace_id, turn.role.top_session_id or lease.session_id
        step = lease.run_id, lease.fence, as_text(call.called.call_id), new_id("stp"), *place
        found = as_text(summary[:_MAX_SUMMARY]), pack(seen.changes), seen.tree, seen.left_out, seen.blind
        if begun := await through_outages(lambda: turn.pool.fetchrow(_BEGIN, *step, *found)):
            pulse.start(turn.workspace, store, begun["id"])
            # Read here, so that a chat with no agents beside it pays for no query.
            turn.workspace.remembered["has claims"] = begun["claimed"]
        if seen.origin:
            await through_outages(lambda: turn.pool.execute(_ORIGIN, lease.run_id, lease.fence, seen.origin))
            turn.workspace.remembered["has origin"] = True

    if call.called.name in EDIT_TOOLS:
        # These change nothing but the file that they name, so only that is looked at.
        await _observe(
            turn, partial(_before_hooked_edit if hooked else _before_edit, turn.workspace, store, call), record
        )
    elif refused := turn.workspace.remembered.get("too large to snapshot"):
        await record(refused)
    else:
        await _observe(turn, partial(_before_command, turn.workspace, store), record)


async def end(turn: Turn, call: Call, reported: Sequence[str] = ()) -> list[str]:
    """Snapshots it afterwards, and gives the files that changed. After a crash it is called by the next worker.

    `reported` are the files that the tool itself saw change, ignored ones included.
    """
    lease, store = turn.lease, Store(turn.lease.workspace_id)
    if lease.clone:
        return list(reported)
    step = await through_outages(lambda: turn.pool.fetchrow(_BEGUN, lease.run_id, as_text(call.called.call_id)))
    if step is None:
        return []
    if step["finished"]:
        return _files(unpack(step["changes"]))

    async def record(seen: _Seen) -> None:
        row, left_out = (lease.run_id, lease.fence, step["id"]), seen.left_out[:_MAX_LEFT_OUT]
        if (more := len(seen.left_out) - _MAX_LEFT_OUT) > 0:
            left_out.append(f"{more:,} more files and folders")
        if seen.changes or left_out:
            found = pack(seen.changes), len(worth_listing(seen.changes)), left_out, seen.blind
            await through_outages(lambda: turn.pool.execute(_FINISH, *row, *found))
        else:
            await through_outages(lambda: turn.pool.execute(_DROP, *row))

    if step["left_out"]:
        await record(seen := _Seen(left_out=step["left_out"], blind=step["blind"]))
    else:
        seen = await _observe(turn, partial(_after, turn.workspace, store, step, reported), record)
    pulse.stop(turn.workspace, store, step["id"])
    await _tell(turn, seen)
    return _files(seen.changes)


async def _observe(
    turn: Turn, work: Callable[[Callable[[], bool]], _Seen], record: Callable[[_Seen], Awaitable[None]]
) -> _Seen:
    """A snapshot that fails is recorded as such, and the call goes on."""
    async with AsyncExitStack() as holding:
        try:
            await holding.enter_async_context(Store(turn.lease.workspace_id).held())
            seen = await in_thread(work)
        except Exception as error:
            seen = _Seen(left_out=[f"whatever it changed, since {_cause(error)}"], blind=True)
            if isinstance(error, TerretError) and error.kind is Kind.TOO_LARGE:
                turn.workspace.remembered["too large to snapshot"] = seen
        await record(seen)
    return seen


def _cause(error: Exception) -> str:
    if isinstance(error, TerretError):
        return error.message if error.kind is Kind.TOO_LARGE else f"the snapshot failed: {error.message.rstrip('.')}"
    log.warning("snapshot failed", exc_info=error)
    return f"the snapshot failed: {error.strerror if isinstance(error, OSError) else repr(error)}"


def _before_command(workspace: Workspace, store: Store, stopped: Callable[[], bool]) -> _Seen:
    tree = snapshots.take(workspace, store, stopped)
    if not (workspace.original or "has origin" in workspace.remembered):
        # Undo does not need it.
        with suppress(OSError):
            return _Seen(tree=tree, origin=origins.put(workspace, store, tree))
    return _Seen(tree=tree)


def written_by(workspace: Workspace, call: Call) -> str | None:
    """The file that a file tool's call is to change, with links resolved."""
    return _named_by(workspace, call) if call.called.name in EDIT_TOOLS else None


def _named_by(workspace: Workspace, call: Call) -> str:
    arguments = orjson.loads((call.decision and call.decision.arguments) or call.called.arguments)
    return os.path.relpath(workspace.locate(arguments["path"]).real, workspace.root)


def _before_edit(workspace: Workspace, store: Store, call: Call, _stopped: object) -> _Seen:
    path = _named_by(workspace, call)
    folders = list(accumulate(path.split("/")[:-1], "{}/{}".format))
    try:
        for folder in folders:
            if why := off_limits(workspace, *os.path.split(f"{workspace.root}/{folder}"), is_folder=True):
                raise LeftOut(f"in {why}")
        before = look(workspace.root, path, store.put)
    except LeftOut as why:
        return _Seen(left_out=[f"{printable(path)} ({why})"])
    store.add_named(path)
    missing = [] if before else [folder for folder in folders if not os.path.lexists(f"{workspace.root}/{folder}")]
    return _Seen([*(Change(folder, None, None) for folder in missing), Change(path, before, None)])


def _before_hooked_edit(workspace: Workspace, store: Store, call: Call, stopped: Callable[[], bool]) -> _Seen:
    """A hook can change any file. Where a snapshot of them all cannot be had, the edit itself can still be undone."""
    named = _before_edit(workspace, store, call, stopped)
    with suppress(TerretError):
        return named if named.left_out else _before_command(workspace, store, stopped)
    return named


def _after(
    workspace: Workspace, store: Store, step: Record, reported: Sequence[str], stopped: Callable[[], bool]
) -> _Seen:
    changes: list[Change] = []
    left_out: list[str] = []
    if before := step["tree"]:
        after = snapshots.take(workspace, store, stopped, since=before)
        changes, left_out = snapshots.compare(store, before, after, reported)
    for named in unpack(step["changes"]):
        try:
            changes.append(named._replace(after=look(workspace.root, named.path, store.put)))
        except LeftOut as why:
            left_out.append(f"{printable(named.path)} ({why})")
    # After a crash, another session may have had the workspace first. Its step saw how this one left things.
    left = {change.path: change.before for later in reversed(step["since"]) for change in unpack(later)}
    own, last_write = [], pulse.last_write(store, step["id"])
    began, kept = pulse.began(store, step["id"]), {change.before.digest for change in changes if change.before}
    for change in changes:
        if change.path in left:
            own.append(change._replace(after=left[change.path]))
        elif last_write < time.time() and _written_since(workspace, change, last_write):
            left_out.append(f"{change.name} (edited after the step was cut off)")
        elif _moved_in(workspace, change, began, kept):
            left_out.append(f"{change.name} (moved here from a place that is left out)")
        else:
            own.append(change)
    return _Seen([change for change in own if change.before != change.after], left_out=left_out)


def _written_since(workspace: Workspace, change: Change, moment: float) -> bool:
    """A deletion cannot be dated, and undoing one overwrites nothing."""
    if change.of_folder or change.after in (None, change.before):
        return False
    try:
        return os.lstat(f"{workspace.root}/{change.path}").st_ctime > moment
    except OSError:
        return True


def _moved_in(workspace: Workspace, change: Change, began: float, kept: set[str]) -> bool:
    """It looks new but is older than the step, and undo would put it back nowhere: it would delete the only copy."""
    if change.before or not change.after or change.of_folder or change.after.digest in kept:
        return False
    try:
        status = os.lstat(path := f"{workspace.root}/{change.path}")
    except OSError:
        return False
    return status.st_nlink == 1 and status.st_mtime < began and 0 < born(path) < began


def _files(changes: list[Change]) -> list[str]:
    return [change.name for change in changes if not change.of_folder]


async def _tell(turn: Turn, seen: _Seen) -> None:
    """Says each thing once in a run."""
    told = turn.workspace.remembered.setdefault("told of left out", set())
    if not (news := [item for item in seen.left_out if item not in told]):
        return
    told.update(news)
    if seen.blind:
        text = f"This step cannot be undone{news[0].removeprefix('whatever it changed')}."
    else:
        text = f"Undo does not cover this step's changes to {listed(news)}."
    await turn.writer.append(notice(text))


async def restored_note(turn: Turn) -> list[Event]:
    """Tells the model of operations since `turn.view.told_of_operation`."""
    query = "SELECT id, changes FROM operations WHERE session_id = $1 AND kind <> 'step' AND id > $2 ORDER BY id"
    rows = await through_outages(lambda: turn.pool.fetch(query, turn.lease.session_id, turn.view.told_of_operation))
    changes = worth_listing(merged(change for row in rows for change in unpack(row["changes"])))
    if not changes:
        return []
    lines = [
        f"- {orjson.dumps(change.name).decode()} was {'put back' if change.after else 'removed'}"
        for change in changes[:_MAX_NOTED_FILES]
    ]
    if (more := len(changes) - _MAX_NOTED_FILES) > 0:
        lines.append(f"- and {more:,} more")
    text = (
        "<note>The user used undo, redo or restore, so these files are no longer as you left them. Read one again "
        "before you rely on it, and do not make the changes again unless you are asked to.\n{}</note>"
    ).format("\n".join(lines))
    return [Event(context_added=ContextAdded(kind=CONTEXT_KIND_RESTORED, text=text, digest=rows[-1]["id"]))]
