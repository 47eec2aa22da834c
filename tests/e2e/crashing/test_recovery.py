"""Runs that outlive their worker, their gateway and the servers under them."""

import asyncio
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import aclosing, asynccontextmanager
from itertools import pairwise

import aiohttp
import asyncpg
import pytest

from terret.agent_runtime.store.leases import LEASE
from terret.foundation import wiring
from terret.foundation.db import open_database
from tests.support.provider import Reply, call
from tests.support.trials import draft, follower, source_run, start_trial, verdict_of
from tests.support.user import User


@pytest.fixture
async def database(stack):
    connection = await asyncpg.connect(stack.wiring()[wiring.POSTGRES_URL])
    yield connection
    await connection.close()


async def replaced(stack, name, pid):
    while pid in stack.pids(name):  # noqa: ASYNC110
        await asyncio.sleep(0.05)


def stored(events):
    return [event for event in events if "seq" in event]


async def test_a_frozen_worker_is_taken_over_and_writes_nothing_when_it_wakes(stack, user, provider, workspace):
    first, second = threading.Event(), threading.Event()
    stale = Reply(["Stale", first], calls=[call("shell", command="touch stale")])
    provider.script(stale, Reply(["Fresh", second]))
    run = await user.start(workspace, mode="accept-all")
    delta = await user.until(run, "text_delta")
    frozen = stack.holder(run)

    os.kill(frozen, signal.SIGSTOP)
    try:
        # Its reply is whole, and waits for it to wake.
        first.set()
        assert (await user.until(run, "message_reset"))["message_id"] == delta["message_id"]
    finally:
        os.kill(frozen, signal.SIGCONT)
    await asyncio.sleep(1.5)
    second.set()

    events = await user.finish(run)
    assert (events.status, events.one("message")["text"]) == ("completed", "Fresh")
    assert stack.holder(run) != frozen
    assert not list(workspace.iterdir())


async def test_a_worker_that_is_told_to_stop_finishes_its_step_and_hands_the_run_on(stack, user, provider, workspace):
    provider.script(call("shell", command="echo begun; until [ -e go ]; do sleep 0.05; done; echo ended"), "Done.")
    run = await user.start(workspace, mode="accept-all")
    await user.until(run, "tool_output")
    worker = stack.holder(run)

    os.kill(worker, signal.SIGTERM)
    await asyncio.sleep(1)
    (workspace / "go").touch()

    events = await user.finish(run)
    assert (events.status, events.results, events.of("notice")) == ("completed", ["ok"], [])
    assert stack.holder(run) != worker
    await replaced(stack, "agent-runtime", worker)


async def test_a_router_that_is_told_to_stop_finishes_its_reply(stack, user, provider, workspace):
    provider.script(Reply(["Whole", 1.5, " reply."]))
    run = await user.start(workspace)
    await user.until(run, "text_delta")

    os.kill(router := stack.pids("router")[0], signal.SIGTERM)

    events = await user.finish(run)
    assert (events.answer, events.of("message_reset")) == ("Whole reply.", [])
    await replaced(stack, "router", router)


async def test_a_new_router_is_sent_the_whole_of_a_long_conversation(stack, user, provider, workspace):
    for number in range(12):
        (workspace / f"{number}.txt").write_text(f"file {number}")
    reads = [call("read_file", path=f"{number}.txt") for number in range(12)]
    provider.script(*reads, Reply(["Going", threading.Event()]), "Read.")
    run = await user.start(workspace)
    await user.until(run, "text_delta")

    os.kill(router := stack.pid("router"), signal.SIGKILL)

    assert (await user.finish(run)).answer == "Read."
    sent = [request["messages"] for request in provider.requests]
    assert len(sent) == 14 and sent[-1] == sent[-2]
    assert all(later[:-2] == earlier for earlier, later in pairwise(sent[:-1]))
    assert all(f"file {number}" in provider.results()[number] for number in range(12))
    await replaced(stack, "router", router)


async def test_recoveries_are_capped(stack, user, provider, workspace, database):
    provider.always(Reply(["Going", threading.Event()]))
    run = await user.start(workspace)
    recoveries = 0

    async for event in user.watch(run):
        if event["type"] == "text_delta":
            recoveries += 1
            # As if its worker had died, without the wait for each lease.
            query = "UPDATE agent_runtime.runs SET fence = fence + 1, lease_until = now() WHERE id = $1"
            await database.execute(query, run["run_id"])

    assert (event["status"], recoveries) == ("failed", 6)
    assert "recovery cap" in event["error"]


