"""Every change to a user's memories. Each is worked out from a shelf, and made only if that is still the latest."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import TypeVar

from asyncpg import DeadlockDetectedError

from terret.foundation.db import Connection
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.shares import tell
from terret.research.memory import statements
from terret.research.memory.shelf import Entry, Shelf, no_memory
from terret.research.memory.shelves import COLUMNS, Shelves, label
from terret.v1.memory_pb2 import StoredMemory

T = TypeVar("T")

MAX_VERSIONS = 10_000
# Well within the time that a call is given.
_EMBEDDING_SECONDS = 8
_INSERT = f"""
INSERT INTO memories (owner, {", ".join(COLUMNS)}) VALUES ({", ".join(f"${n + 1}" for n in range(len(COLUMNS) + 1))})
"""


@dataclass
class Change:
    added: list[Entry] = field(default_factory=list)
    # Ids.
    erased: list[str] = field(default_factory=list)
    labelled: list[str] = field(default_factory=list)
    # Whatever else goes in its transaction.
    also: Callable[[Connection], Awaitable[object]] | None = None


@dataclass(frozen=True)
class Placed:
    """What becomes of a statement."""

    entry: Entry
    replaced: Entry | None = None
    known: bool = False

    def describe(self) -> StoredMemory:
        replaced = self.replaced.describe() if self.replaced else None
        return StoredMemory(memory=self.entry.describe(), replaced=replaced, known=self.known)


def as_new(draft: Entry, replaced: Entry | None = None) -> Placed:
    memory_id = new_id("mem")
    if not replaced:
        return Placed(replace(draft, id=memory_id, thread=memory_id))
    same = {name: getattr(replaced, name) for name in ("thread", "workspace_id", "workspace_name")}
    return Placed(replace(draft, id=memory_id, subject=draft.subject or replaced.subject, **same), replaced)


def place(shelf: Shelf, draft: Entry, replaces: str = "", *, superseding: bool = True) -> Placed:
    """It is held only against what its own kind of session sees. An empty `kind` follows the one that it replaces."""
    view = shelf.view(draft.workspace_id, draft.local_only)
    if replaces:
        if not (old := view.current(replaces)):
            raise no_memory(replaces)
        draft = replace(draft, kind=draft.kind or old.kind)
        return Placed(old, known=True) if (old.text, old.kind) == (draft.text, draft.kind) else as_new(draft, old)
    same = view.by_gist.get(statements.gist(draft.text))
    if same and draft.kind in ("", same.kind):
        return Placed(same, known=True)
    draft = replace(draft, kind=draft.kind or "fact")
    if same and same.workspace_id == draft.workspace_id:
        return as_new(draft, same)
    return as_new(draft, view.outdated_by(draft) if superseding else None)


def change_for(placed: Sequence[Placed], local_only: bool = False) -> Change:
    """With `local_only`, a person asks for the label, so it goes on those that were there already too."""
    known = [each.entry.id for each in placed if each.known and local_only and not each.entry.local_only]
    return Change([each.entry for each in placed if not each.known], labelled=known)


@dataclass(frozen=True)
class Keeper:
    shelves: Shelves

    async def change(self, owner: str, work_out: Callable[[Shelf], tuple[Change, T]], *, preview: bool = False) -> T:
        while True:
            shelf = await self.shelves.of(owner)
            change, result = work_out(shelf)
            if change.added and len(shelf.entries) + len(change.added) > MAX_VERSIONS:
                raise TerretError(
                    Kind.TOO_LARGE, f"A user has at most {MAX_VERSIONS:,} memories, with their history. Delete some."
                )
            if preview or change == Change():
                return result
            try:
                readers = await self._make(shelf, change)
            except DeadlockDetectedError:
                # With a label that was being set.
                await asyncio.sleep(0)
                continue
            if readers:
                break
        # This also drops what was erased from this process.
        shelf = await self.shelves.of(owner)
        if change.added:
            await self.shelves.embed(shelf, _EMBEDDING_SECONDS)
        await tell(self.shelves.bus, readers)
        return result

    async def _make(self, shelf: Shelf, change: Change) -> set[str]:
        """Gives those whose pages it changes, or none where another change was first."""
        async with self.shelves.pool.acquire() as connection, connection.transaction():
            if not await connection.fetchval(
                """
                INSERT INTO memory_revisions AS r (owner) VALUES ($1)
                ON CONFLICT (owner) DO UPDATE SET revision = DEFAULT WHERE r.revision = $2 RETURNING true
                """,
                *(shelf.owner, shelf.revision),
            ):
                return set()
            query = "SELECT DISTINCT grantee FROM shares WHERE owner = $1"
            readers = {shelf.owner, *(row[0] for row in await connection.fetch(query, shelf.owner))}
            await connection.executemany(_INSERT, [(shelf.owner, *astuple(entry)) for entry in change.added])
            await connection.execute("DELETE FROM memories WHERE id = ANY ($1)", change.erased)
            if change.labelled:
                readers.update(await label(connection, change.labelled))
            if change.also:
                await change.also(connection)
        return readers

    async def put(self, owner: str, draft: Entry, replaces: str = "", *, preview: bool = False) -> Placed:
        def work_out(shelf: Shelf) -> tuple[Change, Placed]:
            placed = place(shelf, draft, replaces)
            if placed.known and draft.local_only and draft.origin == "person" and not draft.session_id:
                return change_for([placed], True), replace(placed, entry=replace(placed.entry, local_only=True))
            return change_for([placed]), placed

        return await self.change(owner, work_out, preview=preview)

    async def correct(self, owner: str, memory_id: str, text: str, kind: str) -> Placed:
        """By a person. The new version keeps the run, the label and the shares of the one that they read."""

        def work_out(shelf: Shelf) -> tuple[Change, Placed]:
            old = shelf.get(memory_id)
            draft = replace(old, text=text or old.text, kind=kind or old.kind, origin="person", source="")
            if (placed := place(shelf, draft, memory_id)).known:
                return Change(), placed
            move = "UPDATE shares SET subject_id = $2 WHERE subject_id = $1"
            return Change([placed.entry], also=lambda c: c.execute(move, old.id, placed.entry.id)), placed

        return await self.change(owner, work_out)

    async def restore(self, owner: str, memory_id: str, keep_both: bool) -> Entry:
        def work_out(shelf: Shelf) -> tuple[Change, Entry]:
            entry = shelf.get(memory_id)
            history = shelf.history(entry)
            if history[0] is entry:
                return Change(), entry
            # It takes the versions before it along.
            moving = [each.id for each in history[history.index(entry) :]]

            async def move(connection: Connection) -> None:
                await connection.execute("UPDATE memories SET rank = DEFAULT WHERE id = $1", entry.id)
                if keep_both:
                    query = "UPDATE memories SET thread = $2 WHERE id = ANY ($1)"
                    await connection.execute(query, moving, new_id("mem"))

            return Change(also=move), entry

        return await self.change(owner, work_out)

    async def delete(self, owner: str, memory_id: str, only_version: bool) -> int:
        def work_out(shelf: Shelf) -> tuple[Change, int]:
            entry = shelf.get(memory_id)
            going = [entry] if only_version else shelf.history(entry)
            return Change(erased=[each.id for each in going]), len(going)

        return await self.change(owner, work_out)
