"""One walk over the folders that a command will see: what to mask, what is git's, and afterwards what changed."""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError

if TYPE_CHECKING:
    # The watchdog imports this file, and must start quickly.
    from terret.agent_runtime.workspace.limits import Limits

MAX_ENTRIES = 2_000_000
# Past this, a path leaves no room for its entries' names, so the folder cannot be looked into.
_MAX_FOLDER_BYTES = 3700
# Changes below these are not reported: they are a tool's, not the work.
_BYPRODUCTS = frozenset(["node_modules", "__pycache__"])
_BYPRODUCT_MARKS = frozenset(["pyvenv.cfg", "CACHEDIR.TAG"])
_GIT_BULK = frozenset(["objects", "refs", "logs", "lfs"])

Identity = tuple[int, int]


def identity(path: str) -> Identity:
    """Stays the same when a folder above is renamed."""
    status = os.lstat(path)
    return status.st_dev, status.st_ino


@dataclass
class Survey:
    # Secret files, sockets and pipes.
    masked_files: set[str] = field(default_factory=set)
    # Secret and hidden folders, and those that cannot be looked into.
    masked_folders: dict[str, Identity] = field(default_factory=dict)
    # The files and folders that rules keep from being read, and from being changed.
    withheld: set[str] = field(default_factory=set)
    frozen: set[str] = field(default_factory=set)
    git_dirs: dict[str, Identity] = field(default_factory=dict)
    # Each `.git` that is a file or a link, with the folder that it stands for.
    git_pointers: dict[str, str] = field(default_factory=dict)
    virtual_environments: list[str] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    # Only afterwards: the files that were written to.
    touched: set[str] = field(default_factory=set)

    def repositories(self) -> list[repository.Repository]:
        tops = {os.path.dirname(p) for p in (*self.git_dirs, *self.git_pointers) if os.path.basename(p) == ".git"}
        return list(filter(None, map(repository.repository_at, sorted(tops))))

    def note_git(self, folder: str, names: Collection[str]) -> bool:
        """Records what is git's in a folder, and says whether the folder itself is."""
        for name in names:
            if name[0] in ".gG" and repository.is_dot_git(name):
                if stat.S_ISDIR(os.lstat(path := f"{folder}/{name}").st_mode):
                    self.git_dirs[path] = identity(path)
                else:
                    self.git_pointers[path] = repository.target(path)
        if any(name in names for name in ("HEAD", "head", "Head")) and repository.is_git_dir(folder):
            self.git_dirs[folder] = identity(folder)
        return folder in self.git_dirs


def _entries(folder: str) -> list[os.DirEntry[str]]:
    if len(os.fsencode(folder)) > _MAX_FOLDER_BYTES or not os.access(folder, os.X_OK):
        raise PermissionError(folder)
    with os.scandir(folder) as entries:
        return list(entries)


def _folders(trees: Iterable[str]) -> list[str]:
    return [tree for tree in sorted(set(trees)) if os.path.isdir(tree)]


def survey_before(
    workspace: Workspace, trees: Iterable[str], stopped: Callable[[], bool], limits: "Limits | None" = None
) -> Survey:
    """Reads names only, so its cost is one listing for each folder."""
    found = Survey()
    seen: set[str] = set()
    count = 0
    # With each folder: whether its files are reported, and whether it is a folder of keys that was opened on purpose.
    pending = [(tree, True, tree != str(workspace.root) and secrets.in_secret_folder(tree)) for tree in _folders(trees)]
    while pending and not stopped():
        folder, reported, opened = pending.pop()
        if folder in seen:
            continue
        seen.add(folder)
        try:
            entries = _entries(folder)
            names = {entry.name for entry in entries}
            is_git = found.note_git(folder, names)
            reported = reported and not is_git and names.isdisjoint(_BYPRODUCT_MARKS)
            if limits and not is_git and "/.git/" not in folder:
                entries = _apply_limits(workspace, limits, folder, entries, found)
            inner = _sort_entries(workspace, folder, entries, found, reported)
            if not opened:
                _mask_secrets(workspace, folder, names, found)
        except OSError:
            with suppress(OSError):
                found.masked_folders[folder] = identity(folder)
            continue
        if "pyvenv.cfg" in names:
            found.virtual_environments.append(folder)
        pending += [
            (entry.path, reported and entry.name not in _BYPRODUCTS, opened)
            for entry in inner
            if not (is_git and entry.name in _GIT_BULK)
        ]
        if (count := count + len(entries)) > MAX_ENTRIES:
            raise TerretError(
                Kind.TOO_LARGE,
                f"The workspace has over {MAX_ENTRIES:,} files, too many to check for secrets. Use a narrower one.",
            )
    return found


