"""Editions in Postgres.

A candidate keeps every revision, and other kinds their newest. Of scheduled snapshots, the last 104 are kept.
"""

import asyncio

from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.editions import manifest
from terret.v1.atlas_gate_parts_pb2 import Manuscript
from terret.v1.editions_pb2 import EDITION_KIND_CANDIDATE, EDITION_KIND_SNAPSHOT, AtlasEdition, EditionData

# Two years of weekly ones.
SNAPSHOTS_KEPT = 104

_CURRENT = "SELECT r.edition FROM editions e JOIN edition_revisions r USING (digest)"
_NOT_FOUND = "There is no such edition. `terret atlas editions` lists them."


async def get_edition(db: Pool | Connection, edition_id: str) -> AtlasEdition:
    """Its newest revision. It also takes "latest"."""
    query = f"{_CURRENT} WHERE $1 IN (e.edition_id, 'latest') ORDER BY e.edition_id DESC LIMIT 1"
    return AtlasEdition.FromString(_found(await db.fetchval(query, as_text(edition_id))))


async def get_revision(db: Pool | Connection, name: str) -> AtlasEdition:
    """As `get_edition`, and also by the digest of any revision that is kept."""
    stored = await db.fetchval("SELECT edition FROM edition_revisions WHERE digest = $1", as_text(name))
    return AtlasEdition.FromString(stored) if stored else await get_edition(db, name)


async def list_editions(db: Pool, kind: int, before: str, limit: int) -> list[AtlasEdition]:
    query = f"{_CURRENT} WHERE $1 IN (0, kind) AND ($2 = '' OR e.edition_id < $2) ORDER BY e.edition_id DESC LIMIT $3"
    return [AtlasEdition.FromString(row[0]) for row in await db.fetch(query, kind, before, limit)]


async def last_revised(db: Pool) -> AtlasEdition | None:
    """Whose authors and terms the next edition takes."""
    recent = await list_editions(db, 0, "", 50)
    by_people = [each for each in recent if each.revision > 1 or not each.period]
    return max(by_people or recent, key=lambda each: each.revised_at.ToNanoseconds(), default=None)


async def load_files(db: Pool | Connection, digest: str) -> dict[str, bytes]:
    rows = await db.fetch("SELECT name, data FROM edition_files WHERE digest = $1", digest)
    if not rows:
        raise TerretError(Kind.NOT_FOUND, _NOT_FOUND)
    return {row["name"]: row["data"] for row in rows}


async def load_file(db: Pool | Connection, digest: str, name: str) -> bytes:
    return _found(await db.fetchval("SELECT data FROM edition_files WHERE digest = $1 AND name = $2", digest, name))


async def load_data(db: Pool | Connection, digest: str) -> EditionData:
    return await asyncio.to_thread(manifest.read_data, await load_file(db, digest, manifest.DATA))


async def load_manuscript(db: Pool | Connection, digest: str) -> Manuscript:
    query = "SELECT manuscript FROM edition_revisions WHERE digest = $1"
    return Manuscript.FromString(_found(await db.fetchval(query, digest)))


async def series(db: Pool) -> str:
    return str(await db.fetchval("SELECT id FROM edition_series"))


async def has_period(db: Pool, kind: int, period: str) -> bool:
    return bool(await db.fetchval("SELECT true FROM editions WHERE kind = $1 AND period = $2", kind, period))


async def add(connection: Connection, edition: AtlasEdition, manuscript: Manuscript, files: manifest.Files) -> None:
    """Does nothing where another replica has made this period's."""
    if not await connection.fetchval(
        "INSERT INTO editions VALUES ($1, $2, nullif($3, ''), $4) ON CONFLICT DO NOTHING RETURNING true",
        *(edition.edition_id, edition.kind, edition.period, edition.digest),
    ):
        return
    await _add_revision(connection, edition, manuscript, files)
    await connection.execute(
        """DELETE FROM editions WHERE edition_id IN (
               SELECT edition_id FROM editions WHERE kind = $1 AND period IS NOT NULL ORDER BY 1 DESC OFFSET $2)""",
        *(EDITION_KIND_SNAPSHOT, SNAPSHOTS_KEPT),
    )


async def revise(
    connection: Connection, before: str, edition: AtlasEdition, manuscript: Manuscript, files: manifest.Files
) -> bool:
    """False where its digest is no longer `before`."""
    if not await connection.fetchval(
        "UPDATE editions SET digest = $3 WHERE edition_id = $1 AND digest = $2 RETURNING true",
        *(edition.edition_id, before, edition.digest),
    ):
        return False
    await _add_revision(connection, edition, manuscript, files)
    if edition.kind != EDITION_KIND_CANDIDATE:
        await connection.execute("DELETE FROM edition_revisions WHERE digest = $1", before)
    return True


async def _add_revision(
    connection: Connection, edition: AtlasEdition, manuscript: Manuscript, files: manifest.Files
) -> None:
    await connection.execute(
        "INSERT INTO edition_revisions VALUES ($1, $2, $3, $4)",
        *(edition.digest, edition.edition_id, edition.SerializeToString(), manuscript.SerializeToString()),
    )
    rows = [(edition.digest, name, data) for name, data in files.items()]
    await connection.executemany("INSERT INTO edition_files VALUES ($1, $2, $3)", rows)


def _found(stored: bytes | None) -> bytes:
    if stored is None:
        raise TerretError(Kind.NOT_FOUND, _NOT_FOUND)
    return stored
