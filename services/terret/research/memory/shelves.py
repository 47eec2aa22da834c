"""Keeps recent users' memories in this process, so that a turn costs one small query.

A user has few enough to score them all, which is quicker than asking an index, and leaves no copy to erase.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import islice

from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Connection, Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.telemetry import log
from terret.research.memory.ranking import Features
from terret.research.memory.shelf import Entry, Shelf, View
from terret.v1.memory_pb2 import DescribeOriginsRequest, DescribeOriginsResponse, OriginState

COLUMNS = [field.name for field in fields(Entry)]
# In all, of the users who are kept.
_KEPT_VERSIONS = 30_000
_BATCH = 20
# How long a search waits for vectors that are still being made. Those memories are found by their words meanwhile.
_PATIENCE_SECONDS = 0.25


class Shelves:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers, embedder: Embedder) -> None:
        self.pool, self.bus, self.peers, self.embedder = pool, bus, peers, embedder
        self._kept: OrderedDict[str, Shelf] = OrderedDict()
        self._embedding: dict[str, asyncio.Task[None]] = {}

    async def of(self, owner: str) -> Shelf:
        revision = await self.pool.fetchval("SELECT revision FROM memory_revisions WHERE owner = $1", owner)
        kept = self._kept.get(owner) or Shelf(owner)
        if revision == kept.revision:
            if revision and owner in self._kept:
                self._kept.move_to_end(owner)
            return kept
        # Read after the revision, so they are at least that new.
        query = f"SELECT {', '.join(COLUMNS)} FROM memories WHERE owner = $1 ORDER BY rank DESC"
        entries = [Entry(*row) for row in await self.pool.fetch(query, owner)]
        features = {entry.id: kept.features.get(entry.id) or Features(entry.text, entry.subject) for entry in entries}
        self._kept.pop(owner, None)
        self._kept[owner] = shelf = Shelf(owner, revision, entries, features)
        while len(self._kept) > 1 and sum(len(each.entries) + 1 for each in self._kept.values()) > _KEPT_VERSIONS:
            self._kept.popitem(last=False)
        return shelf

    async def for_reader(self, owner: str, local_only: bool) -> Shelf:
        """For one who may not see what is local-only, every label is brought up to date first."""
        shelf = await self.of(owner)
        return await self.of(owner) if not local_only and await self.vet(owner, shelf.entries) else shelf

    async def vet(self, owner: str, entries: Iterable[Entry]) -> bool:
        """Labels those whose session or workspace has become local-only, and says whether there were any.

        Run facts say so only once a run has finished, and never of a session that stays idle.
        """
        ids = {each for entry in entries if not entry.local_only for each in (entry.session_id, entry.workspace_id)}
        closed = [origin.id for origin in await self._origins(owner, ids - {""}) if origin.local_only]
        if closed:
            async with self.pool.acquire() as connection, connection.transaction():
                owners = await label(connection, closed)
            for each in owners:
                await self.bus.tell_of_change(each)
        return bool(closed)

    async def workspace(self, owner: str, workspace_id: str) -> OriginState:
        if not workspace_id:
            return OriginState()
        for origin in await self._origins(owner, {workspace_id}):
            if origin.workspace_name:
                return origin
        raise TerretError(Kind.NOT_FOUND, f"There is no workspace {workspace_id[:80]}.")

    async def _origins(self, owner: str, ids: set[str]) -> Sequence[OriginState]:
        if not ids:
            return []
        return (await self.peers.call(DescribeOriginsRequest(ids=ids), DescribeOriginsResponse, Caller(owner))).origins

    async def search(self, shelf: Shelf, view: View, query: str) -> list[tuple[Entry, float]]:
        if not (view.entries and query.strip()):
            return []
        vector = await self.embedder.embed(query)
        if vector is not None:
            await self.embed(shelf, _PATIENCE_SECONDS)
        return [(view.entries[place], score) for place, score in view.ranking.best(query, vector)]

    async def embed(self, shelf: Shelf, seconds: float) -> None:
        """Gives each version its vector. After `seconds`, that goes on in the background."""
        clock, owner = asyncio.get_running_loop().time, shelf.owner
        deadline = clock() + seconds
        # One that is under way may be for an older revision.
        for _ in range(2):
            if all(each.vector for each in shelf.features.values()) or clock() >= deadline:
                return
            if owner not in self._embedding:
                self._embedding[owner] = asyncio.create_task(self._embed(shelf))
                self._embedding[owner].add_done_callback(lambda _: self._embedding.pop(owner))
            await asyncio.wait([self._embedding[owner]], timeout=deadline - clock())

    async def _embed(self, shelf: Shelf) -> None:
        if not (name := await self.embedder.name()):
            return
        lacking = {key: each for key, each in shelf.features.items() if not each.vector}
        try:
            query = "SELECT id, vector FROM memories WHERE id = ANY ($1) AND embedder = $2"
            for key, vector in await self.pool.fetch(query, list(lacking), name):
                lacking.pop(key).vector = vector
            waiting = iter(lacking.items())
            while batch := list(islice(waiting, _BATCH)):
                for _, each in batch:
                    made = await self.embedder.embed(each.indexed)
                    each.vector = None if made is None else made.tobytes()
                # One statement each, so that no lock is held while another is waited for.
                for key, each in batch:
                    update = "UPDATE memories SET embedder = $2, vector = $3 WHERE id = $1"
                    await self.pool.execute(update, key, name, each.vector)
        except OUTAGES as error:
            log.warning("cannot store the vectors of memories", error=repr(error))


async def label(connection: Connection, origins: Sequence[str]) -> list[str]:
    """Makes local-only the memories with these ids, or of these sessions or workspaces, and every copy of them.

    Gives their owners.
    """
    rows = await connection.fetch(
        """
        WITH RECURSIVE reached AS (
            SELECT id FROM memories
            WHERE id = ANY ($1) OR (session_id <> '' AND session_id = ANY ($1)) OR workspace_id = ANY ($2)
            UNION SELECT copy.id FROM memories copy JOIN reached ON copy.copy_of = reached.id WHERE copy.copy_of <> ''
        )
        UPDATE memories SET local_only = true WHERE NOT local_only AND id IN (SELECT id FROM reached) RETURNING owner
        """,
        *(origins, [origin for origin in origins if origin and not origin.startswith(("ses_", "mem_"))]),
    )
    return await revise(connection, (row["owner"] for row in rows))


async def revise(connection: Connection, owners: Iterable[str]) -> list[str]:
    if changed := sorted(set(owners)):
        await connection.execute("UPDATE memory_revisions SET revision = DEFAULT WHERE owner = ANY ($1)", changed)
    return changed
