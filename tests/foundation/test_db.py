import asyncio

import pytest

from terret.foundation.db import open_database
from terret.foundation.errors import TerretError


async def test_replicas_that_start_together_migrate_once(empty_database):
    async def start():
        async with open_database(empty_database, "agent_runtime") as pool:
            return await pool.fetchval("SELECT count(*) FROM cursors")

    assert await asyncio.gather(*(start() for _ in range(4))) == [1] * 4


async def test_an_older_program_refuses_newer_data(empty_database):
    async with open_database(empty_database, "approval") as pool:
        await pool.execute("INSERT INTO migrations VALUES (9999)")

    with pytest.raises(TerretError, match="newer Terret"):
        async with open_database(empty_database, "approval"):
            pass
