"""One collection of points. They are written to Postgres, and Qdrant is brought up to date before it answers.

A service that uses this has the two tables that `skill/migrations/002_retrieval.sql` begins with.

A folder or collection that is missing, damaged or was not closed is filled again from Postgres, with no new embedding.
"""

import asyncio
import importlib
import os
from array import array
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import orjson
from asyncpg import Record

from terret.foundation import advice, paths, wiring
from terret.foundation.db import Connection, Pool
from terret.foundation.embeddings import DIMENSIONS
from terret.foundation.errors import Kind, TerretError
from terret.foundation.presence import INDEX, check
from terret.foundation.settings.serving import Servers
from terret.foundation.telemetry import log
from terret.foundation.vectors.points import Hits, Point, Query, Sparse, Store
from terret.v1.system_pb2 import CONDITION_DOWN, CONDITION_UP, Presence

T = TypeVar("T")

_PAGE = 200
_SERVER_SECONDS = 5


class _StoreError(Exception):
    pass


class Index:
    """`labels` are those that queries filter by. Where Qdrant cannot be used, the error is UNAVAILABLE."""

    def __init__(self, pool: Pool, servers: Servers, name: str, labels: Sequence[str]) -> None:
        self._pool, self._servers, self._name = pool, servers, name
        self._labels = ["owner", "local_only", *labels]
        self._store: Store | None = None
        # Of the collection in Postgres that the store is a copy of.
        self._identity = ""
        self._unwritten = False
        self._failure = ""
        self._copying = asyncio.Lock()
        self._tasks: set[asyncio.Task[bool]] = set()

    async def write(self, connection: Connection, points: Sequence[Point] = (), removed: Sequence[str] = ()) -> None:
        """Call this in a transaction, so that points change together with what they stand for."""
        rows = [*map(_row, points), *((key, None, None, None, None, None) for key in removed)]
        if not rows:
            return
        # The row stays locked, so positions commit in order. They follow the clock, so that a database which is put
        # back to a backup does not give out again those that a copy has passed.
        last = await connection.fetchval(
            """
            INSERT INTO vector_collections AS c (name, position)
            VALUES ($1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint + $2)
            ON CONFLICT (name) DO UPDATE SET position = greatest(c.position + $2, excluded.position) RETURNING position
            """,
            *(self._name, len(rows)),
        )
        await connection.executemany(
            """
            INSERT INTO vector_points (collection, position, key, owner, local_only, labels, dense, sparse)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (collection, key) DO UPDATE
            SET position = $2, owner = $4, local_only = $5, labels = $6, dense = $7, sparse = $8
            """,
            [(self._name, position, *row) for position, row in enumerate(rows, last - len(rows) + 1)],
        )

    async def read(self, connection: Connection, keys: Sequence[str]) -> dict[str, Point]:
        rows = await connection.fetch(
            "SELECT * FROM vector_points WHERE collection = $1 AND key = ANY ($2) AND owner IS NOT NULL",
            *(self._name, keys),
        )
        return {row["key"]: _point(row) for row in rows}

    async def search(self, queries: Sequence[Query], *, follow_up: bool = False) -> list[Hits]:
        """Sees every write that was committed before the call, or for a `follow_up`, before the last catching up."""
        if follow_up and not self._copying.locked():
            if self._unwritten:
                return [{} for _ in queries]
            with suppress(_StoreError):
                return await self._use(lambda store: store.search(queries))

        async def attempt() -> list[Hits]:
            if not await self._copy_undisturbed():
                return [{} for _ in queries]
            return await self._use(lambda store: store.search(queries))

        return await self._twice(attempt)

    async def catch_up(self) -> None:
        """Spares the next search the wait."""
        await self._twice(self._copy_undisturbed)

    async def report(self, presence: Presence) -> None:
        if self._servers.qdrant_url:
            await check(presence, INDEX, self._ask_server)
        else:
            problem = self._failure and f"Its last use failed: {self._failure}"
            condition = CONDITION_DOWN if problem else CONDITION_UP
            presence.dependencies.add(name=INDEX, condition=condition, detail="Embedded", problem=problem)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._close(keep=True)

    async def _twice(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """The second attempt opens the collection anew, and so makes it again where it was lost."""
        with suppress(_StoreError):
            return await attempt()
        try:
            return await attempt()
        except _StoreError as error:
            which = "The Qdrant server" if self._servers.qdrant_url else "The embedded index"
            raise TerretError(Kind.UNAVAILABLE, f"{which} cannot be used ({error}). Run {advice.status()}.") from None

    async def _copy_undisturbed(self) -> bool:
        """A rebuild goes on when the search that began it has run out of time."""
        task = asyncio.create_task(self._copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    async def _copy(self) -> bool:
        """False while nothing has ever been written, and so nothing need be loaded."""
        async with self._copying:
            # Read before the head, which other replicas move on.
            position = await self._use(lambda store: store.position()) if self._store else 0
            head = await self._pool.fetchrow("SELECT * FROM vector_collections WHERE name = $1", self._name)
            self._unwritten = head is None
            if head is None:
                return False
            if not self._store or head["identity"].hex != self._identity:
                await self._open(head["identity"].hex)
                position = await self._use(lambda store: store.position())
            if position > head["position"] and position > await self._pool.fetchval(
                "SELECT position FROM vector_collections WHERE name = $1", self._name
            ):
                # Postgres was put back to a backup.
                await self._use(lambda store: store.clear())
                position = 0
            while position < head["position"]:
                position = await self._copy_page(position)
            return True

    async def _copy_page(self, after: int) -> int:
        rows = await self._pool.fetch(
            "SELECT * FROM vector_points WHERE collection = $1 AND position > $2 ORDER BY position LIMIT $3",
            *(self._name, after, _PAGE),
        )
        points = [_point(row) for row in rows if row["owner"] is not None]
        removed = [row["key"] for row in rows if row["owner"] is None]
        position: int = rows[-1]["position"]
        await self._use(lambda store: store.write(points, removed, position))
        return position

    async def _open(self, identity: str) -> None:
        await self._close(keep=False)
        # Several installations can share a server.
        self._store, self._identity = await self._new_store(f"terret-{self._name}-{identity[:12]}"), identity
        await self._use(lambda store: store.open())

    async def _new_store(self, name: str) -> Store:
        if not self._servers.qdrant_url:
            from terret.foundation.vectors.embedded import EmbeddedStore

            return EmbeddedStore(paths.home() / "index" / self._name, name, DIMENSIONS, self._labels)
        # This takes seconds.
        await asyncio.to_thread(importlib.import_module, "qdrant_client")
        from terret.foundation.vectors import server

        client = server.connect(self._servers.qdrant_url, self._key() or None, _SERVER_SECONDS)
        return server.ServerStore(client, name, DIMENSIONS, self._labels)

    def _key(self) -> str:
        return os.environ.get(self._servers.qdrant_api_key_env or wiring.QDRANT_KEY, "").strip()

    async def _ask_server(self) -> str:
        """Over plain HTTP, since its client takes seconds to import."""
        import aiohttp

        url, headers = f"{self._servers.qdrant_url}".rstrip("/"), {"api-key": self._key()} if self._key() else None
        async with aiohttp.request("GET", f"{url}/collections", headers=headers, allow_redirects=False) as response:
            response.raise_for_status()
        return "Qdrant server"

    async def _use(self, work: Callable[[Store], Awaitable[T]]) -> T:
        if not (store := self._store):
            raise _StoreError("it has just failed")
        try:
            result = await work(store)
        # Neither library says what it raises.
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            log.warning("cannot use the index", collection=self._name, error=cause)
            self._failure = cause
            if store is self._store:
                await self._close(keep=False)
            raise _StoreError(cause) from error
        self._failure = ""
        return result

    async def _close(self, keep: bool) -> None:
        store, self._store = self._store, None
        if store:
            with suppress(Exception):
                await store.close(keep=keep)


def _row(point: Point) -> tuple[object, ...]:
    dense = array("f", point.dense).tobytes() if point.dense else None
    sparse = point.sparse and array("I", point.sparse.indices).tobytes() + array("f", point.sparse.values).tobytes()
    return point.key, point.owner, point.local_only, orjson.dumps(dict(point.labels)).decode(), dense, sparse


def _point(row: Record) -> Point:
    sparse = None
    if packed := row["sparse"]:
        half = len(packed) // 2
        sparse = Sparse(array("I", packed[:half]).tolist(), array("f", packed[half:]).tolist())
    dense = array("f", row["dense"]).tolist() if row["dense"] else None
    return Point(row["key"], row["owner"], row["local_only"], orjson.loads(row["labels"]), dense, sparse)
