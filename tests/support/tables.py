"""Reads a whole database, for comparing it with another."""

import asyncpg

_TABLES = """
SELECT schemaname || '.' || tablename FROM pg_tables
WHERE schemaname NOT IN ('pg_catalog', 'information_schema', 'public') AND tablename <> 'schedule'
"""


async def rows_of(url, without=None):
    """By table, a digest of each row. `without` names, by table, the columns that do not count."""
    connection = await asyncpg.connect(url)
    try:
        found = {}
        for (table,) in await connection.fetch(_TABLES):
            query = f"SELECT md5((to_jsonb(t) - $1::text[])::text) FROM {table} t"
            found[table] = {row[0] for row in await connection.fetch(query, (without or {}).get(table, []))}
        return found
    finally:
        await connection.close()


async def sql(url, query, *values):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetch(query, *values) if values else await connection.execute(query)
    finally:
        await connection.close()
