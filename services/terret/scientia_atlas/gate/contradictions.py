"""Notes and providers' replies that dispute a measurement. Deleting one does not resolve it."""

from collections.abc import Sequence

from asyncpg import Record

from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id, time_of
from terret.v1.atlas_findings_pb2 import Contradiction
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding


async def record(
    database: Pool | Connection,
    *,
    source_id: str,
    kind: str,
    provider: str,
    text: str,
    by: str,
    model: str = "",
    trait: str = "",
) -> None:
    """Without `model` or `trait`, it disputes all of the provider's."""
    await database.execute(
        "INSERT INTO contradictions VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
        *map(as_text, (new_id("ctr"), source_id, kind, provider, model, trait, text, by)),
    )


async def open_against(pool: Pool, findings: Sequence[AtlasFinding]) -> list[Contradiction]:
    query = "SELECT * FROM contradictions WHERE resolved_at IS NULL AND provider = ANY ($1) ORDER BY id"
    claimed = {
        (finding.subject.provider, model, trait)
        for finding in findings
        for claim in finding.claims
        for model in ("", finding.subject.model)
        for trait in ("", claim.profile.trait)
    }
    rows = await pool.fetch(query, [finding.subject.provider for finding in findings])
    return [_read(row) for row in rows if (row["provider"], row["model"], row["trait"]) in claimed]


async def page(pool: Pool, resolved_too: bool, before: str, limit: int) -> list[Contradiction]:
    query = "SELECT * FROM contradictions WHERE ($1 OR resolved_at IS NULL) AND id < $2 ORDER BY id DESC LIMIT $3"
    return [_read(row) for row in await pool.fetch(query, resolved_too, as_text(before) or "~", limit)]


async def resolve(pool: Pool, contradiction_id: str, resolution: str, by: str) -> Contradiction:
    """The first resolution stands."""
    await pool.execute(
        """UPDATE contradictions SET resolution = $2, resolved_by = $3, resolved_at = now()
           WHERE id = $1 AND resolved_at IS NULL""",
        *(as_text(contradiction_id), resolution, by),
    )
    if not (row := await pool.fetchrow("SELECT * FROM contradictions WHERE id = $1", as_text(contradiction_id))):
        raise TerretError(Kind.NOT_FOUND, "There is no such contradiction. `terret atlas contradictions` lists them.")
    if (row["resolution"], row["resolved_by"]) != (resolution, by):
        raise TerretError(Kind.CONFLICT, f"{row['resolved_by']} has already resolved it.")
    return _read(row)


def _read(row: Record) -> Contradiction:
    same = ("kind", "source_id", "provider", "model", "trait", "raised_by", "resolution", "resolved_by", "resolved_at")
    return Contradiction(
        contradiction_id=row["id"], text=row["body"], raised_at=time_of(row["id"]), **{name: row[name] for name in same}
    )
