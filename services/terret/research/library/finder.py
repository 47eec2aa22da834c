"""Search: the nearest passages by keyword and by meaning, blended, and then checked in Postgres."""

from collections import Counter
from collections.abc import Mapping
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
_KEYWORD_SHARE = 0.5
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
        if (vector := await self._embedder.embed(query)) is not None:
            queries.append(Query(vector.tolist(), depth, labels))
        found = await self._index.search(queries)
        for asked, hits in zip(queries, found, strict=True):
            await self._look_past_long_documents(asked, hits, limit)
        documents = {key: hit.labels[DOCUMENT] for hits in found for key, hit in hits.items()}
        keys = spread(blend(*found), documents, limit)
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


def blend(by_keyword: Hits, by_meaning: Hits | None = None) -> dict[str, float]:
    scores: dict[str, float] = {}
    for hits, share in (by_keyword, _KEYWORD_SHARE), (by_meaning, 1 - _KEYWORD_SHARE):
        if hits:
            values = [hit.score for hit in hits.values()]
            least = values[-1] if len(values) >= _CANDIDATES else 0
            for key, hit in hits.items():
                scores[key] = scores.get(key, 0) + share * (hit.score - least) / (values[0] - least or 1)
    return scores


def spread(scores: Mapping[str, float], documents: Mapping[str, str], limit: int) -> list[str]:
    """Best first. A document has at most a third of the places while others have passages to offer."""
    seen: Counter[str] = Counter()
    order = {}
    for key in sorted(scores, key=lambda key: -scores[key]):
        before = seen[documents[key]]
        order[key] = before >= max(1, limit // 3), -scores[key] * _REPEAT**before
        seen[documents[key]] += 1
    return sorted(order, key=lambda key: order[key])[:limit]
