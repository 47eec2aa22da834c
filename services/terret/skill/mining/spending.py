"""What drafts and trials have cost, against the daily mining budget or the one that came with a request.

A call that a crash cut off counts as the most that it could have cost.
"""

from datetime import UTC, datetime, time, timedelta

from terret.foundation import live_settings
from terret.foundation.db import Connection, Pool
from terret.skill.mining.store import Candidate

# For one user in a UTC day, unasked. Money does not bound a free model.
MAX_A_DAY = {"draft": 9, "trial": 3}


def today() -> datetime:
    return datetime.combine(datetime.now(UTC), time(), UTC)


def tomorrow() -> datetime:
    return today() + timedelta(days=1)


def is_automatic() -> bool:
    settings = live_settings.current().skills
    return settings.mining and settings.mining_daily_usd > 0


async def allowance(db: Pool | Connection, candidate: Candidate, kind: str) -> float | None:
    """What its next draft or trial may cost. None where that must wait for tomorrow."""
    if candidate.asked_at:
        spent: float = await db.fetchval(
            "SELECT coalesce(sum(usd), 0) FROM mining_spend WHERE candidate_id = $1 AND at >= $2",
            *(candidate.id, candidate.asked_at),
        )
        return max(candidate.asked_usd - spent, 0)
    row = await db.fetchrow(
        """SELECT coalesce(sum(usd), 0) AS usd, count(*) FILTER (WHERE kind = $3) AS times
           FROM mining_spend WHERE owner = $1 AND at >= $2 AND NOT asked""",
        *(candidate.owner, today(), kind),
    )
    assert row
    left: float = live_settings.current().skills.mining_daily_usd - row["usd"]
    return left if left > 0 and row["times"] < MAX_A_DAY[kind] else None


async def begin(connection: Connection, candidate: Candidate, kind: str, spend_id: str, most_usd: float) -> None:
    await connection.execute(
        """INSERT INTO mining_spend (id, owner, local_only, candidate_id, kind, asked, usd)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        *(spend_id, candidate.owner, candidate.local_only, candidate.id, kind, bool(candidate.asked_at), most_usd),
    )


async def revise(db: Pool | Connection, spend_id: str, usd: float, settled: bool) -> None:
    await db.execute("UPDATE mining_spend SET usd = $2, settled = $3 WHERE id = $1", spend_id, usd, settled)
