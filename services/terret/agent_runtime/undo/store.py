"""A workspace's snapshots on disk: contents and folder listings, each named by its digest.

Every write is a rename, so a kill at any moment leaves at most a draft, which the next sweep removes.
"""

import asyncio
import fcntl
import json
import math
import os
import stat
import time
import uuid
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from terret.agent_runtime.workspace.text import digest
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError

# With a step's id, the name of a file that lasts as long as that step is unfinished.
PULSE = "pulse-"
_MAX_NAMED = 2000


class Entry(NamedTuple):
    mode: int
    # Of the content, or of a folder's listing. Empty for what is left out.
    digest: str
    # Changes whenever the file does, once it is `settled`: older than a tick of the file system's clock.
    stamp: int
    settled: bool
    ignored: bool
    # Why it is left out.
    why: str = ""


@dataclass(frozen=True)
class Folder:
    """A listing is also what lets the next snapshot pass over all that has not changed."""

    entries: dict[str, Entry]
    stamp: int
    settled: bool
    # Stands for the ignore rules that were in force.
    rules: str

    @cached_property
    def by_trust(self) -> tuple[list[str], list[int], list[str]]:
        """The files whose stamps alone show whether they have changed, those stamps, and all other names."""
        trusted = {name: entry.stamp for name, entry in self.entries.items() if entry.settled and not entry.ignored}
        return list(trusted), list(trusted.values()), [name for name in self.entries if name not in trusted]


class Damaged(OSError):
    def __init__(self) -> None:
        super().__init__(0, "its stored copy is missing or damaged")


def stores_folder() -> Path:
    return paths.home() / "snapshots"


class Store:
    def __init__(self, workspace_id: str) -> None:
        # A research session has no workspace, and its store must not be the folder that holds all the others.
        workspace_id = workspace_id or "none"
        self.path = f"{stores_folder()}/{workspace_id}"
        # A lock on a folder would hold on one machine only.
        self.lock = paths.home() / "locks" / f"snapshots-{workspace_id}"

    @asynccontextmanager
    async def held(self, *, alone: bool = False, seconds: float = 20) -> AsyncIterator[None]:
        """A sweep holds it alone. Whoever else writes holds it until Postgres refers to what they wrote."""
        stores_folder().mkdir(0o700, parents=True, exist_ok=True)
        Path(self.path).mkdir(0o700, exist_ok=True)
        self.lock.parent.mkdir(0o700, exist_ok=True)
        lock = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            give_up = time.monotonic() + seconds
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                    break
                if time.monotonic() > give_up:
                    raise TerretError(Kind.CONFLICT, "This workspace's snapshots are being tidied. Try again.")
                await asyncio.sleep(0.02)
            yield
        finally:
            os.close(lock)

    def _place(self, name: str) -> str:
        return f"{self.path}/{name[:2]}/{name[2:]}"

    def _write(self, path: str, data: bytes) -> None:
        draft = f"{self.path}/draft-{uuid.uuid4().hex}"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        try:
            os.replace(draft, path)
        except FileNotFoundError:
            Path(path).parent.mkdir(0o700, exist_ok=True)
            os.replace(draft, path)

    def size(self, name: str) -> int:
        """-1 if it is not stored."""
        try:
            return os.stat(self._place(name)).st_size
        except FileNotFoundError:
            return -1

    def put(self, data: bytes) -> str:
        name = digest(data)
        if self.size(name) != len(data):
            self._write(self._place(name), data)
        return name

    def get(self, name: str) -> bytes:
        with suppress(FileNotFoundError), open(self._place(name), "rb") as file:
            if digest(data := file.read()) == name:
                return data
        raise Damaged

    def put_folder(self, folder: Folder) -> str:
        return self.put(
            json.dumps([folder.entries, folder.stamp, folder.settled, folder.rules], separators=(",", ":")).encode()
        )

    def get_folder(self, name: str) -> Folder:
        entries, *rest = json.loads(self.get(name))
        return Folder({name: Entry(*fields) for name, fields in entries.items()}, *rest)

    def _note(self, name: str) -> bytes:
        try:
            return Path(self.path, name).read_bytes()
        except FileNotFoundError:
            return b""

    def latest(self) -> str:
        """The last whole snapshot, or ""."""
        return self._note("latest").decode(errors="replace").strip("\0")

    def idle_seconds(self) -> float:
        """Since the last whole snapshot."""
        try:
            return time.time() - os.stat(f"{self.path}/latest").st_mtime
        except FileNotFoundError:
            return math.inf

    def set_latest(self, tree: str) -> None:
        self._write(f"{self.path}/latest", tree.encode())

    def named(self) -> list[str]:
        """The paths that file tools have changed lately. Commands' snapshots cover them even if they are ignored."""
        return [os.fsdecode(path) for path in self._note("named").split(b"\0") if path]

    def add_named(self, path: str) -> None:
        if path not in (known := self.named()):
            self._write(f"{self.path}/named", os.fsencode("\0".join([*known, path][-_MAX_NAMED:])))

    def reachable(self, trees: Iterable[str], opened: set[str] | None = None) -> Iterator[str]:
        """Passes over the listings in `opened`, and adds to it those that it reads."""
        pending, opened = set(filter(None, trees)), set() if opened is None else opened
        while pending:
            if (tree := pending.pop()) in opened:
                continue
            opened.add(tree)
            yield tree
            with suppress(Damaged):
                for entry in self.get_folder(tree).entries.values():
                    if entry.digest and stat.S_ISDIR(entry.mode):
                        pending.add(entry.digest)
                    else:
                        yield entry.digest

    def sweep(self, kept: Collection[str]) -> None:
        """Removes all but `kept`."""
        if not kept:
            # First, so that it never names something that is gone.
            Path(self.path, "latest").unlink(missing_ok=True)
        for item in list(Path(self.path).iterdir()):
            if item.is_dir():
                for name in os.listdir(item):
                    if item.name + name not in kept:
                        os.unlink(f"{item}/{name}")
                with suppress(OSError):
                    item.rmdir()
            elif not kept or (item.name.startswith(("draft-", PULSE)) and item.name not in kept):
                item.unlink(missing_ok=True)
