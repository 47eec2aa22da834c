"""Regrets and overrides in Postgres."""

from datetime import datetime

from terret.foundation.db import Pool, as_text
from terret.foundation.ids import first_id_at, new_id
from terret.v1.atlas_findings_pb2 import GateJudgement


async def add(pool: Pool, judgement: GateJudgement, manuscript_digest: str | None) -> GateJudgement:
    """One that only repeats its target's last is that one."""
    query = "SELECT judgement, manuscript_digest FROM judgements WHERE target_id = $1 ORDER BY id DESC LIMIT 1"
    if (row := await pool.fetchrow(query, judgement.target_id)) and row[1] == manuscript_digest:
        last = GateJudgement.FromString(row[0])
        if all(getattr(last, name) == getattr(judgement, name) for name in ("by", "decision", "reason", "about")):
            return last
    judgement.judgement_id = new_id("jdg")
    judgement.created_at.GetCurrentTime()
    await pool.execute(
        "INSERT INTO judgements VALUES ($1, $2, $3, $4, $5)",
        *(judgement.judgement_id, judgement.by, judgement.target_id, manuscript_digest, judgement.SerializeToString()),
    )
    return judgement


async def override_of(pool: Pool, target_id: str, manuscript_digest: str) -> GateJudgement | None:
    """The latest."""
    query = "SELECT judgement FROM judgements WHERE target_id = $1 AND manuscript_digest = $2 ORDER BY id DESC LIMIT 1"
    stored = await pool.fetchval(query, target_id, manuscript_digest)
    return GateJudgement.FromString(stored) if stored else None


async def page(pool: Pool, before: str, limit: int) -> list[GateJudgement]:
    query = "SELECT judgement FROM judgements WHERE id < $1 ORDER BY id DESC LIMIT $2"
    return [GateJudgement.FromString(row[0]) for row in await pool.fetch(query, as_text(before) or "~", limit)]


async def since(pool: Pool, moment: datetime) -> list[GateJudgement]:
    """Each person's last word on each target."""
    rows = await pool.fetch(
        """SELECT DISTINCT ON (owner, target_id) judgement FROM judgements WHERE id >= $1
           ORDER BY owner, target_id, id DESC""",
        first_id_at("jdg", moment),
    )
    return [GateJudgement.FromString(row[0]) for row in rows]
