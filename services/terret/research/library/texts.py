"""Texts, which never change. One belongs to an origin in the library, or is held by the sessions that read it.

An origin that is added again gets a new text, and earlier citations still open the old one, marked as replaced. A text
that sessions hold is found by no search, and goes with the last of them. It becomes local-only when they all are.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby

import orjson
from asyncpg import Record

from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.research.library.model import MAX_TEXT_CHARACTERS, Incoming, Reader, digest
from terret.research.library.passages import Cut, cut
from terret.v1.library_pb2 import StoredText
from terret.v1.research_parts_pb2 import Passage, Work

_MAX_PASSAGES = 25_000
# $3 and $4 are the start, from 0, and the length.
_READ = """
    SELECT t.id, t.kind, t.source_id, t.local_only, t.characters, t.outline, substr(t.body, $3 + 1, $4) AS body,
           t.work, d.work AS document_work, d.id AS document_id, t.origin_id = o.id AND o.text_id <> t.id AS replaced
    FROM texts t
    LEFT JOIN origins o ON o.id = coalesce(t.origin_id, t.kept_as)
    LEFT JOIN documents d ON d.id = o.document_id AND ($5 OR NOT d.local_only)
    WHERE t.id = ANY ($1) AND t.owner = $2 AND ($5 OR NOT t.local_only)
"""


class Texts:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def store(self, reader: Reader, incoming: Incoming) -> Passage:
        """For the reader's session alone: no search finds it. Gives the whole text as it was stored."""
        incoming = incoming.cleaned()
        cuts = await asyncio.to_thread(cut, incoming.text)
        async with self._pool.acquire() as connection, connection.transaction():
            await take_lock(connection, "texts", reader.session_id)
            text_id = await connection.fetchval(
                """SELECT id FROM texts JOIN holds ON text_id = id
                   WHERE digest = $1 AND origin_id IS NULL AND owner = $2 AND texts.local_only = $3 AND holder = $4
                     AND source_id = $5 AND work = $6""",
                *(digest(incoming.text), reader.owner, reader.local_only, reader.session_id),
                *(incoming.source_id, incoming.work.SerializeToString()),
            )
            if not text_id:
                text_id = new_id("txt")
                await insert(connection, text_id, reader.owner, reader.local_only, None, incoming, cuts)
            await _hold(connection, reader, [text_id])
        return Passage(
            text_id=text_id,
            source_id=incoming.source_id,
            text=incoming.text,
            end=len(incoming.text),
            kind=incoming.kind,
            work=incoming.work,
            local_only=reader.local_only,
        )

    async def read(
        self, reader: Reader, text_id: str, start: int = 0, end: int | None = None, context: int = 0
    ) -> StoredText:
        end = MAX_TEXT_CHARACTERS if end is None else min(end, MAX_TEXT_CHARACTERS)
        if not 0 <= start <= end:
            raise TerretError(Kind.INVALID, "start must be 0 or more, and no more than end.")
        first = max(0, start - context)
        row = await self._pool.fetchrow(_READ, [text_id], reader.owner, first, end + context - first, reader.local_only)
        if not row:
            raise TerretError(Kind.NOT_FOUND, f"There is no text {text_id}. It may have been removed.")
        if start > row["characters"]:
            raise TerretError(Kind.INVALID, f"start is past the end of the text, which is at {row['characters']}.")
        body = row["body"]
        return StoredText(
            passage=_passage(row, start, body[start - first : end - first]),
            before=body[: start - first],
            after=body[end - first :],
            characters=row["characters"],
            replaced=bool(row["replaced"]),
        )

    async def whole(self, reader: Reader, text_ids: Sequence[str]) -> dict[str, Passage]:
        """Leaves out those that are gone, or that the reader may not see."""
        rows = await self._pool.fetch(_READ, text_ids, reader.owner, 0, MAX_TEXT_CHARACTERS, reader.local_only)
        return {row["id"]: _passage(row, 0, row["body"]) for row in rows}

    async def hold(self, reader: Reader, text_ids: Sequence[str]) -> None:
        await _hold(self._pool, reader, text_ids)

    async def release(self, connection: Connection, holder: str) -> None:
        rows = await connection.fetch("DELETE FROM holds WHERE holder = $1 RETURNING text_id", holder)
        await _after_release(connection, [row["text_id"] for row in rows])

    async def label(self, connection: Connection, holder: str) -> list[str]:
        """For a session that has become local-only. Gives the origins that were kept from what only it read."""
        query = "UPDATE holds SET local_only = true WHERE holder = $1 AND NOT local_only RETURNING text_id"
        return await _follow_holders(connection, [row["text_id"] for row in await connection.fetch(query, holder)])

    async def sweep(self) -> None:
        """Drops what was read outside any session."""
        async with self._pool.acquire() as connection, connection.transaction():
            query = "DELETE FROM holds WHERE holder = '' AND since < now() - interval '1 day' RETURNING text_id"
            await _after_release(connection, [row["text_id"] for row in await connection.fetch(query)])


