"""Counts the requests that wait for a person, for the metrics."""

from terret.foundation.db import Pool


async def waiting(pool: Pool) -> dict[str, int]:
    row = await pool.fetchrow(
        """SELECT count(*) FILTER (WHERE kind = '') AS call, count(*) FILTER (WHERE kind <> '') AS proposal
           FROM approvals WHERE status = 'pending'"""
    )
    return dict(row or {})
