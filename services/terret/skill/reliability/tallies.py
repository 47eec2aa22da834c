"""The evidence for and against each version of a skill, with each model."""

from collections.abc import Collection, Sequence

from asyncpg import Record

from terret.foundation.db import Connection, Pool
from terret.skill.reliability.estimate import Tally

# Evidence fades with time, so that a skill that sank gets another chance.
HALF_LIFE_DAYS = 30
# And with later evidence, so that a long good record cannot hide that a skill has just broken.
HALF_LIFE_USES = 20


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
    if not changed:
        return
    pairs = [owner for owner, _ in changed], [skill_id for _, skill_id in changed]
    among = "(owner, skill_id) IN (SELECT * FROM unnest($1::text[], $2::text[]))"
    await connection.execute(f"DELETE FROM tallies WHERE {among}", *pairs)
    await connection.execute(
        f"""
        INSERT INTO tallies
        SELECT owner, with_local, skill_id, digest, model,
            count(*), count(*) FILTER (WHERE succeeded), count(*) FILTER (WHERE NOT succeeded),
            coalesce(sum(worth) FILTER (WHERE succeeded), 0), coalesce(sum(worth) FILTER (WHERE NOT succeeded), 0),
            max(at)
        FROM (
            SELECT owner, with_local, skill_id, digest, model, succeeded, at,
                weight * {_faded("first_value(at) OVER newest - at", "(count(succeeded) OVER newest - 1)")} AS worth
            FROM uses JOIN (VALUES (false), (true)) labels (with_local) ON with_local OR NOT local_only
            WHERE {among} AND outcome <> 'deleted'
            WINDOW newest AS (PARTITION BY owner, with_local, skill_id, digest, model ORDER BY at DESC, run_id DESC)
        ) weighed
        GROUP BY owner, with_local, skill_id, digest, model
        """,
        *pairs,
    )


async def of(pool: Pool, owner: str, local_only: bool, skill_ids: Sequence[str]) -> dict[str, list[Tally]]:
    """By skill, the last used first. Without `local_only`, runs with that label are left out."""
    query = f"{_READ} AND skill_id = ANY ($3) ORDER BY last_used DESC"
    return _by_skill(await pool.fetch(query, owner, local_only, skill_ids))


async def with_failures(pool: Pool, owner: str, local_only: bool) -> dict[str, list[Tally]]:
    query = f"{_READ} AND skill_id IN (SELECT skill_id FROM tallies WHERE owner = $1 AND failures > 0)"
    return _by_skill(await pool.fetch(query, owner, local_only))


def _by_skill(rows: Sequence[Record]) -> dict[str, list[Tally]]:
    by_skill: dict[str, list[Tally]] = {}
    for skill_id, *rest in rows:
        by_skill.setdefault(skill_id, []).append(Tally(*rest))
    return by_skill
