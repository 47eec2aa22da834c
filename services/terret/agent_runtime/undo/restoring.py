"""Works out what can be put back without losing anyone's edit, and puts it back.

Copies are not flushed to disk one by one, so a power cut can damage recent ones. Each is checked against its digest,
and a damaged one is a conflict. A file that a step moved out of an uncovered place keeps its new name, as the only
copy. That takes a file system that records when a file was made.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from terret.agent_runtime.undo.reading import GITS, OPEN_FOLDER, LeftOut, look, off_limits
from terret.agent_runtime.undo.states import Change, State, is_folder, merged
from terret.agent_runtime.undo.store import Damaged, Store
from terret.agent_runtime.workspace import keeper, repository
from terret.agent_runtime.workspace.disk import Location, open_folder
from terret.agent_runtime.workspace.text import digest
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError

# Always the same, so that finishing a restore that was cut off also clears its draft away.
_DRAFT = ".terret-restoring"
_EDITED = "something else has changed it since"

# The reason for each path that is left as it is.
Conflicts = dict[str, str]


class _Conflict(Exception):
    pass


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror).lower()
    return f"it is now {error}" if isinstance(error, LeftOut) else str(error)


def plan(workspace: Workspace, store: Store, moves: Iterable[Change]) -> tuple[list[Change], Conflicts]:
    """Plays `moves` in order on what is there now. Gives one change for each path that ends up different."""
    chains: dict[str, list[Change]] = {}
    # Joined first, or a later edit that happens to equal one of the states in between would pass for the steps' own.
    for move in merged(moves):
        chains.setdefault(move.path, []).append(move)
    changes: dict[str, Change] = {}
    conflicts: Conflicts = {}
    checked: set[str] = set()
    # Folders come before what is in them.
    for path in sorted(chains):
        try:
            now = look(workspace.root, path, digest)
            if (goal := _follow(now, chains[path])) == now:
                continue
            _check_place(workspace, store, Change(path, now, goal), checked)
            if goal:
                _check_parents(workspace, path, changes)
            if now and now.digest and store.size(now.digest) <= 0:
                # Redo will need it.
                look(workspace.root, path, store.put)
            changes[path] = Change(path, now, goal)
        except (_Conflict, LeftOut, OSError) as error:
            conflicts[path] = _reason(error)
    _spare_full_folders(workspace, changes, conflicts)
    return list(changes.values()), conflicts


def _follow(state: State | None, chain: Sequence[Change]) -> State | None:
    if state == chain[-1].after:
        return state
    for move in chain:
        if state not in (move.before, move.after):
            raise _Conflict(_EDITED if state else "something else has removed it since")
        state = move.after
    return state


def _check_place(workspace: Workspace, store: Store, change: Change, checked: set[str]) -> None:
    """What was an ordinary folder when it was snapshotted may be git's or a private one by now."""
    path, root, goal = change.path, workspace.root, change.after
    folder = _parent(path)
    fresh = []
    while folder and folder not in checked:
        real = f"{root}/{folder}"
        if why := off_limits(workspace, *os.path.split(real), is_folder=True) or GITS * repository.is_git_dir(real):
            raise _Conflict(f"it is now inside {why}")
        fresh.append(folder)
        folder = _parent(folder)
    checked.update(fresh)
    if not goal:
        return
    if goal.digest and store.size(goal.digest) < 0:
        raise Damaged
    if os.path.basename(path).lower() in ("head", "objects", "refs", "commondir"):
        try:
            data = store.get(goal.digest) if goal.digest else b""
            workspace.check_changeable(path, Location(f"{root}/{path}", path, False), data)
        except TerretError:
            raise _Conflict(f"it would become {GITS}") from None


def _check_parents(workspace: Workspace, path: str, changes: dict[str, Change]) -> None:
    while path := _parent(path):
        state = changes[path].after if path in changes else look(workspace.root, path, digest)
        if is_folder(state):
            return
        if state:
            raise _Conflict("one of its folders is now a file or a link")


