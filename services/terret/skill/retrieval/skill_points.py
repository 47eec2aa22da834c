"""Keeps a point for each skill in the library: its keywords at once, and its embedding afterwards."""

import asyncio
from dataclasses import replace

from asyncpg import Record

from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.embeddings import Embedder
from terret.foundation.settings.serving import Servers
from terret.foundation.vectors.index import Index
from terret.foundation.vectors.points import Dense, Point
from terret.skill.library.library import Viewer
from terret.skill.retrieval import reading

# One turn of one user's work.
_READ_SKILLS, _READ_BYTES = 100, 1 << 20
_EMBEDDED_SKILLS = 12
_UNREAD = """
    skills s WHERE s.changed > $1
    AND NOT EXISTS (SELECT FROM indexed_skills i WHERE i.skill_id = s.id AND i.changed = s.changed)
"""
# Unlike <>, this can use an index.
OTHER_EMBEDDER = "(embedder < $1 OR embedder > $1)"


def seen_by(viewer: Viewer) -> dict[str, list[str]]:
    """The labels of the skills that a viewer sees, offered or not."""
    keepers = {("", ""), (viewer.owner, ""), (viewer.owner, viewer.workspace_id)}
    return {"place": [_place(*keeper, label) for keeper in keepers for label in {False, viewer.local_only}]}


def _place(keeper: str, workspace_id: str, local_only: bool) -> str:
    return f"{local_only:d}/{workspace_id}/{keeper}"


