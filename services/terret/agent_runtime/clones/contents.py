"""All that a workspace or a clone holds, as one flat listing: its snapshot, and the ignored files that are few."""

import os
import stat
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field

from terret.agent_runtime.undo import snapshots
from terret.agent_runtime.undo.ignores import BYPRODUCTS
from terret.agent_runtime.undo.reading import LeftOut, content, off_limits
from terret.agent_runtime.undo.states import Change, State, kept_mode
from terret.agent_runtime.undo.store import Entry, Folder, Store
from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.disk import open_folder
from terret.agent_runtime.workspace.workspace import Workspace

MAX_IGNORED_FILES = 2000
MAX_IGNORED_BYTES = 32 << 20
CACHE, INSTALLED, BULKY = "a cache", "installed packages", "ignored, and too large to merge"

Files = dict[str, State]


@dataclass
class Contents:
    tree: str = ""
    files: Files = field(default_factory=dict)
    # Those of `files` that git would ignore, each with whether a folder around it is ignored too.
    ignored: dict[str, bool] = field(default_factory=dict)
    # What is there and was not read, with the reason. Nothing in it counts as deleted.
    unread: dict[str, str] = field(default_factory=dict)


def covering(paths: Container[str], path: str) -> str:
    """The one of `paths` that is `path` or a folder above it, or ""."""
    while path and path not in paths:
        path = path.rpartition("/")[0]
    return path


def differences(before: Files, after: Files) -> list[Change]:
    paths = sorted({path for path, _ in before.items() ^ after.items()})
    return [Change(path, before.get(path), after.get(path)) for path in paths]


def applied(files: Files, changes: Collection[Change]) -> Files:
    return {path: state for path, state in (files | {c.path: c.after for c in changes}).items() if state}


def put(store: Store, files: Files) -> str:
    """As a folder's listing, so that a sweep keeps all that it names."""
    return store.put_folder(Folder({p: Entry(*state, 0, False, False) for p, state in files.items()}, 0, False, ""))


def get(store: Store, name: str) -> Files:
    return {path: State(entry.mode, entry.digest) for path, entry in store.get_folder(name).entries.items()}


def read(workspace: Workspace, store: Store, stopped: Callable[[], bool], since: str = "") -> Contents:
    found = Contents(snapshots.take(workspace, store, stopped, since))
    ignored, pending = [], [("", found.tree)]
    while pending:
        prefix, tree = pending.pop()
        for name, entry in store.get_folder(tree).entries.items():
            path, is_folder = prefix + name, stat.S_ISDIR(entry.mode)
            if entry.why == "ignored":
                ignored.append((is_folder, path))
            elif entry.why:
                found.unread[path] = entry.why
            else:
                found.files[path] = State(entry.mode, "" if is_folder else entry.digest)
                pending += [(f"{path}/", entry.digest)] * is_folder
    reader = _Ignored(workspace, store, found)
    # Loose files come first: they are settings more often than products.
    for _, path in sorted(ignored):
        reader.add(path)
    return found


@dataclass
class _Ignored:
    workspace: Workspace
    store: Store
    found: Contents
    files: int = 0
    size: int = 0

    def add(self, top: str) -> None:
        """Takes all of an ignored file or folder, or none of it."""
        try:
            listed = self._list(top)
        except LeftOut as why:
            self.found.unread[top] = str(why)
            return
        except OSError:
            self.found.unread[top] = "unreadable"
            return
        for path, status in listed.items():
            parent, name = os.path.split(f"{self.workspace.root}/{path}")
            try:
                with open_folder(parent) as folder:
                    digest = "" if stat.S_ISDIR(status.st_mode) else self.store.put(content(folder, name, status))
            except LeftOut as why:
                self.found.unread[path] = str(why)
            except (FileNotFoundError, NotADirectoryError):
                pass
            else:
                self.found.files[path] = State(kept_mode(status.st_mode), digest)
                self.found.ignored[path] = path != top

    def _list(self, top: str) -> dict[str, os.stat_result]:
        listed, pending, size = dict[str, os.stat_result](), [top], self.size
        while pending:
            parent, name = os.path.split(real := f"{self.workspace.root}/{(path := pending.pop())}")
            with open_folder(parent) as folder:
                status = os.lstat(name, dir_fd=folder)
            is_folder = stat.S_ISDIR(status.st_mode)
            if why := off_limits(self.workspace, parent, name, is_folder) or (is_folder and remade(real)):
                if path == top:
                    raise LeftOut(why)
                self.found.unread[path] = why
                continue
            listed[path], size = status, size + status.st_size * (not is_folder)
            pending += [f"{path}/{inner}" for inner in os.listdir(real)] if is_folder else []
            if size > MAX_IGNORED_BYTES or self.files + len(listed) + len(pending) > MAX_IGNORED_FILES:
                raise LeftOut(BULKY)
        self.files, self.size = self.files + len(listed), size
        return listed


def remade(folder: str) -> str:
    """What it is, where tools make it and would make it again, or else nothing."""
    name = os.path.basename(folder)
    if name in ("node_modules", ".venv") or os.path.lexists(f"{folder}/pyvenv.cfg"):
        return INSTALLED
    if name in BYPRODUCTS or os.path.lexists(f"{folder}/CACHEDIR.TAG"):
        return CACHE
    return "git's own data" if repository.is_git_dir(folder) else ""