def _spare_full_folders(workspace: Workspace, changes: dict[str, Change], conflicts: Conflicts) -> None:
    """A folder stays for as long as anything stays in it."""
    for path, before, after in reversed(list(changes.values())):
        if not is_folder(before) or is_folder(after):
            continue
        try:
            inner = [changes.get(f"{path}/{name}") for name in os.listdir(f"{workspace.root}/{path}")]
        except OSError:
            inner = [None]
        if not all(change and not change.after for change in inner):
            del changes[path]
            if after:
                conflicts[path] = "it is now a folder with other files in it"


def apply(root: Path, store: Store, changes: Sequence[Change]) -> tuple[list[Change], Conflicts]:
    """Gives the changes that now hold. It can be repeated from any point. It runs in the lock's keeper."""
    failed: Conflicts = {}
    ordered = sorted(changes, key=lambda change: change.path)
    passes = (_clear, reversed(ordered)), (_create, ordered), (_set_folder_mode, reversed(ordered))
    for action, each in passes:
        for change in each:
            try:
                if change.path not in failed:
                    action(root, store, change)
            except (_Conflict, LeftOut, OSError) as error:
                failed[change.path] = _reason(error)
    return [change for change in ordered if change.path not in failed], failed


def already_done(root: Path, changes: Sequence[Change]) -> list[Change]:
    done = []
    for change in changes:
        with suppress(LeftOut, OSError):
            done += [change] * (look(root, change.path, digest) != change.before)
    return done


def _swaps_type(change: Change) -> bool:
    return change.before is not None and (not change.after or is_folder(change.before) != is_folder(change.after))


def _clear(root: Path, store: Store, change: Change) -> None:
    """Removes what is to go, and what a rename cannot replace."""
    if not _swaps_type(change):
        return
    now = look(root, change.path, digest)
    if now is None or now == change.after or (is_folder(now) and is_folder(change.after)):
        return
    if now != change.before:
        raise _Conflict(_EDITED)
    parent, name = os.path.split(f"{root}/{change.path}")
    with open_folder(parent) as folder:
        keeper.check()
        (os.rmdir if is_folder(now) else os.unlink)(name, dir_fd=folder)


def _create(root: Path, store: Store, change: Change) -> None:
    if not (goal := change.after):
        return
    parent, name = os.path.split(f"{root}/{change.path}")
    data = store.get(goal.digest) if goal.digest else b""
    keeper.check()
    with open_folder(parent, create=True) as folder:
        if is_folder(goal):
            # It gets its own mode last, since that may forbid writing in it.
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
                _hand_over(folder, name, os.fstat(folder))
            return
        try:
            _write_draft(folder, name, goal.mode, data)
            # As late as can be, since an editor takes no lock.
            if (now := look(root, change.path, digest)) == goal:
                return
            if now != (None if _swaps_type(change) else change.before):
                raise _Conflict(_EDITED)
            keeper.check()
            os.replace(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(OSError):
                os.unlink(_DRAFT, dir_fd=folder)


def _write_draft(folder: int, name: str, mode: int, data: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_DRAFT, dir_fd=folder)
    if stat.S_ISLNK(mode):
        os.symlink(data, _DRAFT, dir_fd=folder)
    else:
        with open(os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.write(data)
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
    try:
        like = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        like = os.fstat(folder)
    _hand_over(folder, _DRAFT, like)


def _hand_over(folder: int, name: str, like: os.stat_result) -> None:
    # Only root may give a file away.
    with suppress(OSError):
        os.chown(name, like.st_uid, like.st_gid, dir_fd=folder, follow_symlinks=False)


def _set_folder_mode(root: Path, store: Store, change: Change) -> None:
    if not (change.after and is_folder(change.after)):
        return
    parent, name = os.path.split(f"{root}/{change.path}")
    with open_folder(parent) as outer:
        folder = os.open(name, OPEN_FOLDER, dir_fd=outer)
    try:
        keeper.check()
        os.fchmod(folder, stat.S_IMODE(change.after.mode))
    finally:
        os.close(folder)