def _apply_limits(
    workspace: Workspace, limits: "Limits", folder: str, entries: list[os.DirEntry[str]], found: Survey
) -> list[os.DirEntry[str]]:
    """Gives the entries without the folders that are withheld. A link is closed where its content is."""
    frozen_above = limits.freezes(workspace, folder, folder=True)
    for entry in entries:
        is_link = entry.is_symlink()
        is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
        if limits.hides(workspace, entry.path, folder=is_folder):
            closed = found.withheld
        elif (is_link or not frozen_above) and limits.freezes(workspace, entry.path, folder=is_folder):
            closed = found.frozen
        else:
            continue
        real = os.path.realpath(entry.path) if is_link else entry.path
        if workspace.own_name(real).startswith(f"{workspace.root}/") and os.path.exists(real):
            closed.add(real)
            if is_folder and closed is found.withheld:
                found.masked_folders[real] = identity(real)
    return [entry for entry in entries if entry.path not in found.masked_folders]


def _sort_entries(
    workspace: Workspace, folder: str, entries: list[os.DirEntry[str]], found: Survey, reported: bool
) -> list[os.DirEntry[str]]:
    """Records a folder's files, and gives the folders to look into."""
    inner = []
    for entry in [entry for entry in entries if not entry.is_file(follow_symlinks=False)]:
        if entry.is_dir(follow_symlinks=False):
            private = folder in workspace.homes and secrets.is_private_in_home(entry.name)
            if private or entry.name.lower() in secrets.SECRET_FOLDERS or entry.path in workspace.hidden:
                found.masked_folders[entry.path] = identity(entry.path)
            else:
                inner.append(entry)
        elif not entry.is_symlink():
            found.masked_files.add(entry.path)
    if reported:
        found.files.update([entry.path for entry in entries if not entry.is_dir(follow_symlinks=False)])
    return inner


def _mask_secrets(workspace: Workspace, folder: str, names: Collection[str], found: Survey) -> None:
    for name in secrets.worth_checking(names):
        path = f"{folder}/{name}"
        private = folder in workspace.homes and secrets.is_private_in_home(name)
        if (private or secrets.is_secret_file(path)) and os.path.isfile(path):
            # A secret that is a link is masked where its content is.
            found.masked_files.add(real := os.path.realpath(path))
            if real != path:
                workspace.linked_secrets.add(real)


def survey_after(trees: Iterable[str], sealed: Collection[Identity], since: int) -> Survey:
    """Looks everywhere that the command could write, which is all but the `sealed` folders.

    `since` is a change time from just before the command.
    """
    found = Survey()
    pending = [(tree, True) for tree in _folders(trees)]
    while pending:
        folder, reported = pending.pop()
        with suppress(OSError):
            status = os.lstat(folder)
            if (status.st_dev, status.st_ino) in sealed:
                continue
            if status.st_ctime_ns >= since and not os.access(folder, os.R_OK | os.X_OK):
                # Git passes through a folder that cannot be listed, so a repository could be hidden in one.
                os.chmod(folder, stat.S_IMODE(status.st_mode) | 0o500)
            entries = _entries(folder)
            names = {entry.name for entry in entries}
            reported = not found.note_git(folder, names) and reported and names.isdisjoint(_BYPRODUCT_MARKS)
            files = []
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, reported and entry.name not in _BYPRODUCTS))
                elif reported:
                    files.append(entry)
            found.files.update(entry.path for entry in files)
            found.touched.update(e.path for e in files if e.stat(follow_symlinks=False).st_ctime_ns >= since)
    found.git_dirs = {path: known for path, known in found.git_dirs.items() if known not in sealed}
    return found
