"""Past requests that a skill served well, from runs and from imports. Each has its own point, to be undone.

A request of one word, such as "continue", is not learned. History is each user's own, also for a team's skill, and what
comes from a local-only session counts only in such sessions. An imported use counts once, and not for reliability.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.serving import Servers
from terret.foundation.skill_limits import MAX_IMPORTED_USES
from terret.foundation.vectors import keywords
from terret.foundation.vectors.index import Index
from terret.foundation.vectors.points import Dense, Point, Query
from terret.skill.library.library import Viewer
from terret.skill.reliability.uses import Lesson, lessons_after
from terret.skill.retrieval import reading
from terret.skill.retrieval.skill_points import OTHER_EMBEDDER

_NEAREST = 50
# One turn of work.
_EMBEDDED_REQUESTS, _EMBEDDED_CHARACTERS = 50, 8000
_LESSONS = 10
_CURSOR = "coalesce((SELECT position FROM lesson_cursors WHERE embedder = $1), 0)"


class Use(NamedTuple):
    skill_id: str
    request: str
    local_only: bool


class History:
    def __init__(self, pool: Pool, servers: Servers, embedder: Embedder) -> None:
        self._pool, self._embedder = pool, embedder
        self.index = Index(pool, servers, "skill-uses", ["audience"])

    async def nearest(self, viewer: Viewer, request: Dense, embedder: str) -> dict[str, list[float]]:
        """By skill: the cosines with the viewer's own nearest requests, best first. Catch the index up first."""
        audiences = [_audience(viewer.owner, label, embedder) for label in {False, viewer.local_only}]
        (hits,) = await self.index.search([Query(request, _NEAREST, {"audience": audiences})], follow_up=True)
        # A lesson that was just taken back, or made local-only, may still have its point.
        standing: set[tuple[str, str]] = set()
        if runs := [hit.labels["run"] for hit in hits.values() if "run" in hit.labels]:
            rows = await self._pool.fetch(
                "SELECT run_id, skill_id FROM uses WHERE run_id = ANY ($1) AND prompt <> '' AND ($2 OR NOT local_only)",
                *(runs, viewer.local_only),
            )
            standing = {(row["run_id"], row["skill_id"]) for row in rows}
        cosines = defaultdict(list)
        for score, found in hits.values():
            if "run" not in found or (found["run"], found["skill"]) in standing:
                cosines[found["skill"]].append(score)
        return cosines

    async def add(self, owner: str, uses: Sequence[Use]) -> int:
        """Gives how many are new. One that is there already can gain the local-only label, and never loses it."""
        keyed = {_key(owner, use): use for use in uses}
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            before = await self._count(connection, owner)
            relabelled = await connection.fetch(
                """
                INSERT INTO imported_uses AS i (key, owner, skill_id, request, local_only)
                SELECT key, $1, skill_id, request, local_only
                FROM unnest($2::text[], $3::text[], $4::text[], $5::boolean[]) AS u (key, skill_id, request, local_only)
                ON CONFLICT (key) DO UPDATE SET local_only = true, embedder = ''
                WHERE excluded.local_only AND NOT i.local_only RETURNING key, xmax <> 0 AS known
                """,
                *(owner, [*keyed], *([use[column] for use in keyed.values()] for column in range(3))),
            )
            await self.index.write(connection, removed=[row["key"] for row in relabelled if row["known"]])
            added = sum(not row["known"] for row in relabelled)
            if before + added > MAX_IMPORTED_USES:
                raise TerretError(
                    Kind.TOO_LARGE,
                    f"You can have {MAX_IMPORTED_USES:,} imported uses, and have {before:,}. "
                    "`terret skills forget-uses` makes room.",
                )
        return added

    async def forget(self, owner: str, skill_id: str) -> int:
        """The imported uses of one skill, or with no id, of all."""
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            gone = await connection.fetch(
                "DELETE FROM imported_uses WHERE owner = $1 AND $2 IN ('', skill_id) RETURNING key", owner, skill_id
            )
            await self.index.write(connection, removed=[row["key"] for row in gone])
        return len(gone)

    async def imported(self, owner: str) -> int:
        return await self._count(self._pool, owner)

    async def unembedded(self, owner: str, embedder: str) -> int:
        # Postgres takes a range with two ends to be narrow, and so uses its index.
        query = f"""
            SELECT (SELECT count(*) FROM imported_uses WHERE {OTHER_EMBEDDER} AND owner = $2)
                 + (SELECT count(*) FROM uses WHERE owner = $2 AND lesson_position > {_CURSOR}
                    AND lesson_position <= (SELECT max(lesson_position) FROM uses))
        """
        return int(await self._pool.fetchval(query, embedder, owner))

    async def awaits_embedder(self) -> bool:
        query = """
            SELECT EXISTS (SELECT FROM imported_uses WHERE embedder = '')
                OR (SELECT max(lesson_position) FROM uses) > (SELECT coalesce(max(position), 0) FROM lesson_cursors)
        """
        return bool(await self._pool.fetchval(query))

    async def embed_some(self, embedder: str) -> bool:
        """Takes a turn for the runs, and one for each user's imports. False if there was nothing to do."""
        worked = await self._learn(embedder)
        if embedder:
            query = f"SELECT owner FROM imported_uses WHERE {OTHER_EMBEDDER} GROUP BY owner ORDER BY count(*)"
            for row in await self._pool.fetch(query, embedder):
                await self._embed_imports(row["owner"], embedder)
                worked = True
        return worked

    async def _learn(self, embedder: str) -> bool:
        position = await self._pool.fetchval(f"SELECT {_CURSOR}", embedder)
        if not (lessons := await lessons_after(self._pool, position, _LESSONS)):
            return False
        points, removed = [], []
        for lesson in lessons:
            key = f"{lesson.run_id}/{lesson.skill_id}"
            if not _teaches(lesson):
                removed.append(key)
            elif embedder:
                audience = _audience(lesson.owner, lesson.local_only, embedder)
                labels = {"skill": lesson.skill_id, "run": lesson.run_id, "audience": audience}
                points.append(Point(key, lesson.owner, lesson.local_only, labels, await self._meaning(lesson.prompt)))
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            # Unless another replica got there first.
            if position == await connection.fetchval(f"SELECT {_CURSOR}", embedder):
                # An embedder that comes back finds its points overwritten, and so starts again.
                await connection.execute("DELETE FROM lesson_cursors WHERE embedder = $1 OR $1 <> ''", embedder)
                await connection.execute("INSERT INTO lesson_cursors VALUES ($1, $2)", embedder, lessons[-1].position)
                await self.index.write(connection, points, removed)
        return True

    async def _embed_imports(self, owner: str, embedder: str) -> None:
        rows = await self._pool.fetch(
            f"SELECT key, request FROM imported_uses WHERE {OTHER_EMBEDDER} AND owner = $2 LIMIT $3",
            *(embedder, owner, _EMBEDDED_REQUESTS),
        )
        vectors, characters = {}, 0
        for row in rows:
            if characters < _EMBEDDED_CHARACTERS:
                vectors[row["key"]] = await self._meaning(row["request"])
                characters += len(row["request"])
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            # They may have been forgotten or labelled meanwhile.
            standing = await connection.fetch(
                "UPDATE imported_uses SET embedder = $1 WHERE key = ANY ($2) RETURNING key, skill_id, local_only",
                *(embedder, [*vectors]),
            )
            points = []
            for key, skill_id, local_only in standing:
                labels = {"skill": skill_id, "audience": _audience(owner, local_only, embedder)}
                points.append(Point(key, owner, local_only, labels, vectors[key]))
            await self.index.write(connection, points)

    async def _meaning(self, request: str) -> Dense:
        return reading.mean(await reading.passages(self._embedder, request))

    @staticmethod
    async def _count(database: Pool | Connection, owner: str) -> int:
        return int(await database.fetchval("SELECT count(*) FROM imported_uses WHERE owner = $1", owner))


async def _lock(connection: Connection) -> None:
    await take_lock(connection, "skill history")


def _audience(owner: str, local_only: bool, embedder: str) -> str:
    return f"{local_only:d}/{embedder}/{owner}"


def _key(owner: str, use: Use) -> str:
    return hashlib.sha256("\0".join([owner, use.skill_id, use.request]).encode()).hexdigest()[:32]


def _teaches(lesson: Lesson) -> bool:
    """A turn such as "yes" or "continue" has its subject in the turns before it."""
    return len(keywords.of_query(lesson.prompt).indices) > 1
