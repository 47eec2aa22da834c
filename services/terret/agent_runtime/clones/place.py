"""Where a clone lies, and how it is opened and read."""

import os
import stat
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.checks.store import ask_to_give_way
from terret.agent_runtime.clones import contents
from terret.agent_runtime.clones.contents import Contents, Files, covering
from terret.agent_runtime.clones.folders import as_cloned, written_in
from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.undo.states import State
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace.deadline import kept_alive
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.workspace import Original, Workspace, check_present
from terret.foundation.db import Pool, as_text, through_outages
from terret.foundation.errors import Kind, TerretError

# A frozen worker loses its locks after this long.
DEADLINE_SECONDS = 10
BORROWED = "the clone only borrows it from the workspace"
_ROW = """
SELECT clones.*, path, EXISTS (SELECT FROM runs WHERE clone_id = clones.id AND local_only) AS local_only
FROM clones JOIN workspaces ON workspaces.id = workspace_id WHERE clones.id = $1
"""


class _Beside(Store):
    """The workspace's store, as a clone's snapshots use it: they share its contents and leave its `latest` alone."""

    def latest(self) -> str:
        return ""

    def set_latest(self, tree: str) -> None:
        pass

    def named(self) -> list[str]:
        return [*super().named(), *self.written]

    written: tuple[str, ...] = ()


@dataclass
class Clone:
    pool: Pool
    row: Record
    workspace: Workspace

    @property
    def id(self) -> str:
        return str(self.row["id"])

    @property
    def store(self) -> Store:
        return Store(self.row["workspace_id"])

    async def reload(self) -> None:
        self.row = await find(self.pool, self.id)

    def read(self, stopped: Callable[[], bool]) -> Contents:
        """Its links are given as they would be in the workspace."""
        store, root = _Beside(self.row["workspace_id"]), self.workspace.root
        store.written = written_in(self.id)
        found = contents.read(self.workspace, store, stopped, self.row["seen"])
        borrowed = set(self.row["borrowed"])
        for path in [path for path in (*found.files, *found.unread) if borrowed and covering(borrowed, path)]:
            found.files.pop(path, None)
            found.unread.pop(path, None)
        for path in borrowed:
            with suppress(OSError):
                status = os.lstat(root / path)
                used = os.listdir(root / path) if stat.S_ISDIR(status.st_mode) else status.st_size
                found.unread[path] = BORROWED if used else contents.INSTALLED
        found.files = relinked(store, found.files, root, self.workspace.origin.root)
        return found

    def as_on_disk(self, files: Files) -> Files:
        return relinked(self.store, files, self.workspace.origin.root, self.workspace.root)


def relinked(store: Store, files: Files, old: Path, new: Path) -> Files:
    """A link that names its own tree by the whole path must lead into whichever tree it is in."""

    def moved(link: State) -> State:
        target = Original(str(old)).moved(os.fsdecode(store.get(link.digest)), str(new))
        return State(link.mode, store.put(os.fsencode(target)))

    return files | {path: moved(state) for path, state in files.items() if stat.S_ISLNK(state.mode)}


async def find(pool: Pool, clone_id: str, owner: str | None = None) -> Record:
    row = await through_outages(lambda: pool.fetchrow(_ROW, as_text(clone_id)))
    if row is None or owner not in (None, row["owner"]):
        raise TerretError(Kind.NOT_FOUND, f"There is no clone {clone_id[:60]}. See `terret clones list`.")
    return row


@asynccontextmanager
async def entered(pool: Pool, row: Record, environment: Mapping[str, str]) -> AsyncIterator[Clone]:
    if row["state"] not in ("open", "kept"):
        raise TerretError(Kind.NOT_FOUND, f"The clone {row['id']} has been removed.")
    root, original = as_cloned(row["id"], row["path"], row["borrowed"], row["git_objects"])
    check_present(root)
    async with kept_alive(DEADLINE_SECONDS) as deadline:
        workspace = Workspace(root, environment, row["local_only"], deadline=deadline, original=original)
        yield Clone(pool, row, await as_used_by(pool, row["owner"], workspace))


@asynccontextmanager
async def locked(pool: Pool, row: Record) -> AsyncIterator[Clone]:
    """Holds the clone's lock, which is always taken before the workspace's."""
    async with entered(pool, row, {}) as clone, exclusive(clone.workspace):
        await clone.reload()
        if clone.row["state"] == "removed":
            raise TerretError(Kind.NOT_FOUND, f"The clone {clone.id} has been removed.")
        async with clone.store.held():
            yield clone


@asynccontextmanager
async def workspace_locked(pool: Pool, workspace_id: str, workspace: Workspace) -> AsyncIterator[None]:
    check_present(workspace.root)
    async with exclusive(workspace, partial(ask_to_give_way, pool, workspace_id)):
        yield
