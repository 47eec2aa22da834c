import asyncio

import asyncpg
import pytest

from terret.foundation import db, schedule
from terret.foundation.db import open_database, through_outages
from terret.foundation.errors import TerretError
from terret.foundation.following import looks


@pytest.fixture
def migrations(tmp_path, monkeypatch):
    """Adds scripts to a release of the test's own."""
    (tmp_path / "migrations").mkdir()
    monkeypatch.setattr(db, "files", lambda _package: tmp_path)

    def add(scripts):
        for number, script in scripts.items():
            (tmp_path / "migrations" / f"{number:03}_step.sql").write_text(script)

    return add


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


async def test_a_migration_with_a_lower_number_is_not_skipped(empty_database, migrations):
    migrations({1: "CREATE TABLE a (x int)", 3: "CREATE TABLE c (x int)"})
    async with open_database(empty_database, "approval"):
        migrations({2: "CREATE TABLE b (x int)"})
    async with open_database(empty_database, "approval") as pool:
        assert await pool.fetchval("SELECT count(*) FROM b") == 0


async def test_a_failed_upgrade_leaves_what_the_older_program_can_open(empty_database, migrations):
    migrations({1: "CREATE TABLE a (x int)"})
    async with open_database(empty_database, "approval") as older:
        migrations({2: "ALTER TABLE a ADD y int", 3: "SELECT 1 / 0"})
        with pytest.raises(asyncpg.DivisionByZeroError):
            async with open_database(empty_database, "approval"):
                pass
        assert await older.fetchval("SELECT array_agg(version) FROM migrations") == [1]


async def test_an_upgrade_does_not_hold_up_the_replicas_that_are_running(empty_database, migrations):
    async def upgrade():
        async with open_database(empty_database, "approval"):
            pass

    migrations({1: "CREATE TABLE a (x int); INSERT INTO a VALUES (1)"})
    async with open_database(empty_database, "approval") as older:
        await older.fetch("SELECT * FROM a")
        reader = await asyncpg.connect(empty_database)
        await reader.execute("BEGIN; SELECT FROM approval.a")
        migrations({2: "ALTER TABLE a ADD y int"})
        upgrading = asyncio.create_task(upgrade())
        async for _ in looks():
            if await older.fetchval("SELECT true FROM pg_locks WHERE relation = 'a'::regclass AND NOT granted"):
                break

        assert await older.fetchval("SELECT x FROM a") == 1
        await reader.close()
        await upgrading

        async def read():
            async with older.acquire() as connection, connection.transaction():
                return await connection.fetch("SELECT * FROM a")

        assert dict(*await through_outages(read)) == {"x": 1, "y": None}


async def test_a_long_migration_outlasts_the_servers_limits_and_the_others_wait(empty_database, migrations):
    async def start():
        async with open_database(f"{empty_database}&statement_timeout=300&lock_timeout=50", "approval"):
            return True

    migrations({1: "SELECT pg_sleep(0.6); CREATE TABLE a (x int)"})
    assert await asyncio.gather(start(), start()) == [True, True]


async def test_scheduled_work_runs_once_a_period_whoever_restarts(empty_database):
    turns = []

    async def work():
        turns.append(len(turns))
        await asyncio.sleep(0)
        raise ValueError("it still counts as a turn")

    async with open_database(empty_database, "approval") as pool:
        for _start in range(2):
            waits = await asyncio.gather(*(schedule.when_due(pool, "sweep", 3600, work) for _ in range(4)))
        assert turns == [0] and min(waits) > 3000
        await pool.execute("UPDATE schedule SET ended_at = ended_at - interval '1 hour'")
        await asyncio.gather(*(schedule.when_due(pool, "sweep", 3600, work) for _ in range(4)))
        assert turns == [0, 1]


async def test_scheduled_work_passes_on_when_its_replica_dies(empty_database):
    began, done = asyncio.Event(), []

    async def stuck():
        began.set()
        await asyncio.Event().wait()

    async def work():
        done.append(True)

    async with open_database(empty_database, "approval") as pool:
        dying = asyncio.create_task(schedule.when_due(pool, "sweep", 3600, stuck))
        await began.wait()
        dying.cancel()
        assert await schedule.when_due(pool, "sweep", 3600, work) <= schedule.LEASE.total_seconds() and not done
        await pool.execute("UPDATE schedule SET held_until = now()")
        await schedule.when_due(pool, "sweep", 3600, work)
        assert done == [True]
