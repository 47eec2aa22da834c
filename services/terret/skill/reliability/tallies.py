"""The evidence for and against each version of a skill, with each model.

Local-only runs count in local-only sessions and in what their owner is shown, and never in an open session.
"""

from collections.abc import Collection, Sequence

from asyncpg import Record

from terret.foundation.db import Connection, Pool
from terret.skill.reliability.estimate import Tally

# Evidence fades with time, so that a skill that sank gets another chance.
HALF_LIFE_DAYS = 30
# And with later evidence, so that a long good record cannot hide that a skill has just broken.
HALF_LIFE_USES = 20
# Of one skill. Those before them have faded to nothing, or are of a version or model long out of use.
_WEIGHED_USES = 1000


def _faded(age: str, later_uses: str = "0") -> str:
    halvings = f"greatest(date_part('epoch', {age}), 0) / {HALF_LIFE_DAYS * 86400} + {later_uses} / {HALF_LIFE_USES}.0"
    # Postgres refuses a product that is too near to 0.
    return f"0.5::float8 ^ least({halvings}, 100)"


_READ = f"""
    SELECT skill_id, digest, model, uses, successes, failures, good * fade, bad * fade
    FROM tallies, LATERAL (SELECT {_faded("now() - last_used")} AS fade) faded
    WHERE owner = $1 AND local_only = $2
"""


async def remake(connection: Connection, changed: Collection[tuple[str, str]]) -> None:
    """For each pair of an owner and a skill's id."""
    await connection.executemany("DELETE FROM tallies WHERE owner = $1 AND skill_id = $2", changed)
    await connection.executemany(
        f"""
        WITH own AS NOT MATERIALIZED (SELECT * FROM uses WHERE owner = $1 AND skill_id = $2 AND outcome <> 'deleted'),
        counted AS (
            SELECT digest, model, count(*) AS uses, count(*) FILTER (WHERE succeeded) AS successes,
                count(*) FILTER (WHERE NOT succeeded) AS failures, max(at) AS last_used
            FROM own WHERE $3 OR NOT local_only GROUP BY digest, model
        ), weighed AS (
            SELECT digest, model, succeeded,
                weight * {_faded("last_used - at", "(row_number() OVER newest - 1)")} AS worth
            FROM (
                SELECT run_id, digest, model, succeeded, weight, at FROM own
                WHERE ($3 OR NOT local_only) AND succeeded IS NOT NULL ORDER BY run_id DESC LIMIT {_WEIGHED_USES}
            ) recent JOIN counted USING (digest, model)
            WINDOW newest AS (PARTITION BY digest, model ORDER BY at DESC, run_id DESC)
        )
        INSERT INTO tallies
        SELECT $1, $3, $2, digest, model, uses, successes, failures, coalesce(good, 0), coalesce(bad, 0), last_used
        FROM counted LEFT JOIN (
            SELECT digest, model, sum(worth) FILTER (WHERE succeeded) AS good,
                sum(worth) FILTER (WHERE NOT succeeded) AS bad
            FROM weighed GROUP BY digest, model
        ) summed USING (digest, model)
        """,
        [(owner, skill_id, local_only) for owner, skill_id in changed for local_only in (False, True)],
    )


async def of(pool: Pool, owner: str, local_only: bool, skill_ids: Sequence[str]) -> dict[str, list[Tally]]:
    """By skill, the last used first. Without `local_only`, runs with that label are left out."""
    query = f"{_READ} AND skill_id = ANY ($3) ORDER BY last_used DESC"
    return _by_skill(await pool.fetch(query, owner, local_only, skill_ids))


async def doubtful(pool: Pool, owner: str, local_only: bool) -> dict[str, list[Tally]]:
    """Of the skills whose failures outweigh their successes in some version, with some model."""
    ids = "SELECT skill_id FROM tallies WHERE owner = $1 AND local_only = $2 AND bad > good"
    query = f"{_READ} AND skill_id = ANY (ARRAY({ids}))"
    return _by_skill(await pool.fetch(query, owner, local_only))


def _by_skill(rows: Sequence[Record]) -> dict[str, list[Tally]]:
    by_skill: dict[str, list[Tally]] = {}
    for skill_id, *rest in rows:
        by_skill.setdefault(skill_id, []).append(Tally(*rest))
    return by_skill