async def test_a_frozen_transaction_loses_its_locks_before_a_lease_lapses(stack, database):
    async with open_database(stack.wiring()[wiring.POSTGRES_URL], "agent_runtime") as pool:
        stalled = await pool.acquire()
        await stalled.execute("BEGIN; SELECT FROM cursors FOR UPDATE")

        await database.execute(f"SET lock_timeout = '{LEASE.seconds}s'")
        assert await database.fetch("SELECT FROM agent_runtime.cursors FOR UPDATE")


async def test_restarted_and_wiped_servers_only_delay_a_run(stack, user, provider, workspace):
    command = "echo x >> log; echo begun; until [ -e go ]; do sleep 0.05; done"
    provider.script(call("shell", command=command), call("write_file", path="a", content=""), "Done.")
    run = await user.start(workspace)
    following = asyncio.create_task(user.finish(run, approve=True))
    while not (workspace / "log").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.05)

    servers = {name: stack.pids(name)[0] for name in ("postgres", "nats", "redis")}
    for pid in servers.values():
        os.kill(pid, signal.SIGKILL)
    shutil.rmtree(stack.home / "nats", ignore_errors=True)
    for name, pid in servers.items():
        await replaced(stack, name, pid)
    (workspace / "go").touch()

    events = await following
    # Where Postgres takes longer to come back than the lease lasts, the command is ended, and never run again.
    assert events.status == "completed" and events.results in (["ok", "ok"], ["unknown", "ok"])
    assert (workspace / "log").read_text() == "x\n"


async def test_waiting_runs_hold_no_worker(user, provider, workspace, database):
    provider.always(lambda body: "Done." if len(body["messages"]) > 2 else call("read_file", path=".env"))
    (workspace / ".env").touch()
    runs = [await user.start(workspace) for _ in range(20)]
    query = "SELECT status, fence, lease_until FROM agent_runtime.runs WHERE workspace_id = $1 ORDER BY id"
    while {row["status"] for row in await database.fetch(query, runs[0]["workspace_id"])} != {"waiting"}:  # noqa: ASYNC110
        await asyncio.sleep(0.05)

    before = await database.fetch(query, runs[0]["workspace_id"])
    await asyncio.sleep(1.5)

    assert await database.fetch(query, runs[0]["workspace_id"]) == before, "nobody renews or claims them"
    assert {events.status for events in await asyncio.gather(*map(user.finish, runs))} == {"completed"}


@asynccontextmanager
async def another_gateway(stack):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        http, grpc = (f"127.0.0.1:{free.getsockname()[1]}" for free in (one, two))
    own = {wiring.HTTP_ADDRESS: http, wiring.address_variable("gateway"): grpc, wiring.OWNER_TOKEN: stack.token}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "terret.gateway", env=stack.env | stack.wiring() | own
    )
    try:
        async with User(f"http://{http}", stack.token) as user:
            while True:
                try:
                    await user.get("/healthz")
                    break
                except aiohttp.ClientConnectionError:
                    await asyncio.sleep(0.1)
            yield user
    finally:
        process.kill()
        await process.wait()


async def test_a_client_that_leaves_one_gateway_resumes_at_another(stack, user, provider, workspace):
    provider.script(*(Reply([0.02], calls=[call("read_file", path=str(n))]) for n in range(20)), "Done.")
    async with another_gateway(stack) as elsewhere:
        run = await user.start(workspace)
        seen = []
        while not seen or seen[-1]["type"] != "run_finished":
            after = len(seen)
            async with aclosing([user, elsewhere][after // 3 % 2].watch(run, after)) as events:
                async for event in events:
                    seen += stored([event])
                    if len(seen) == after + 3:
                        break

    assert seen == stored(await user.finish(run))
    assert seen[-1]["status"] == "completed"


@pytest.mark.slow
async def test_a_trial_outlives_its_services_and_is_paid_for_once(stack, user, provider, workspace, database):
    step = {"tool": "write_file", "path": "made.txt", "content": "x"}
    run = await source_run(user, provider, workspace, step)
    loop, held, asked, reply = asyncio.get_running_loop(), asyncio.Event(), [], follower(step)

    def hold_the_last_reply(body):
        asked.append("FOLLOW" in str(body))
        if len(asked) != 4:
            return reply(body)
        loop.call_soon_threadsafe(held.set)
        return Reply([threading.Event()])

    provider.always(hold_the_last_reply)
    trial = await start_trial(user, draft(step), run)
    await held.wait()
    assert list((stack.home / "trials").glob("*/copy/workspace/made.txt"))

    for pid in *stack.pids("skill"), *stack.pids("agent-runtime"):
        os.kill(pid, signal.SIGKILL)
    await database.execute("UPDATE agent_runtime.runs SET lease_until = now() WHERE kind = 'trial'")

    trial = await verdict_of(user, trial)
    assert (trial["pairs"], trial["with_draft"]["success"]["value"]) == (1, 1)
    assert asked == [False, False, True, True, True]
    assert not list((stack.home / "trials").iterdir())
