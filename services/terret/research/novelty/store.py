"""Assessments in Postgres.

Of a document that has left the library, an assessment keeps the title and other details, and no text.
"""

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1.novelty_pb2 import NoveltyAssessment

_EVIDENCE = ("queries", "statuses", "nearest")


async def add(pool: Pool, owner: str, key: str, assessment: NoveltyAssessment) -> bool:
    """False if a request with the same key was first."""
    summary = NoveltyAssessment.FromString(assessment.SerializeToString())
    evidence = NoveltyAssessment(**{name: getattr(assessment, name) for name in _EVIDENCE})
    for name in _EVIDENCE:
        del getattr(summary, name)[:]
    # What the library has is read from there, so that it goes when its document does.
    for near in evidence.nearest:
        if near.passage.text_id:
            near.passage.text = near.work.abstract = near.passage.work.abstract = ""
    query = "INSERT INTO assessments VALUES ($1, $2, $3, nullif($4, ''), $5, $6) ON CONFLICT DO NOTHING RETURNING true"
    parts = summary.SerializeToString(), evidence.SerializeToString()
    return bool(await pool.fetchval(query, assessment.assessment_id, owner, assessment.local_only, key, *parts))


async def with_key(pool: Pool, owner: str, key: str) -> NoveltyAssessment | None:
    query = "SELECT summary || evidence FROM assessments WHERE owner = $1 AND idempotency_key = $2"
    stored = await pool.fetchval(query, owner, key)
    return NoveltyAssessment.FromString(stored) if stored else None


async def get(pool: Pool, owner: str, assessment_id: str) -> NoveltyAssessment:
    query = "SELECT summary || evidence FROM assessments WHERE owner = $1 AND assessment_id = $2"
    if not (stored := await pool.fetchval(query, owner, assessment_id)):
        raise _missing()
    return NoveltyAssessment.FromString(stored)


async def summaries(pool: Pool, owner: str, before: str, limit: int) -> list[NoveltyAssessment]:
    query = """
        SELECT summary FROM assessments WHERE owner = $1 AND assessment_id < $2 ORDER BY assessment_id DESC LIMIT $3
    """
    return [NoveltyAssessment.FromString(row[0]) for row in await pool.fetch(query, owner, before or "~", limit)]


async def delete(pool: Pool, owner: str, assessment_id: str) -> None:
    query = "DELETE FROM assessments WHERE owner = $1 AND assessment_id = $2 RETURNING true"
    if not await pool.fetchval(query, owner, assessment_id):
        raise _missing()


def _missing() -> TerretError:
    return TerretError(Kind.NOT_FOUND, "You have no such novelty check. `terret research novelty --list` shows yours.")
