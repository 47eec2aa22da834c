"""Takes a snapshot of a whole workspace, and compares two.

A snapshot is a tree of folder listings. Each has its files' digests, and a stamp of their inodes, sizes and times, so
the next snapshot reads only files whose stamps changed or were too fresh to trust.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import attrgetter, ne
from typing import NamedTuple

from terret.agent_runtime.undo import ignores
from terret.agent_runtime.undo.ignores import BYPRODUCTS, MAX_RULES_BYTES, Rules
from terret.agent_runtime.undo.reading import GITS, OPEN_FOLDER, LeftOut, content, off_limits
from terret.agent_runtime.undo.states import Change, State, kept_mode
from terret.agent_runtime.undo.store import Damaged, Entry, Folder, Store
from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.disk import MAX_FILE_BYTES, open_folder
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import peek

MAX_ENTRIES = 200_000
MAX_NEW_BYTES = 1 << 30
MAX_SECONDS = 30
MAX_DEPTH = 100
_CACHED_WORKSPACES = 4
_EMPTY = Folder({}, 0, False, "")
# What a path gives that was removed or replaced during the scan, or that may not be read.
_MOVED_OR_CLOSED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.EACCES, errno.EPERM)
_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
# The listings of the latest snapshots, by store and digest, so that they need not be parsed again.
_recent: dict[str, dict[str, Folder]] = {}


def _too_large(why: str) -> TerretError:
    return TerretError(Kind.TOO_LARGE, f"the workspace {why}. List bulky folders in .gitignore, or use a narrower one")


def _listing(store: Store, tree: str) -> Folder:
    return _recent.get(store.path, {}).get(tree) or store.get_folder(tree)


def _doubtful(folder: int, old: Folder) -> Iterable[str]:
    """The names that need a closer look. Nearly every file is ruled out here, so this does the least that it can."""
    trusted, stamps, others = old.by_trust
    try:
        now = [hash(_identity(os.lstat(name, dir_fd=folder))) for name in trusted]
    except FileNotFoundError:
        return old.entries
    return others if now == stamps else [*others, *compress(trusted, map(ne, now, stamps))]


class _Place(NamedTuple):
    """A folder that is being scanned."""

    real: str
    rules: Rules
    repository: repository.Repository | None
    # It is ignored, and is entered only for the files in it that are covered all the same.
    ignored: bool = False
    depth: int = 0


@dataclass
class _Scan:
    workspace: Workspace
    store: Store
    stopped: Callable[[], bool]
    # What the earlier snapshot covers stays covered, whatever has become of the ignore rules.
    sticky: bool
    # Only measures, so that a workspace that is too large is refused before any of it is copied.
    dry: bool = False
    entries: int = 0
    new_bytes: int = 0
    listings: dict[str, Folder] = field(default_factory=dict)
    tracked: dict[repository.Repository, frozenset[str]] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    began_ns: int = field(default_factory=time.time_ns)

    def run(self, earlier: str) -> str:
        root = str(self.workspace.root)
        found = self.workspace.find_repository()
        rules, folder = ignores.top_rules(found), found.top if found else root
        name = ""
        for inner in root[len(folder) :].split("/")[1:]:
            rules = Rules(rules, name, peek(f"{folder}/.gitignore", MAX_RULES_BYTES))
            folder, name = f"{folder}/{inner}", inner
        with open_folder(root) as passage:
            return self._folder(passage, ".", name, _Place(root, rules, found), earlier)

    @cached_property
    def _named(self) -> frozenset[str]:
        return ignores.with_parents(f"{self.workspace.root}/{path}" for path in self.store.named())

    def _settled(self, status: os.stat_result) -> bool:
        # A time with no fraction suggests a file system that counts in seconds, or in twos.
        tick = 50_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
        return status.st_ctime_ns < self.began_ns - tick

    def _check(self) -> None:
        if self.entries > MAX_ENTRIES:
            raise _too_large(f"has over {MAX_ENTRIES:,} files")
        if self.new_bytes > MAX_NEW_BYTES:
            raise _too_large(f"has over {MAX_NEW_BYTES >> 30} GiB of new content")
        if self.stopped() or time.monotonic() - self.began > MAX_SECONDS:
            raise _too_large(f"takes over {MAX_SECONDS} seconds to read")

    def _folder(self, parent: int, entry_name: str, name: str, outer: _Place, earlier: str) -> str:
        """`outer` has this folder's path, and the rules of the one around it."""
        try:
            old = _listing(self.store, earlier) if earlier else _EMPTY
        except Damaged:
            old = _EMPTY
        folder = os.open(entry_name, OPEN_FOLDER, dir_fd=parent)
        try:
            status = os.fstat(folder)
            stamp = hash(_identity(status))
            listed = old.settled and old.stamp == stamp
            names = old.entries if listed else dict.fromkeys(sorted(os.listdir(folder)))
            self.entries += len(names)
            self._check()
            place = self._enter(folder, name, names, outer)
            rules = place.rules.key + "!" * place.ignored
            same_rules = rules == old.rules
            fresh: dict[str, Entry | None] = {}
            for inner in _doubtful(folder, old) if listed and same_rules else names:
                known = old.entries.get(inner)
                if (entry := self._entry(folder, inner, place, known, same_rules)) != known:
                    fresh[inner] = entry
        finally:
            os.close(folder)
        if listed and same_rules and not fresh:
            self.listings[earlier] = old
            return earlier
        known_now = old.entries | fresh
        entries = {inner: entry for inner in names if (entry := known_now.get(inner))}
        new = Folder(entries, stamp, self._settled(status), rules)
        tree = "dry" if self.dry else self.store.put_folder(new)
        self.listings[tree] = new
        return tree

    def _enter(self, folder: int, name: str, names: Container[str], outer: _Place) -> _Place:
        rules, found = outer.rules, outer.repository
        if outer.depth and "HEAD" in names and repository.is_git_dir(outer.real):
            raise LeftOut(GITS)
        if outer.depth and ".git" in names and (nested := repository.repository_at(outer.real)):
            rules, found, name = ignores.top_rules(nested), nested, ""
        text = b""
        if ".gitignore" in names:
            with suppress(OSError, LeftOut):
                status = os.lstat(".gitignore", dir_fd=folder)
                if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_RULES_BYTES:
                    text = content(folder, ".gitignore", status)
        return _Place(outer.real, Rules(rules, name, text), found, outer.ignored, outer.depth)

    def _entry(self, folder: int, name: str, place: _Place, old: Entry | None, same_rules: bool) -> Entry | None:
        try:
            status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            return None
        stamp = hash(_identity(status))
        if same_rules and old and old.settled and old.stamp == stamp and not old.ignored:
            return old
        mode = kept_mode(status.st_mode)
        is_folder, real = stat.S_ISDIR(mode), f"{place.real}/{name}"
        if why := off_limits(self.workspace, place.real, name, is_folder):
            # With no stamp, only its coming and going is reported.
            return Entry(stat.S_IFMT(mode), "", 0, False, False, why)
        if old and stat.S_ISDIR(old.mode) != is_folder:
            old = None
        ignored = old.ignored if old and same_rules else place.ignored or place.rules.ignores(name, is_folder)
        if ignored and not ((self.sticky and old and old.digest) or self._is_kept(real, place)):
            return Entry(mode, "", stamp, False, True, "ignored")
        try:
            if is_folder:
                if place.depth >= MAX_DEPTH:
                    raise LeftOut(f"over {MAX_DEPTH} folders deep")
                inner = _Place(real, place.rules, place.repository, ignored, place.depth + 1)
                tree = self._folder(folder, name, name, inner, old.digest if old else "")
                return Entry(mode, tree, stamp, False, ignored)
            if old and old.settled and old.stamp == stamp:
                return old._replace(ignored=ignored)
            self.new_bytes += status.st_size * (status.st_size <= MAX_FILE_BYTES)
            self._check()
            stored = "dry" if self.dry else self.store.put(content(folder, name, status))
            return Entry(mode, stored, stamp, self._settled(status), ignored)
        except LeftOut as reason:
            return Entry(mode, "", 0 if reason.args[0] == GITS else stamp, False, ignored, reason.args[0])
        except OSError as error:
            if error.errno not in _MOVED_OR_CLOSED or str(error.filename).startswith(self.store.path):
                raise
            return Entry(mode, "", stamp, False, ignored, "unreadable")

    def _is_kept(self, real: str, place: _Place) -> bool:
        found = place.repository
        if real in self._named:
            return True
        if found and found not in self.tracked:
            self.tracked[found] = ignores.tracked(found)
        return found is not None and real[len(found.top) + 1 :] in self.tracked[found]


