"""Makes a copy of a workspace as it was when a run started, and removes it.

The files come from the snapshot before the run's first command. A run that took none gets today's workspace, with all
that Terret has changed since taken back. The original's path leads to the copy too, so that scripts and virtual
environments that name it work.

`.git` has its refs and index as they were, over the original's objects, and no hooks or remotes' addresses. An ignored
folder that the run did not write to, such as `.venv`, is today's and read-only: commands and searches see it, and
`read_file` does not. Other ignored files are copied if they have not changed since. Caches and private folders are left
out.
"""

import asyncio
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from terret.agent_runtime.clones.contents import CACHE, remade
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.trials.source import Source, Unusable, net
from terret.agent_runtime.undo import origins, snapshots
from terret.agent_runtime.undo.ignores import with_parents
from terret.agent_runtime.undo.reading import GITS, TOO_LARGE, LeftOut, content, off_limits
from terret.agent_runtime.undo.states import Change, State, is_folder, unpack
from terret.agent_runtime.undo.store import Damaged, Store
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace.disk import open_folder, remove_tree
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Original, Workspace
from terret.foundation import paths, secrets
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rules_file import RULES_FILE

# Of what snapshots leave out.
MAX_IGNORED_FILES = 20_000
MAX_IGNORED_BYTES = 256 << 20
MAX_BORROWED = 100
_LATER = "SELECT changes FROM operations WHERE workspace_id = $1 AND created_at >= $2 AND finished ORDER BY position"


@dataclass(frozen=True)
class Start:
    """A workspace when a run started."""

    original: Workspace
    store: Store
    files: dict[str, State]
    # What was there and is in no snapshot, with the reason.
    left_out: dict[str, str]
    git: dict[str, str]
    late: bool


@dataclass(frozen=True)
class Copy:
    root: Path
    original: Original
    # How it differs from what the source run had.
    notes: list[str]


def folder_of(attempt_id: str) -> Path:
    return Path(os.path.realpath(paths.home()), "trials", attempt_id)


async def find_start(pool: Pool, source: Source) -> Start:
    run = source.run
    original, store = Workspace(Path(run["path"]), {}, local_only=True), Store(run["workspace_id"])
    if any(secrets.within(home, run["path"]) for home in (*original.homes, *secrets.terret_folders())):
        raise Unusable("Its workspace holds the user's home or Terret's, which are never copied.")
    async with store.held():
        name, late = await _origin(pool, run["id"], original, store)
        changes = source.changes
        if late:
            later = await pool.fetch(_LATER, run["workspace_id"], run["created_at"])
            changes = net([change for row in later for change in unpack(row["changes"])])
        try:
            start = await asyncio.to_thread(_start, original, store, name, changes, late)
        except Damaged:
            raise Unusable("The source run's snapshot is missing or damaged.") from None
    if late:
        read = {p: d for p, d in source.story.read.items() if with_parents([p]).isdisjoint(start.left_out)}
        if moved := [path for path, digest in read.items() if start.files.get(path, State(0)).digest != digest]:
            raise Unusable(f"The source run took no snapshot, and what it read has changed since: {listed(moved)}.")
    return start


async def _origin(pool: Pool, run_id: str, original: Workspace, store: Store) -> tuple[str, bool]:
    row = await pool.fetchrow("SELECT origin, late_origin FROM runs WHERE id = $1 AND origin <> ''", run_id)
    if row:
        return row["origin"], row["late_origin"]
    if not original.root.is_dir():
        raise Unusable("The source run took no snapshot, and its workspace is gone.")
    try:
        name = await in_thread(lambda stopped: origins.put(original, store, snapshots.take(original, store, stopped)))
    except TerretError as error:
        if error.kind is not Kind.TOO_LARGE:
            raise
        raise Unusable(f"The source run took no snapshot, and {error.message}.") from None
    # It is kept, so that the task starts from the same files both times.
    await pool.execute("UPDATE runs SET origin = $2, late_origin = true WHERE id = $1 AND origin = ''", run_id, name)
    return name, True


def _start(original: Workspace, store: Store, name: str, changes: list[Change], late: bool) -> Start:
    origin = origins.get(store, name)
    files, left_out, pending = {}, {}, [("", origin.tree)]
    while pending:
        prefix, tree = pending.pop()
        for inner, entry in store.get_folder(tree).entries.items():
            path = prefix + inner
            if entry.why:
                left_out[path] = entry.why
            elif stat.S_ISDIR(entry.mode):
                files[path] = State(entry.mode)
                pending.append((f"{path}/", entry.digest))
            else:
                files[path] = State(entry.mode, entry.digest)
    files = with_changes(files, map(Change.inverted, changes))
    left_out = {path: why for path, why in left_out.items() if _has_folder(files, path)}
    return Start(original, store, files, left_out, origin.git, late)


def with_changes(files: dict[str, State], changes: Iterable[Change]) -> dict[str, State]:
    """Gives only paths that lie in folders, and each after its folder, so none is ever written through a link."""
    after: dict[str, State | None] = {**files, **{change.path: change.after for change in changes}}
    # A file tool may have changed a file in an ignored folder.
    after = dict.fromkeys(with_parents(p for p in after if after[p]), State(stat.S_IFDIR | 0o755)) | after
    kept: dict[str, State] = {}
    for path in sorted(after):
        if (state := after[path]) and _has_folder(kept, path):
            kept[path] = state
    return kept


def _has_folder(files: dict[str, State], path: str) -> bool:
    return "/" not in path or is_folder(files.get(path.rpartition("/")[0]))