async def insert(
    connection: Connection,
    text_id: str,
    owner: str,
    local_only: bool,
    origin_id: str | None,
    incoming: Incoming,
    cuts: list[Cut],
) -> None:
    if len(cuts) > _MAX_PASSAGES:
        raise TerretError(Kind.TOO_LARGE, f"{incoming.source_id} has over {_MAX_PASSAGES:,} sections and passages.")
    outline = [(next(same).start, *place) for place, same in groupby(cuts, lambda each: (each.page, each.heading))]
    await connection.execute(
        """INSERT INTO texts (id, owner, local_only, origin_id, kind, source_id, work, digest, characters, body,
                              outline)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)""",
        *(text_id, owner, local_only, origin_id, incoming.kind, incoming.source_id, incoming.work.SerializeToString()),
        *(digest(incoming.text), len(incoming.text), incoming.text, orjson.dumps(outline).decode()),
    )


def as_incoming(row: Record) -> Incoming:
    return Incoming(row["kind"], row["source_id"], row["body"], Work.FromString(row["work"]))


async def _hold(database: Pool | Connection, reader: Reader, text_ids: Sequence[str]) -> None:
    await database.execute(
        """INSERT INTO holds (holder, text_id, local_only)
           SELECT $1, id, $4 FROM texts
           WHERE id = ANY ($2) AND owner = $3 AND origin_id IS NULL AND ($4 OR NOT local_only) FOR KEY SHARE
           ON CONFLICT (holder, text_id) DO UPDATE SET since = now()""",
        *(reader.session_id, text_ids, reader.owner, reader.local_only),
    )


async def _after_release(connection: Connection, text_ids: list[str]) -> None:
    if text_ids:
        query = "DELETE FROM texts WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM holds WHERE text_id = id)"
        await connection.execute(query, text_ids)
        await _follow_holders(connection, text_ids)


async def _follow_holders(connection: Connection, text_ids: list[str]) -> list[str]:
    """A text stays open while an open session, which has it in its context anyway, holds it."""
    if not text_ids:
        return []
    rows = await connection.fetch(
        """UPDATE texts SET local_only = true
           WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM holds WHERE text_id = id AND NOT holds.local_only)
           RETURNING kept_as""",
        text_ids,
    )
    return [row["kept_as"] for row in rows if row["kept_as"]]


def _passage(row: Record, start: int, text: str) -> Passage:
    outline = orjson.loads(row["outline"])
    _, page, heading = outline[max(0, bisect_right(outline, start, key=lambda entry: entry[0]) - 1)]
    return Passage(
        document_id=row["document_id"],
        text_id=row["id"],
        source_id=row["source_id"],
        text=text,
        start=start,
        end=start + len(text),
        page=page,
        heading=heading,
        kind=row["kind"],
        # The document's has the notices that have come since.
        work=Work.FromString(row["document_work"] or row["work"]),
        local_only=row["local_only"],
    )