def take(workspace: Workspace, store: Store, stopped: Callable[[], bool], since: str = "") -> str:
    """Gives the new snapshot. `since` is the one from before the step that has just ended."""
    earlier = since or store.latest()
    try:
        if not earlier:
            _Scan(workspace, store, stopped, sticky=False, dry=True).run("")
        scan = _Scan(workspace, store, stopped, sticky=bool(since))
        tree = scan.run(earlier)
    except TerretError:
        if earlier and not stopped():
            # The next try then measures before it copies.
            store.set_latest("")
        raise
    if tree != earlier or since:
        store.set_latest(tree)
    _recent.pop(store.path, None)
    _recent[store.path] = scan.listings
    for path in list(_recent)[:-_CACHED_WORKSPACES]:
        _recent.pop(path, None)
    return tree


def _state(entry: Entry | None) -> State | None:
    return entry and State(entry.mode, "" if stat.S_ISDIR(entry.mode) else entry.digest)


def _subtree(entry: Entry | None) -> str:
    return entry.digest if entry and stat.S_ISDIR(entry.mode) else ""


def _uncovered(path: str, entry: Entry) -> str:
    return f"{printable(path)}{'/' * stat.S_ISDIR(entry.mode)} ({entry.why})"


def compare(store: Store, before: str, after: str, reported: Iterable[str] = ()) -> tuple[list[Change], list[str]]:
    """The changes, and in words those that cannot be undone.

    A path that either side leaves out is never a change, so no undo touches it. `reported` are paths that are known
    to have been written to, which may lie deep in a folder that is left out.
    """
    changes, left_out = [], set()
    pending = [("", before, after)]
    while pending:
        prefix, *trees = pending.pop()
        olds, news = (_listing(store, tree).entries if tree else {} for tree in trees)
        for name in olds.keys() | news.keys():
            old, new, path = olds.get(name), news.get(name), prefix + name
            if old == new:
                continue
            if missing := next((entry for entry in (old, new) if entry and entry.why), None):
                if name not in BYPRODUCTS and not (old and new and old.stamp == new.stamp):
                    left_out.add(_uncovered(path, missing))
                continue
            if _state(old) != _state(new):
                changes.append(Change(path, _state(old), _state(new)))
            if _subtree(old) != _subtree(new):
                pending.append((f"{path}/", _subtree(old), _subtree(new)))
    for folder in {path.rpartition("/")[0] for path in reported} - {""}:
        tree, names = after, folder.split("/")
        for depth, name in enumerate(names, 1):
            entry = _listing(store, tree).entries.get(name)
            if entry and entry.why and name not in BYPRODUCTS:
                left_out.add(_uncovered("/".join(names[:depth]), entry))
            if not (tree := _subtree(entry)):
                break
    return sorted(changes, key=attrgetter("path")), sorted(left_out)
