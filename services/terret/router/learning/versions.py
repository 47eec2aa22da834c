"""How a replica knows that the evidence has changed, or aged."""

from typing import Literal, NamedTuple

from terret.foundation.db import Connection, Pool

# In place of an owner, for imports that shape everyone's routing.
SHARED = ""
HALF_LIFE_DAYS = 90


def day_of(moment: str) -> str:
    """SQL for the number of a day. Age goes by whole days on Postgres's clock, so that replicas agree."""
    return f"floor(date_part('epoch', {moment}) / 86400)::integer"


class Versions(NamedTuple):
    """0 where there has never been any such evidence."""

    today: int
    shared: int
    imports: int
    runs: int


_READ = f"""
    SELECT {day_of("now()")},
           coalesce(max(imports) FILTER (WHERE owner = ''), 0),
           coalesce(max(imports) FILTER (WHERE owner <> ''), 0),
           coalesce(max(runs), 0)
    FROM evidence_versions WHERE owner IN ($1, '')
"""


async def read(pool: Pool, owner: str) -> Versions:
    return Versions(*(await pool.fetch(_READ, owner))[0])


async def advance(connection: Connection, owner: str, kind: Literal["runs", "imports"]) -> None:
    await connection.execute(
        f"""INSERT INTO evidence_versions AS old (owner, {kind}) VALUES ($1, 1)
            ON CONFLICT (owner) DO UPDATE SET {kind} = old.{kind} + 1""",
        owner,
    )
    if kind == "imports":
        await connection.execute("DELETE FROM fits WHERE owner = $1", owner)
