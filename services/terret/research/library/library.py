"""Adds to an owner's library and removes from it. A document is worked out anew whenever its origins change.

An origin is one place that something came from: a path in a folder, a feed's item, a DOI or a URL. A document has
several where duplicates were merged, and a merge loses nothing. The fullest text is the document's, and a passage of
another stays searchable if it has a word that the fullest lacks. Details come from an index's record first, and notices
from any origin. A local-only label spreads to all that is merged.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from asyncpg import Record

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.schedule import every
from terret.foundation.settings.serving import Servers
from terret.foundation.vectors.index import Index
from terret.research.library import texts
from terret.research.library.duplicates import Likeness, folded, joined
from terret.research.library.finder import Finder
from terret.research.library.indexer import DOCUMENT, SHELF, Entry, Indexer
from terret.research.library.model import Added, Incoming, Reader, digest
from terret.research.library.passages import cut
from terret.v1.facts_pb2 import RUN_FACT_KIND_DELETED, RunFact
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_PAPER, Work

# The length that the model is meant for.
EMBEDDED_TOKENS = 256
# Of the origins that share a mark, only the newest are compared. So 10,000 fillings of one template cost no more each.
_COMPARED_A_MARK = 3
_SWEEP_SECONDS = 3600


class Library:
    def __init__(self, pool: Pool, bus: Bus, servers: Servers) -> None:
        self.pool = pool
        self.texts = texts.Texts(pool)
        self.embedder = Embedder(EMBEDDED_TOKENS)
        self.index = Index(pool, servers, "passages", [SHELF, DOCUMENT])
        self.indexer = Indexer(pool, bus, self.index, self.embedder)
        self.finder = Finder(pool, self.index, self.embedder)

    async def keep_up(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.indexer.keep_up())
            await every(self.pool, "unheld texts", _SWEEP_SECONDS, self.texts.sweep, first_seconds=60)

    async def add(self, owner: str, incoming: Incoming, local_only: bool = False) -> Added:
        """It is found by keyword at once, and by meaning when `indexer.wait` says so."""
        async with self._changing(owner) as connection:
            return await self._add(connection, owner, incoming.cleaned(), local_only)

    async def keep(self, reader: Reader, text_id: str) -> str:
        """Adds a copy of a text that a session read. Gives its document's id."""
        async with self._changing(reader.owner) as connection:
            row = await connection.fetchrow(
                """SELECT t.*, o.document_id FROM texts t LEFT JOIN origins o ON o.id = coalesce(origin_id, kept_as)
                   WHERE t.id = $1 AND t.owner = $2 AND ($3 OR NOT local_only) FOR NO KEY UPDATE OF t""",
                *(text_id, reader.owner, reader.local_only),
            )
            if not row:
                raise TerretError(Kind.NOT_FOUND, f"There is no text {text_id}. It may have been removed.")
            if row["document_id"]:
                return str(row["document_id"])
            # An index's abstract and a fetched page can go by the same URL, and neither replaces the other.
            origin = "kept papers" if row["kind"] == DOCUMENT_KIND_PAPER else "kept pages"
            incoming = Incoming(row["kind"], row["source_id"], row["body"], Work.FromString(row["work"]), origin)
            added = await self._add(connection, reader.owner, incoming, row["local_only"])
            query = "UPDATE texts SET kept_as = (SELECT origin_id FROM texts WHERE id = $2) WHERE id = $1"
            await connection.execute(query, text_id, added.text_id)
            return added.document_id

    async def remove(self, owner: str, document_id: str, origin_id: str | None = None) -> int:
        """All its origins, or the one. Gives how many are left."""
        async with self._changing(owner) as connection:
            query = "SELECT id FROM origins WHERE document_id = $1 AND owner = $2"
            origins = [row["id"] for row in await connection.fetch(query, document_id, owner)]
            if not origins:
                raise TerretError(Kind.NOT_FOUND, f"There is no document {document_id}.")
            if origin_id is not None and origin_id not in origins:
                raise TerretError(Kind.NOT_FOUND, f"The document has no origin {origin_id}.")
            await self._settle(connection, document_id, without=[origin_id] if origin_id else origins)
            return len(origins) - 1 if origin_id else 0

    async def remove_source(self, owner: str, origin: str, source_id: str) -> bool:
        async with self._changing(owner) as connection:
            row = await connection.fetchrow("SELECT * FROM origins WHERE name = $1", digest(owner, origin, source_id))
            if row:
                await self._settle(connection, row["document_id"], without=[row["id"]])
            return bool(row)

    async def note_fact(self, connection: Connection, fact: RunFact) -> None:
        if not fact.session_id or not (fact.local_only or fact.kind == RUN_FACT_KIND_DELETED):
            return
        if not await connection.fetchval("SELECT true FROM holds WHERE holder = $1 LIMIT 1", fact.session_id):
            return
        await _lock(connection, fact.owner)
        if fact.kind == RUN_FACT_KIND_DELETED:
            await self.texts.release(connection, fact.session_id)
            return
        for row in await connection.fetch(
            """UPDATE documents SET local_only = true
               WHERE id IN (SELECT document_id FROM origins WHERE id = ANY ($1)) AND NOT local_only RETURNING id""",
            await self.texts.label(connection, fact.session_id),
        ):
            await self._settle(connection, row["id"])

    @asynccontextmanager
    async def _changing(self, owner: str) -> AsyncIterator[Connection]:
        async with self.pool.acquire() as connection, connection.transaction():
            await _lock(connection, owner)
            yield connection
        self.indexer.wanted.set()

    async def _add(self, connection: Connection, owner: str, incoming: Incoming, local_only: bool) -> Added:
        name = digest(owner, incoming.origin, incoming.source_id)
        was = await connection.fetchrow(
            """SELECT o.id, o.document_id, o.text_id, t.digest, t.work, t.local_only,
                      EXISTS (SELECT FROM origins WHERE document_id = o.document_id AND id <> o.id) AS merged
               FROM origins o JOIN texts t ON t.id = o.text_id WHERE o.name = $1""",
            name,
        )
        same_text = False
        if was:
            local_only |= was["local_only"]
            same_text = was["digest"] == digest(incoming.text)
            # A notice is not withdrawn by a copy that does not mention it.
            before = Work.FromString(was["work"])
            incoming.work.CopyFrom(joined([incoming.work, Work(notices=before.notices)]))
            if same_text and incoming.work == before and local_only == was["local_only"]:
                return Added(was["document_id"], was["text_id"], "unchanged")
        origin_id = was["id"] if was else new_id("org")
        likeness = Likeness(incoming)
        marks, cuts = await asyncio.to_thread(lambda: (likeness.marks(owner), cut(incoming.text)))
        twins = await _twins(connection, owner, origin_id, likeness, marks)
        # An origin that is no longer like the others of its document leaves them.
        homes = sorted(twins | ({was["document_id"]} if was and not was["merged"] else set())) or [new_id("doc")]
        document_id = homes[0]
        await connection.execute(
            """INSERT INTO documents AS d (id, owner, local_only)
               VALUES ($1, $2, $3 OR EXISTS (SELECT FROM documents WHERE id = ANY ($4) AND local_only))
               ON CONFLICT (id) DO UPDATE SET local_only = excluded.local_only""",
            *(document_id, owner, local_only, homes),
        )
        text_id = was["text_id"] if was and same_text else new_id("txt")
        await connection.execute(
            """INSERT INTO origins (id, owner, document_id, name, place, source_id, text_id)
               VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE SET document_id = $3, text_id = $7""",
            *(origin_id, owner, document_id, name, incoming.origin, incoming.source_id, text_id),
        )
        if same_text:
            query = "UPDATE texts SET work = $2 WHERE id = $1"
            await connection.execute(query, text_id, incoming.work.SerializeToString())
        else:
            await texts.insert(connection, text_id, owner, local_only, origin_id, incoming, cuts)
        if was:
            await connection.execute("DELETE FROM marks WHERE origin_id = $1", origin_id)
        await connection.execute("INSERT INTO marks SELECT unnest($1::bigint[]), $2", marks, origin_id)
        if others := homes[1:]:
            for table in "origins", "passages":
                query = f"UPDATE {table} SET document_id = $1 WHERE document_id = ANY ($2)"
                await connection.execute(query, document_id, others)
            await connection.execute("DELETE FROM documents WHERE id = ANY ($1)", others)
        if was and was["document_id"] not in homes:
            await self._settle(connection, was["document_id"])
        await self._settle(connection, document_id)
        return Added(document_id, text_id, "replaced" if was else "merged" if twins else "added")

    async def _settle(self, connection: Connection, document_id: str, without: Sequence[str] = ()) -> None:
        """Brings a document and its passages into line with its origins, of which it drops those `without`."""
        document = await connection.fetchrow("SELECT owner, local_only FROM documents WHERE id = $1", document_id)
        assert document
        # Copies of one text are read once, however many there are.
        rows = await connection.fetch(
            """SELECT t.id, t.kind, t.source_id, t.work,
                      CASE WHEN row_number() OVER (PARTITION BY t.digest ORDER BY o.id) = 1 THEN t.body END AS body
               FROM origins o JOIN texts t ON t.id = o.text_id
               WHERE o.document_id = $1 AND o.id <> ALL ($2) ORDER BY t.characters DESC, o.id""",
            *(document_id, without),
        )
        # An index knows a paper's title and authors better than its file does.
        records_first = sorted(rows, key=lambda row: row["kind"] != DOCUMENT_KIND_PAPER)
        work = joined([Work.FromString(row["work"]) for row in records_first])
        entries = await asyncio.to_thread(_entries, rows, work.title)
        await self.indexer.set_passages(connection, document["owner"], document_id, document["local_only"], entries)
        if not rows:
            await connection.execute("DELETE FROM documents WHERE id = $1", document_id)
            return
        if without:
            await connection.execute("DELETE FROM origins WHERE id = ANY ($1)", without)
        names = [work.title, *work.authors, work.venue, work.doi, work.arxiv_id, work.url]
        names += [row["source_id"] for row in rows]
        await connection.execute(
            "UPDATE documents SET text_id = $2, work = $3, names = $4 WHERE id = $1",
            *(document_id, rows[0]["id"], work.SerializeToString(), as_text("\n".join(names).casefold())),
        )
        if document["local_only"]:
            await connection.execute(
                """UPDATE texts SET local_only = true
                   WHERE origin_id IN (SELECT id FROM origins WHERE document_id = $1) AND NOT local_only""",
                document_id,
            )