async def make(folder: Path, source: Source, start: Start, files: dict[str, State]) -> Copy:
    """Replaces `folder` with one that holds the copy."""
    try:
        rules = await workspace_rules(start.original)
    except TerretError as error:
        raise Unusable(error.message) from None
    await remove_tree(folder)
    root = folder / start.original.root.name
    async with start.store.held():
        try:
            return await in_thread(lambda stopped: _Maker(root, source, start, stopped).make(files, rules))
        except Damaged:
            raise Unusable("The source run's snapshot is missing or damaged.") from None


@dataclass
class _Maker:
    root: Path
    source: Source
    start: Start
    stopped: Callable[[], bool]
    borrowed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    ignored_files: int = 0
    ignored_bytes: int = 0

    def make(self, files: dict[str, State], rules: str) -> Copy:
        start, notes = self.start, []
        self.root.parent.mkdir(0o700, parents=True)
        self.root.mkdir()
        for path, state in files.items():
            if self.stopped():
                raise asyncio.CancelledError
            self._write(path, state.mode, start.store.get(state.digest) if state.digest else b"")
        written = with_parents([*self.source.outputs, *(change.path for change in self.source.changes)])
        for path, why in start.left_out.items():
            if why in ("ignored", TOO_LARGE) and _has_folder(files, path):
                self._bring(path, written)
        if rules:
            self._put_rules(rules)
        objects = self._git()
        if start.late:
            notes.append("The source run took no snapshot, so files that Terret has not changed since are today's.")
        if self.borrowed:
            notes.append(f"Read-only, and as they are today: {listed(self.borrowed)}.")
        if self.missing:
            missing = listed([*map(printable, self.missing)])
            notes.append(f"Left out, since no snapshot has them and they have changed or are too many: {missing}.")
        if not objects and (start.original.find_repository() or start.git):
            notes.append("The copy has no git history, which takes a workspace at the top of its repository.")
        elif any(why == GITS and path != ".git" for path, why in start.left_out.items()):
            notes.append("The copy has no history of the repositories inside it.")
        return Copy(self.root, Original(str(start.original.root), tuple(self.borrowed), objects), notes)

    def _write(self, path: str, mode: int, data: bytes) -> None:
        place = f"{self.root}/{path}"
        if stat.S_ISDIR(mode):
            os.mkdir(place, stat.S_IMODE(mode) | 0o700)
        elif stat.S_ISLNK(mode):
            os.symlink(Original(str(self.start.original.root)).moved(os.fsdecode(data), str(self.root)), place)
        else:
            with open(place, "xb") as file:
                file.write(data)
                os.fchmod(file.fileno(), mode & 0o777)

    def _bring(self, path: str, written: frozenset[str]) -> None:
        """Takes from today's workspace something that the snapshot left out."""
        original = self.start.original
        parent, name = os.path.split(real := f"{original.root}/{path}")
        there = os.path.lexists(f"{self.root}/{path}")
        try:
            with open_folder(parent) as folder:
                status = os.lstat(name, dir_fd=folder)
                if not stat.S_ISDIR(status.st_mode):
                    return None if there else self._bring_file(path, folder, status, written)
            # Tools must be able to write to their caches.
            if off_limits(original, parent, name, is_folder=True) or remade(real) == CACHE:
                return None
            if not there:
                self._write(path, status.st_mode, b"")
            elif not stat.S_ISDIR(os.lstat(f"{self.root}/{path}").st_mode):
                return None
            if path not in written:
                return self._borrow(path)
            for inner in sorted(os.listdir(real)):
                self._bring(f"{path}/{inner}", written)
        except (FileNotFoundError, NotADirectoryError, PermissionError, LeftOut):
            self.missing.append(path)

    def _bring_file(self, path: str, folder: int, status: os.stat_result, written: frozenset[str]) -> None:
        name = os.path.basename(path)
        made_by_source = path in written and path not in self.start.left_out
        if made_by_source or off_limits(self.start.original, "", name, is_folder=False):
            return
        if status.st_ctime >= self.source.run["created_at"].timestamp() or self.ignored_files >= MAX_IGNORED_FILES:
            raise LeftOut
        self.ignored_files += 1
        with suppress(LeftOut):
            if self.ignored_bytes + status.st_size <= MAX_IGNORED_BYTES:
                self._write(path, status.st_mode, data := content(folder, name, status))
                self.ignored_bytes += len(data)
                return
        if not stat.S_ISREG(status.st_mode) or secrets.may_be_secret(name):
            raise LeftOut
        self._write(path, status.st_mode, b"")
        self._borrow(path)

    def _borrow(self, path: str) -> None:
        if len(self.borrowed) >= MAX_BORROWED or printable(path) != path:
            raise LeftOut
        self.borrowed.append(path)

    def _put_rules(self, rules: str) -> None:
        """Today's rules hold, whatever they were then."""
        file = self.root / RULES_FILE
        if file.resolve() != file or (file.parent.exists() and not file.parent.is_dir()) or file.is_dir():
            raise Unusable(f"{RULES_FILE} was not a plain file when the source run started.")
        if (folder := os.path.dirname(RULES_FILE)) not in self.borrowed:
            file.parent.mkdir(exist_ok=True)
        else:
            self.borrowed.remove(folder)
        file.unlink(missing_ok=True)
        file.write_text(rules, "utf-8")

    def _git(self) -> str:
        """Gives the folder of the objects that its refs lead to."""
        found = origins.own_repository(self.start.original)
        if not (found and self.start.git):
            return ""
        for name in "objects", "refs":
            (self.root / ".git" / name).mkdir(parents=True)
        for name, digest in self.start.git.items():
            (file := self.root / ".git" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self.start.store.get(digest))
        return printable(f"{found.common_dir}/objects")