class SkillPoints:
    def __init__(self, pool: Pool, servers: Servers, embedder: Embedder) -> None:
        self._pool, self._embedder = pool, embedder
        self.index = Index(pool, servers, "skills", ["place", "embedder"])
        # Every change to the library up to this one has been read.
        self._read_until = 0
        # The other threads of the embedder stay free for searches.
        self._threads = asyncio.Semaphore(2)

    async def unread(self, owner: str) -> int:
        """How many of the changes to this user's skills and the team's are not in the index."""
        if await self._head() == self._read_until:
            return 0
        query = f"SELECT count(*) FROM {_UNREAD} AND keeper IN ('', $2)"
        return int(await self._pool.fetchval(query, self._read_until, owner))

    async def unembedded(self, owner: str, embedder: str) -> int:
        query = f"SELECT count(*) FROM indexed_skills WHERE {OTHER_EMBEDDER} AND keeper IN ('', $2)"
        return int(await self._pool.fetchval(query, embedder, owner))

    async def awaits_embedder(self) -> bool:
        return bool(await self._pool.fetchval("SELECT true FROM indexed_skills WHERE embedder = '' LIMIT 1"))

    async def read_some(self) -> bool:
        """Takes a turn for each user, so that one's import does not keep another waiting. False if there was none."""
        head = await self._head()
        if head == self._read_until:
            return False
        behind = await self._pool.fetch(
            f"SELECT keeper, min(changed) - 1 AS read FROM {_UNREAD} GROUP BY keeper ORDER BY count(*)",
            self._read_until,
        )
        self._read_until = min([head, *(row["read"] for row in behind)])
        for row in behind:
            await self._read(row["keeper"])
        return bool(behind)

    async def embed_some(self, embedder: str) -> bool:
        keepers = await self._pool.fetch(
            f"SELECT keeper FROM indexed_skills WHERE {OTHER_EMBEDDER} GROUP BY keeper ORDER BY count(*)", embedder
        )
        return any([await self._embed(row["keeper"], embedder) for row in keepers])

    async def _head(self) -> int:
        return int(await self._pool.fetchval("SELECT coalesce(max(changed), 0) FROM skills"))

    async def _read(self, keeper: str) -> None:
        rows = await self._pool.fetch(
            f"""
            SELECT * FROM (
                SELECT s.id, s.keeper, s.owner, s.workspace_id, s.local_only, s.changed,
                    coalesce(v.digest, '') AS digest, s.name, description, body,
                    sum(octet_length(body)) OVER (ORDER BY s.changed) - octet_length(body) AS bytes_before
                FROM (SELECT * FROM {_UNREAD} AND keeper = $2 ORDER BY changed LIMIT $3) s
                LEFT JOIN skill_versions v ON v.skill_id = s.id AND v.digest = s.digest AND NOT s.removed
            ) turn WHERE coalesce(bytes_before, 0) < $4
            """,
            *(self._read_until, keeper, _READ_SKILLS, _READ_BYTES),
        )
        points = await asyncio.to_thread(lambda: {row["id"]: _point(row) for row in rows if row["digest"]})
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            # Another replica may have been here. A skill whose text is the same keeps its embedding.
            newer = await connection.fetch(
                """
                INSERT INTO indexed_skills AS i
                SELECT id, $1, changed, digest, CASE WHEN digest <> '' THEN '' END
                FROM unnest($2::text[], $3::bigint[], $4::text[]) AS read (id, changed, digest)
                ON CONFLICT (skill_id) DO UPDATE
                SET keeper = $1, changed = excluded.changed, digest = excluded.digest,
                    embedder = CASE WHEN i.digest = excluded.digest THEN i.embedder ELSE excluded.embedder END
                WHERE i.changed < excluded.changed RETURNING skill_id, embedder
                """,
                *(keeper, *([row[column] for row in rows] for column in ("id", "changed", "digest"))),
            )
            kept = await self.index.read(connection, [row["skill_id"] for row in newer if row["embedder"]])
            for key, old in kept.items():
                points[key] = _embedded(points[key], old.dense, old.labels["embedder"])
            keys = [row["skill_id"] for row in newer]
            await self.index.write(
                connection, [points[key] for key in keys if key in points], [key for key in keys if key not in points]
            )

    async def _embed(self, keeper: str, embedder: str) -> bool:
        # The newest first: a skill that is added during an import is wanted sooner.
        rows = await self._pool.fetch(
            f"""
            SELECT skill_id, digest, name, description, left(body, $4) AS body
            FROM (
                SELECT * FROM indexed_skills WHERE {OTHER_EMBEDDER} AND keeper = $2 ORDER BY changed DESC LIMIT $3
            ) i JOIN skill_versions USING (skill_id, digest)
            """,
            *(embedder, keeper, _EMBEDDED_SKILLS, reading.OPENING_CHARACTERS),
        )
        vectors = dict(await asyncio.gather(*map(self._meaning, rows)))
        async with self._pool.acquire() as connection, connection.transaction():
            await _lock(connection)
            unchanged = await connection.fetch(
                f"""
                UPDATE indexed_skills SET embedder = $1
                WHERE {OTHER_EMBEDDER} AND (skill_id, digest) IN (SELECT * FROM unnest($2::text[], $3::text[]))
                RETURNING skill_id
                """,
                *(embedder, [row["skill_id"] for row in rows], [row["digest"] for row in rows]),
            )
            points = await self.index.read(connection, [row["skill_id"] for row in unchanged])
            await self.index.write(connection, [_embedded(old, vectors[key], embedder) for key, old in points.items()])
        return bool(rows)

    async def _meaning(self, row: Record) -> tuple[str, Dense]:
        async with self._threads:
            vector = await reading.skill_meaning(self._embedder, row["name"], row["description"], row["body"])
        return row["skill_id"], vector


async def _lock(connection: Connection) -> None:
    await take_lock(connection, "skill points")


def _point(row: Record) -> Point:
    labels = {"place": _place(row["keeper"], row["workspace_id"], row["local_only"]), "embedder": ""}
    words = reading.skill_words(row["name"], row["description"], row["body"])
    return Point(row["id"], row["owner"], row["local_only"], labels, sparse=words)


def _embedded(point: Point, vector: Dense | None, embedder: str) -> Point:
    return replace(point, dense=vector, labels={**point.labels, "embedder": embedder})
