"""Qdrant Edge: the engine inside this process, on a folder that no other replica uses."""

import asyncio
import fcntl
import itertools
import shutil
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import qdrant_edge as edge

from terret.foundation.vectors.points import BOOKMARK, DENSE, SPARSE, Hit, Hits, Point, Query, Sparse, id_of

T = TypeVar("T")


class EmbeddedStore:
    """Only a folder that was closed in good order, and is unchanged since, is used again. Any other starts empty."""

    def __init__(self, replicas: Path, name: str, dimensions: int, labels: Sequence[str]) -> None:
        self._replicas, self._name, self._dimensions, self._labels = replicas, name, dimensions, labels
        self._thread = ThreadPoolExecutor(1, "qdrant")
        self._lock: IO[bytes] | None = None
        self._shard: Any = None
        self._position = 0

    async def open(self) -> None:
        await self._run(self._open)

    async def clear(self) -> None:
        await self._run(self._shard.close)
        await self._run(self._create)

    async def position(self) -> int:
        return self._position

    async def write(self, points: Sequence[Point], removed: Sequence[str], position: int) -> None:
        def write() -> None:
            self._shard.update(edge.UpdateOperation.delete_points([*map(id_of, removed)]))
            stored = [edge.Point(id_of(point.key), _vectors(point), point.payload()) for point in points]
            bookmark = edge.Point(BOOKMARK, {}, {"position": position})
            self._shard.update(edge.UpdateOperation.upsert_points([*stored, bookmark]))
            self._position = position

        await self._run(write)

    async def search(self, queries: Sequence[Query]) -> list[Hits]:
        def search(query: Query) -> Hits:
            found = [Hit(point.score, point.payload) for point in self._shard.query(_request(query))]
            return {hit.labels["key"]: hit for hit in found}

        return await self._run(lambda: [*map(search, queries)])

    async def close(self, *, keep: bool) -> None:
        try:
            await self._run(lambda: self._close(keep))
        finally:
            self._thread.shutdown(wait=False)

    async def _run(self, work: Callable[[], T]) -> T:
        def guarded() -> T:
            try:
                return work()
            except Exception:
                raise
            # A panic in Rust arrives as a BaseException, which would end the service.
            except BaseException as panic:
                raise RuntimeError(str(panic)) from panic

        return await asyncio.get_running_loop().run_in_executor(self._thread, guarded)

    def _open(self) -> None:
        self._folder = self._claim()
        seal = self._folder.with_suffix(".seal")
        sound = seal.is_file() and seal.read_bytes() == self._checksum()
        seal.unlink(missing_ok=True)
        if sound:
            self._shard = edge.EdgeShard.load(str(self._folder))
            found = self._shard.retrieve([BOOKMARK], True, False)
            self._position = found[0].payload["position"] if found else 0
        else:
            self._create()

    def _claim(self) -> Path:
        """The first folder that no living replica holds."""
        self._replicas.mkdir(0o700, parents=True, exist_ok=True)
        for number in itertools.count():
            self._lock = (self._replicas / f"{number}.lock").open("ab")
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            self._lock.close()
        return self._replicas / str(number)

    def _create(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._position = 0
        # A search reads every vector, so at half the size it is a third quicker. A cosine keeps three decimals.
        dense = edge.EdgeVectorParams(self._dimensions, edge.Distance.Dot, datatype=edge.VectorStorageDatatype.Float16)
        config = edge.EdgeConfig(
            vectors={DENSE: dense},
            sparse_vectors={SPARSE: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)},
            payload_memory=edge.Memory.Cached,
            max_search_threads=1,
            # Postgres is the log.
            wal_enabled=False,
        )
        self._shard = edge.EdgeShard.create(str(self._folder), config)
        for label in self._labels:
            self._shard.update(edge.UpdateOperation.create_field_index(label, edge.PayloadSchemaType.Keyword))

    def _close(self, keep: bool) -> None:
        try:
            if self._shard:
                self._shard.close()
                if keep:
                    self._folder.with_suffix(".seal").write_bytes(self._checksum())
        finally:
            if self._lock:
                self._lock.close()

    def _checksum(self) -> bytes:
        """The engine maps its files and trusts them, so damage would show as wrong answers or as a crash."""
        total = zlib.crc32(self._name.encode())
        for path in sorted(path for path in self._folder.rglob("*") if path.is_file()):
            total = zlib.crc32(bytes(path.relative_to(self._folder)), total)
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    total = zlib.crc32(block, total)
        return b"%08x" % total


def _vectors(point: Point) -> dict[str, Any]:
    vectors: dict[str, Any] = {DENSE: point.dense} if point.dense else {}
    if point.sparse:
        vectors[SPARSE] = edge.SparseVector(point.sparse.indices, point.sparse.values)
    return vectors


def _request(query: Query) -> edge.QueryRequest:
    labelled: list[Any] = [
        # One value is matched several times faster this way.
        edge.FieldCondition(key, edge.MatchValue(values[0]) if len(values) == 1 else edge.MatchAny([*values]))
        for key, values in query.labels.items()
    ]
    unwanted: list[Any] = [edge.FieldCondition(key, edge.MatchAny([*values])) for key, values in query.but.items()]
    where = edge.Filter(
        must=labelled if query.among is None else [edge.HasIdCondition({*map(id_of, query.among)}), *labelled],
        must_not=[edge.HasIdCondition({*map(id_of, query.without)}), *unwanted] if query.without else unwanted or None,
    )
    if not isinstance(query.vector, Sparse):
        return edge.QueryRequest(
            query.limit, query=edge.Query.Nearest(query.vector, DENSE), filter=where, with_payload=True
        )
    return edge.QueryRequest(
        query.limit,
        query=edge.Query.Nearest(edge.SparseVector(query.vector.indices, query.vector.values), SPARSE),
        filter=where,
        with_payload=True,
        params=edge.SearchParams(idf=edge.IdfParams(edge.Filter(must=labelled))),
    )
