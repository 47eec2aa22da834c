"""Search: the nearest passages by keyword and by meaning, blended, and then checked in Postgres.

Both read a passage with its title and headings. The keyword score counts by how far it stands above the usual, so a
passage that alone has a rare word, such as a part number, comes first. Each further passage of a document counts for
less. The query is compared with every vector that the reader may see, and while Qdrant cannot be used a search fails
rather than finding nothing.
"""

import asyncio
import heapq
import math
import statistics
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

from terret.foundation.db import Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.vectors import keywords
from terret.foundation.vectors.index import Index
from terret.foundation.vectors.points import Hits, Query
from terret.research.library.indexer import DOCUMENT, SHELF, shelf
from terret.research.library.model import Reader
from terret.v1.library_pb2 import SearchLibraryResponse
from terret.v1.research_parts_pb2 import Passage, Work

MAX_QUERY_CHARACTERS = 20_000
_CANDIDATES = 100
_FURTHER_LOOKS = 2
# What a usual keyword score among the candidates is worth, as a cosine.
_KEYWORD_WEIGHT = 0.25
# Each further passage of a document counts for this much of the one before.
_REPEAT = 0.5


class Finder:
    def __init__(self, pool: Pool, index: Index, embedder: Embedder) -> None:
        self._pool, self._index, self._embedder = pool, index, embedder

    async def search(self, reader: Reader, query: str, limit: int) -> SearchLibraryResponse:
        if not query.strip():
            raise TerretError(Kind.INVALID, "query is empty. Say what to look for.")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"A query can have at most {MAX_QUERY_CHARACTERS:,} characters.")
        labels = {"owner": [reader.owner]} if reader.local_only else {SHELF: [shelf(reader.owner, False)]}
        depth = max(_CANDIDATES, 2 * limit)
        queries = [Query(keywords.of_query(query), depth, labels)]
        found, vector = await asyncio.gather(self._index.search(queries), self._embedder.embed(query))
        if vector is not None:
            queries.append(Query(vector.tolist(), depth, labels))
            found += await self._index.search(queries[1:], follow_up=True)
        for asked, hits in zip(queries, found, strict=True):
            await self._look_past_long_documents(asked, hits, limit)
        documents = {key: hit.labels[DOCUMENT] for hits in found for key, hit in hits.items()}
        if len(found) > 1:
            await self._score_both_ways(queries, found, documents.keys())
        keys = spread(blend(found[0], found[1] if len(found) > 1 else {}), documents, limit)
        return SearchLibraryResponse(hits=await self._passages(reader, keys), problem=self.problem())

    def problem(self) -> str:
        return self._embedder.problem and f"The library is searched by keyword only. {self._embedder.problem}"

    async def _look_past_long_documents(self, query: Query, hits: Hits, limit: int) -> None:
        """Where a few documents fill the list, adds the best passages of the others."""
        latest = hits
        for _ in range(_FURTHER_LOOKS):
            documents = {hit.labels[DOCUMENT] for hit in hits.values()}
            if len(latest) < query.limit or len(documents) >= limit:
                return
            (latest,) = await self._index.search([replace(query, but={DOCUMENT: [*documents]})], follow_up=True)
            hits.update(latest)

    async def _score_both_ways(self, queries: list[Query], found: list[Hits], keys: Set[str]) -> None:
        # A list that is not full has every passage that scores at all.
        lacking = [
            (replace(query, among=missing, limit=len(missing)), hits)
            for query, hits in zip(queries, found, strict=True)
            if len(hits) >= query.limit and (missing := keys - hits.keys())
        ]
        if lacking:
            answers = await self._index.search([query for query, _ in lacking], follow_up=True)
            for (_, hits), more in zip(lacking, answers, strict=True):
                hits.update(more)

    async def _passages(self, reader: Reader, keys: list[str]) -> list[Passage]:
        rows = await self._pool.fetch(
            """SELECT p.document_id, p.text_id, p.start, p.page, p.heading, p.body, t.source_id, t.kind, d.work,
                      d.local_only
               FROM unnest($1::text[]) WITH ORDINALITY AS found (key, place)
               JOIN passages p USING (key) JOIN texts t ON t.id = p.text_id JOIN documents d ON d.id = p.document_id
               WHERE d.owner = $2 AND ($3 OR NOT d.local_only) ORDER BY place""",
            *(keys, reader.owner, reader.local_only),
        )
        return [
            Passage(
                **{name: row[name] for name in ("document_id", "text_id", "source_id", "kind", "local_only")},
                **{name: row[name] for name in ("start", "page", "heading")},
                text=row["body"],
                end=row["start"] + len(row["body"]),
                work=Work.FromString(row["work"]),
            )
            for row in rows
        ]


def blend(by_keyword: Hits, by_meaning: Hits) -> dict[str, float]:
    """A cosine has a scale of its own. A keyword score has none, so it counts by how far it stands above the usual."""
    keys = dict.fromkeys([*by_keyword, *by_meaning])
    best = heapq.nlargest(_CANDIDATES, (hit.score for hit in by_keyword.values()))
    usual = math.hypot(*best) / math.sqrt(min(len(keys), _CANDIDATES) or 1) or 1
    # A passage that has no vector yet is taken to be middling.
    middling = statistics.median([hit.score for hit in by_meaning.values()] or [0])
    return {
        key: max(0, by_meaning[key].score if key in by_meaning else middling)
        + (_KEYWORD_WEIGHT * by_keyword[key].score / usual if key in by_keyword else 0)
        for key in keys
    }


def spread(scores: Mapping[str, float], documents: Mapping[str, str], limit: int) -> list[str]:
    """Best first. A document has at most a third of the places while others have passages to offer."""
    seen: Counter[str] = Counter()
    order = {}
    for key in sorted(scores, key=lambda key: -scores[key]):
        before = seen[documents[key]]
        order[key] = before >= max(1, limit // 3), -scores[key] * _REPEAT**before
        seen[documents[key]] += 1
    return sorted(order, key=lambda key: order[key])[:limit]
