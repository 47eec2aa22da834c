"""Findings in Postgres."""

from collections.abc import Collection

from asyncpg import Record

from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.findings.novelty import combined, query_of
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding


async def replace(pool: Pool, topic: str, earlier: AtlasFinding | None, finding: AtlasFinding | None) -> bool:
    """False if another replica was first. Without `finding`, the earlier one is withdrawn."""
    async with pool.acquire() as connection, connection.transaction():
        query = "UPDATE findings SET current = false, superseded_by = $2 WHERE id = $1 AND current RETURNING true"
        if earlier and not await connection.fetchval(query, earlier.finding_id, finding.finding_id if finding else ""):
            return False
        if not finding:
            return True
        # A search is the same for both where they have the same traits.
        searched = earlier.finding_id if earlier and query_of(earlier) == query_of(finding) else ""
        return bool(
            await connection.fetchval(
                """INSERT INTO findings (id, topic, model, finding, searched_novelty)
                   VALUES ($1, $2, $3, $4, coalesce((SELECT searched_novelty FROM findings WHERE id = $5), ''))
                   ON CONFLICT DO NOTHING RETURNING true""",
                *(finding.finding_id, topic, finding.subject.model, finding.SerializeToString(), searched),
            )
        )


async def current(pool: Pool) -> list[AtlasFinding]:
    return [_read(row) for row in await pool.fetch("SELECT * FROM findings WHERE current ORDER BY model, topic")]


async def named(pool: Pool, finding_ids: Collection[str]) -> list[AtlasFinding]:
    query = "SELECT * FROM findings WHERE id = ANY ($1)"
    return [_read(row) for row in await pool.fetch(query, list(map(as_text, finding_ids)))]


async def get(pool: Pool, finding_id: str) -> AtlasFinding:
    if not (found := await named(pool, [finding_id])):
        raise TerretError(Kind.NOT_FOUND, "There is no such finding. `terret atlas findings` lists them.")
    return found[0]


async def page(pool: Pool, model: str, earlier_too: bool, before: str, limit: int) -> list[AtlasFinding]:
    rows = await pool.fetch(
        "SELECT * FROM findings WHERE $1 IN ('', model) AND ($2 OR current) AND id < $3 ORDER BY id DESC LIMIT $4",
        *(as_text(model), earlier_too, as_text(before) or "~", limit),
    )
    return [_read(row) for row in rows]


def _read(row: Record) -> AtlasFinding:
    finding = AtlasFinding.FromString(row["finding"])
    finding.superseded_by, finding.withdrawn = row["superseded_by"], not (row["current"] or row["superseded_by"])
    finding.novelty.CopyFrom(combined(row["novelty"], row["searched_novelty"]))
    return finding
