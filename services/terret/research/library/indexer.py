"""Keeps a point for each passage: its keywords at once, and its vector in the background."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from asyncpg import DeadlockDetectedError

from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Connection, Pool
from terret.foundation.embeddings import Embedder, is_downloaded
from terret.foundation.errors import TerretError
from terret.foundation.following import doze, looks
from terret.foundation.standing import MAY_WORK
from terret.foundation.telemetry import log
from terret.foundation.vectors import keywords
from terret.foundation.vectors.index import Index
from terret.foundation.vectors.points import Point, Sparse
from terret.research.library.passages import Cut

# A point's one label for who may find it, since a filter on two takes twice as long.
SHELF = "shelf"
DOCUMENT = "document"

# How often to look for work that another replica left, or that waited for the model.
_SWEEP_SECONDS = 30
_BATCH = 32
# Of the embedder's four threads. The others are left to searches.
_THREADS = 2
_USUAL_WORDS, _USUAL_TITLE_WORDS = 140, 10
_TITLE_CHARACTERS = 300
# Two ranges, which an index can serve.
_WAITING = "(embedder < $1 OR embedder > $1)"


class Entry(NamedTuple):
    """A passage that is to be found."""

    text_id: str
    cut: Cut
    title: str
    body: str

    @property
    def key(self) -> str:
        return f"{self.text_id}:{self.cut.start}"


def shelf(owner: str, local_only: bool) -> str:
    return f"{owner}/{'local' if local_only else 'open'}"


def topic(title: str, heading: str, body: str) -> str:
    """What a passage stands under, as far as it does not begin with that itself."""
    opening = body[: 2 * _TITLE_CHARACTERS]
    names = dict.fromkeys([title[:_TITLE_CHARACTERS], *heading.split(" > ")])
    return ". ".join(name for name in names if name and name not in opening)


def weigh(title: str, heading: str, body: str) -> Sparse:
    """The title's words count twice."""
    text = keywords.Field(f"{topic(title, heading, body)}\n{body}", 1, _USUAL_WORDS)
    return keywords.of_document(text, keywords.Field(title[:_TITLE_CHARACTERS], 1, _USUAL_TITLE_WORDS))


class Indexer:
    def __init__(self, pool: Pool, bus: Bus, index: Index, embedder: Embedder) -> None:
        self._pool, self._bus, self._index, self._embedder = pool, bus, index, embedder
        self.wanted = asyncio.Event()

    async def set_passages(
        self, connection: Connection, owner: str, document_id: str, local_only: bool, entries: Sequence[Entry]
    ) -> None:
        """Makes these the document's passages. One that reads as an old one did takes over its vector."""
        old = await connection.fetch("DELETE FROM passages WHERE document_id = $1 RETURNING *", document_id)
        points = await self._index.read(connection, [row["key"] for row in old]) if old else {}
        known = {(row["title"], row["heading"], row["body"]): (row["embedder"], points[row["key"]]) for row in old}
        labels = {SHELF: shelf(owner, local_only), DOCUMENT: document_id}

        def prepare() -> list[tuple[Entry, str, Point]]:
            prepared = []
            for entry in entries:
                reading = entry.title, entry.cut.heading, entry.body
                embedder, was = known.get(reading, ("", None))
                dense, sparse = (was.dense, was.sparse) if was else (None, weigh(*reading))
                prepared.append((entry, embedder, Point(entry.key, owner, local_only, labels, dense, sparse)))
            return prepared

        prepared = await asyncio.to_thread(prepare)
        await connection.executemany(
            """INSERT INTO passages (key, owner, document_id, text_id, start, page, heading, title, body, embedder)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)""",
            [
                (point.key, owner, document_id, text_id, cut.start, cut.page, cut.heading, title, body, embedder)
                for (text_id, cut, title, body), embedder, point in prepared
            ],
        )
        changed = [point for _, _, point in prepared if point != points.get(point.key)]
        await self._index.write(connection, changed, [*points.keys() - {entry.key for entry in entries}])

    async def waiting(self, owner: str) -> int:
        if not (embedder := await self._embedder.name()):
            return 0
        query = f"SELECT count(*) FROM passages WHERE {_WAITING} AND owner = $2"
        return int(await self._pool.fetchval(query, embedder, owner))

    async def wait(self, owner: str, seconds: float) -> int:
        """Gives how many of the owner's passages still wait for a vector."""
        async for _ in looks(seconds):
            if not await self.waiting(owner):
                return 0
            self.wanted.set()
        return await self.waiting(owner)

    async def keep_up(self) -> None:
        try:
            while True:
                asked = self.wanted.is_set()
                self.wanted.clear()
                try:
                    await self._work(asked)
                except (TerretError, DeadlockDetectedError, *OUTAGES, OSError) as error:
                    log.warning("cannot index passages", error=str(error))
                await doze(self.wanted, _SWEEP_SECONDS)
        finally:
            await self._index.aclose()

    async def _work(self, asked: bool) -> None:
        await self._copy()
        # The model is loaded only when there is work for it. After a search has, another model's vectors are found.
        asked |= self._embedder.is_in_use
        if not is_downloaded() or not (
            asked or await self._pool.fetchval("SELECT true FROM passages WHERE embedder = ''")
        ):
            return
        if not (embedder := await self._embedder.name()):
            return
        # Owners take turns, so that one's long import does not hold up another's note.
        query = f"""SELECT DISTINCT owner FROM passages
                    WHERE {_WAITING} AND claimed_until < now() AND {MAY_WORK}"""
        while owners := await self._pool.fetch(query, embedder):
            if not any([await self._embed_some(row["owner"], embedder) for row in owners]):
                return
            await self._copy()

    async def _embed_some(self, owner: str, embedder: str) -> bool:
        rows = await self._pool.fetch(
            f"""UPDATE passages SET claimed_until = now() + interval '20 seconds' WHERE key = ANY (ARRAY(
                    SELECT key FROM passages WHERE {_WAITING} AND owner = $2 AND claimed_until < now()
                    LIMIT {_BATCH} FOR UPDATE SKIP LOCKED))
                RETURNING key, title, heading, body""",
            *(embedder, owner),
        )
        vectors: dict[str, list[float]] = {}
        left = iter(rows)

        async def embed() -> None:
            for key, title, heading, body in left:
                vector = await self._embedder.embed(f"{topic(title, heading, body)}\n{body}")
                assert vector is not None
                vectors[key] = vector.tolist()

        await asyncio.gather(*(embed() for _ in range(_THREADS)))
        async with self._pool.acquire() as connection, connection.transaction():
            # One that was written anew meanwhile has lost the claim, and comes again.
            done = await connection.fetch(
                """UPDATE passages SET embedder = $2, claimed_until = 'epoch' WHERE key = ANY (ARRAY(
                       SELECT key FROM passages WHERE key = ANY ($1) AND claimed_until > 'epoch'
                       FOR UPDATE SKIP LOCKED))
                   RETURNING key""",
                *([*vectors], embedder),
            )
            points = await self._index.read(connection, [row["key"] for row in done])
            await self._index.write(connection, [replace(each, dense=vectors[key]) for key, each in points.items()])
        if 0 < len(rows) < _BATCH or not await self.waiting(owner):
            await self._bus.tell_of_change(owner)
        return bool(rows)

    async def _copy(self) -> None:
        # Postgres has it all, so indexing goes on while Qdrant is away.
        with suppress(TerretError):
            await self._index.catch_up()
