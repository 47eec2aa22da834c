"""A Qdrant server, whose collections all replicas share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from qdrant_client import AsyncQdrantClient, models

from terret.foundation.vectors.points import BOOKMARK, DENSE, SPARSE, Hit, Hits, Point, Query, Sparse, id_of


def connect(url: str, key: str | None, seconds: int) -> AsyncQdrantClient:
    # With a port of its own choosing, the client would not go where the URL says. Its check of versions blocks.
    return AsyncQdrantClient(url, port=None, api_key=key, timeout=seconds, check_compatibility=False)


class ServerStore:
    def __init__(self, client: AsyncQdrantClient, name: str, dimensions: int, labels: Sequence[str]) -> None:
        self._client, self._name, self._dimensions, self._labels = client, name, dimensions, labels

    async def open(self) -> None:
        if not await self._client.collection_exists(self._name):
            await self._client.create_collection(
                self._name,
                vectors_config={DENSE: models.VectorParams(size=self._dimensions, distance=models.Distance.DOT)},
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
            )
        for label in self._labels:
            await self._client.create_payload_index(self._name, label, models.PayloadSchemaType.KEYWORD)

    async def clear(self) -> None:
        await self._client.delete_collection(self._name)
        await self.open()

    async def position(self) -> int:
        found = await self._client.retrieve(self._name, [str(BOOKMARK)])
        return int(found[0].payload["position"]) if found and found[0].payload else 0

    async def write(self, points: Sequence[Point], removed: Sequence[str], position: int) -> None:
        """A replica that writes late moves the bookmark back with its points, so that the newer ones come again."""
        if removed:
            await self._client.delete(self._name, models.PointIdsList(points=_ids(removed)))
        stored = [
            models.PointStruct(id=str(id_of(each.key)), vector=_vectors(each), payload=each.payload())
            for each in points
        ]
        bookmark = models.PointStruct(id=str(BOOKMARK), vector={}, payload={"position": position})
        await self._client.upsert(self._name, [*stored, bookmark])

    async def search(self, queries: Sequence[Query]) -> list[Hits]:
        answers = await self._client.query_batch_points(self._name, [_request(query) for query in queries])
        return [
            {hit.payload["key"]: Hit(hit.score, hit.payload) for hit in answer.points if hit.payload}
            for answer in answers
        ]

    async def close(self, *, keep: bool) -> None:
        await self._client.close()


def _ids(keys: Collection[str]) -> list[Any]:
    return [str(id_of(key)) for key in keys]


def _vectors(point: Point) -> dict[str, Any]:
    vectors: dict[str, Any] = {DENSE: point.dense} if point.dense else {}
    if point.sparse:
        vectors[SPARSE] = models.SparseVector(indices=point.sparse.indices, values=point.sparse.values)
    return vectors


def _conditions(labels: Mapping[str, Sequence[str]]) -> list[Any]:
    return [models.FieldCondition(key=key, match=models.MatchAny(any=[*values])) for key, values in labels.items()]


def _request(query: Query) -> models.QueryRequest:
    labelled, unwanted = _conditions(query.labels), _conditions(query.but)
    where = models.Filter(
        must=labelled if query.among is None else [models.HasIdCondition(has_id=_ids(query.among)), *labelled],
        must_not=[models.HasIdCondition(has_id=_ids(query.without)), *unwanted] if query.without else unwanted or None,
    )
    if not isinstance(query.vector, Sparse):
        return models.QueryRequest(query=query.vector, using=DENSE, filter=where, limit=query.limit, with_payload=True)
    return models.QueryRequest(
        query=models.SparseVector(indices=query.vector.indices, values=query.vector.values),
        using=SPARSE,
        filter=where,
        limit=query.limit,
        with_payload=True,
        params=models.SearchParams(idf=models.IdfCorpusParams(corpus=models.Filter(must=labelled))),
    )
