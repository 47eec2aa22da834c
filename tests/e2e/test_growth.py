"""What keeps a request's cost apart from data that it does not touch. `make bench ARGS=growth` measures it."""

import asyncpg

from terret.foundation.filters import fetch_replanned
from terret.foundation.wiring import POSTGRES_URL

_UNINDEXED = """
SELECT conrelid::regclass::text, conname FROM pg_constraint
WHERE contype = 'f' AND confdeltype IN ('c', 'n')
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = conrelid AND indkey[0] = conkey[1])
"""


async def test_a_deletion_finds_the_rows_that_go_with_it_by_an_index(stack):
    connection = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    try:
        assert await connection.fetch(_UNINDEXED) == []
    finally:
        await connection.close()


async def test_a_search_of_titles_has_no_wildcards(add_user, provider, workspace):
    user, titles = await add_user("admin"), ["Up 5% in a_b\\c", "Up 50 in axbc"]
    for title in titles:
        provider.script("Done.")
        await user.run(workspace, title)
    for search, found in {"UP 5": titles, "5%": titles[:1], "a_b": titles[:1], "b\\c": titles[:1], "\\ x": []}.items():
        sessions = (await user.get("/v1/sessions", search=search))["sessions"]
        assert [each["title"] for each in reversed(sessions)] == found


async def test_a_replanned_statement_never_gets_the_plan_for_unknown_values(stack):
    query = "SELECT generic_plans FROM pg_prepared_statements WHERE statement = current_query() AND $1"
    async with asyncpg.create_pool(stack.wiring()[POSTGRES_URL], min_size=1, max_size=1) as pool:
        replanned = {row[0] for _ in range(10) for row in await fetch_replanned(pool, query, True)}
        kept = {row[0] for _ in range(10) for row in await pool.fetch(query, True)}
    assert replanned == {0} and max(kept) > 0
