"""The attention tables, with two replicas and through an upgrade, retention and a restore."""

import asyncio
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import asyncpg
import pytest

from terret.approval import store
from terret.approval.attention import needs, reading
from terret.approval.policy import Judgement
from terret.approval.retention import delete_approvals
from terret.cli.commands.migrate import migrate_all
from terret.foundation import live_settings, wiring
from terret.foundation.db import apply_migrations, migration_scripts, open_database
from terret.foundation.rpc import Caller
from terret.foundation.settings import Settings
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import Asker, CheckCallRequest
from terret.v1.rules_pb2 import Explanation


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    given = Settings.model_validate({"attention": {"batch_size": 4, "backlog": 100}})
    monkeypatch.setattr(live_settings, "current", lambda: given)


async def ask(pool, run_id):
    call = CheckCallRequest(run_id=run_id, call_id="c", digest="d", asker=Asker(in_background=True))
    return (await store.open_request(pool, "ann", call, Judgement(Explanation()), 60))[0]


async def question(pool, run_id):
    async with pool.acquire() as connection, connection.transaction():
        need = pb.Need(kind=pb.NEED_KIND_QUESTION)
        await needs.admit(connection, "ann", need, Asker(in_background=True), (run_id, 1), "", 60)
    return await pool.fetchval("SELECT id FROM needs WHERE subject_id = $1", run_id)


async def told(pool):
    return await reading.with_needs(pool, await pool.fetch("SELECT * FROM interruptions ORDER BY id"), "ann")


async def test_two_replicas_gather_each_request_once(empty_database):
    async with open_database(empty_database, "approval") as one, open_database(empty_database, "approval") as other:
        await asyncio.gather(*(ask(pool, f"run{number}") for number in range(10) for pool in (one, other)))
        held = await one.fetch(f"SELECT id FROM needs WHERE {needs.HELD}")
        releases = (needs.release(pool, "ann", False, row["id"], "Due.", 60) for row in held for pool in (one, other))
        assert len([news for news in await asyncio.gather(*releases) if news]) == 1
        assert sorted(len(each.needs) for each in await told(one)) == [2, 4, 4]
        assert await one.fetchval("SELECT count(*) FROM interruptions") == 3
        assert await one.fetchval("SELECT count(expires_at) FROM approvals") == 10


async def test_a_request_that_waits_at_the_upgrade_is_told_by_itself_and_can_be_decided(empty_database):
    connection = await asyncpg.connect(empty_database, server_settings={"search_path": "approval"})
    async with connection.transaction():
        earlier = {version: text for version, text in migration_scripts("approval").items() if version < 5}
        await apply_migrations(connection, "approval", earlier)
        await connection.execute(
            """
            INSERT INTO approvals (id, owner, local_only, run_id, session_id, workspace_id, call_id, digest, intent,
                                   arguments, assessment, offered, reason, status, expires_at, notify_at)
            SELECT 'apr_' || status, 'ann', true, status, 's', 'w', 'c', 'd', '', '', '', '{}', '', status,
                   now() + interval '1 hour', now()
            FROM unnest('{pending,denied}'::text[]) AS status
            """
        )
    await connection.close()
    async with open_database(empty_database, "approval") as pool:
        ((need,),) = (each.needs for each in await told(pool))
        assert (need.approval_id, need.kind, need.local_only) == ("apr_pending", pb.NEED_KIND_APPROVAL, True)
        assert need.route == pb.ATTENTION_ROUTE_REQUIRE_HUMAN
        assert await pool.fetchval("SELECT notify_at FROM interruptions")
        await store.decide(pool, Caller("ann"), need.approval_id, store.Choice("approved"))
        assert [each.waiting for each in await told(pool)] == [0]


async def test_retention_keeps_what_still_waits(empty_database):
    async with open_database(empty_database, "approval") as pool:
        for name in "ab":
            await needs.release(pool, "ann", False, need_id := await question(pool, name), "Due.", 60)
            await needs.close(pool, "ann", [need_id] * (name == "a"))
        for days, left in (-1, ["a", "b"]), (1, ["b"]):
            async for _ in delete_approvals(pool, None, datetime.now(UTC) + timedelta(days)):
                pass
            assert sorted(need.subject_id for each in await told(pool) for need in each.needs) == left
            assert await pool.fetchval("SELECT count(*) FROM interruptions") == len(left)


@pytest.mark.slow
async def test_after_a_restore_nothing_held_back_expires_or_goes_unanswered(empty_database, monkeypatch, tmp_path):
    monkeypatch.setenv(wiring.POSTGRES_URL, empty_database)
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    await migrate_all()
    async with open_database(empty_database, "approval") as pool:
        await ask(pool, "a")
        await pool.execute("UPDATE needs SET proceeds = true WHERE id = $1", need_id := await question(pool, "b"))
        await pool.execute(files("terret.launcher.backup").joinpath("settle.sql").read_text())
        assert await pool.fetchval("SELECT expires_at FROM approvals") is None
        await needs.release(pool, "ann", False, need_id, "Due.", 60)
        assert [each.summary for each in await told(pool)] == ["1 approval and 1 question"]