async def _lock(connection: Connection, owner: str) -> None:
    """One change at a time for an owner, so that duplicates which arrive at two replicas see each other."""
    # A long text is cut and compared while the transaction is open.
    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
    await take_lock(connection, "library", owner)


async def _twins(connection: Connection, owner: str, origin_id: str, likeness: Likeness, marks: list[int]) -> set[str]:
    """The documents that hold a duplicate."""
    rows = await connection.fetch(
        f"""SELECT o.document_id, o.text_id FROM origins o WHERE o.owner = $2 AND o.id = ANY (ARRAY(
                SELECT origin_id FROM unnest($1::bigint[]) AS wanted, LATERAL (
                    SELECT origin_id FROM marks WHERE mark = wanted AND origin_id <> $3
                    ORDER BY origin_id DESC LIMIT {_COMPARED_A_MARK}) AS newest))""",
        *(marks, owner, origin_id),
    )
    twins: set[str] = set()
    for document_id, text_id in rows:
        if document_id not in twins:
            text = await connection.fetchrow("SELECT kind, source_id, body, work FROM texts WHERE id = $1", text_id)
            assert text
            if await asyncio.to_thread(likeness.is_same, Likeness(texts.as_incoming(text))):
                twins.add(document_id)
    return twins


def _entries(rows: Sequence[Record], title: str) -> list[Entry]:
    """All of the fullest text, which comes first, and of the others each passage with a word that is new."""
    rows = [row for row in rows if row["body"]]
    entries: list[Entry] = []
    known = set(folded(rows[0]["body"])) if len(rows) > 1 else set()
    for row in rows:
        for each in cut(row["body"]):
            body = row["body"][each.start : each.end]
            if row is not rows[0]:
                if known.issuperset(said := folded(body)):
                    continue
                known.update(said)
            entries.append(Entry(row["id"], each, title, body))
    return entries
