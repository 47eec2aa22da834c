"""Keeps the query of a list on its index, whichever filters are given."""

from asyncpg import Record

from terret.foundation.db import Pool


def equal_if_given(column: str, parameter: str, value: object) -> str:
    """An empty value lets every row through.

    The two cases have different texts, because Postgres comes to use one plan for all the values of a statement, and a
    plan for `$1 IN ('', column)` cannot use the column's index.
    """
    return f"{column} = {parameter}" if value else f"{parameter} = ''"


async def fetch_replanned(pool: Pool, query: str, *values: object) -> list[Record]:
    """Has Postgres plan for these values.

    From a statement's sixth use it may plan for unknown ones. It then takes each further condition to leave very few
    rows, and sorts all of an owner's rows instead of reading one page of an index.
    """
    async with pool.acquire() as connection:
        rows: list[Record] = await (await connection.prepare(query)).fetch(*values)
    return rows
