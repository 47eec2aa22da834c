"""Past capacity, work queues fairly, or is refused with a time to come back."""

import asyncio
import json
import threading
from contextlib import aclosing, asynccontextmanager

import asyncpg
import pytest

from terret.cli import turn as turns
from terret.cli.blocks import away_line
from terret.cli.connection import Connection
from terret.cli.one_turn import JsonLines
from terret.client import Client, TerretError
from terret.foundation.settings.serving import Gateway
from terret.foundation.wiring import POSTGRES_URL
from terret.gateway import connections
from terret.gateway.bodies import json_response
from terret.gateway.listening import http_server
from terret.launcher.ports import Ports
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED
from terret.v1.identity_pb2 import GetIdentityRequest
from terret.v1.runs_pb2 import StartRunRequest
from tests.support.offers import eventually
from tests.support.provider import Reply, call

HELLO = {"model": "lab/coder", "messages": [{"role": "user", "content": "Hello"}]}


async def refusal(user, method, path, **options):
    async with user.http.request(method, path, **options) as reply:
        assert int(reply.headers.get("Retry-After", 0)) > 0, await reply.text()
        return reply.status, (await reply.json())["error"]["message"]


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


async def test_runs_past_the_slots_queue_by_turns_and_a_waiting_one_holds_none(
    stack, add_user, limit, over_grpc, provider, gate, tmp_path, monkeypatch, capsys
):
    eager, later = await add_user("admin"), await add_user("admin")
    for user in eager, later:
        (tmp_path / user.name).mkdir()
    limit("runs_per_worker = 1\nqueued_runs = 4")
    first_gate = threading.Event()
    held = Reply(["Wait", first_gate]), Reply(["Wait", gate])
    provider.script(call("write_file", path="a", content=""), *held, *["Done."] * 3)
    waiting = await eager.start(tmp_path / eager.name, "waiting")
    await eager.until(waiting, "approval_requested")
    for _ in stack.pids("agent-runtime"):
        await eager.until(holder := await eager.start(tmp_path / eager.name, "holder"), "text_delta")

    queued = [await eager.start(tmp_path / eager.name, f"eager {number}") for number in (1, 2)]
    more = {"prompt": "eager 3", "workspace_id": waiting["workspace_id"]}
    status, message = await refusal(eager, "POST", "/v1/runs", json=more)
    assert (status, "limits.queued_runs" in message) == (429, True)
    code, _, trailers = await over_grpc(StartRunRequest(**more), eager.token)
    assert (code, trailers["grpc-retry-pushback-ms"]) == ("RESOURCE_EXHAUSTED", "5000")
    last = await later.start(tmp_path / later.name, "later 1")
    assert [run["status"] for run in (await eager.get("/v1/runs"))["runs"]][:3] == ["queued", "queued", "running"]

    monkeypatch.setattr(turns, "_SILENT_SECONDS", 0.02)
    async with Connection(stack.url, later.token) as client:
        client.remarks = True
        following = asyncio.create_task((turn := turns.Turn(client)).follow(last["run_id"], JsonLines()))

        async def seen_queued():
            return turn.queued

        await eventually(seen_queued)
        first_gate.set()
        await following
    assert "Queued, waiting for a free worker" in capsys.readouterr().err
    for run in queued:
        assert (await eager.finish(run)).status == "completed"
    served = [json.dumps(request["messages"]) for request in provider.requests[3:]]
    assert [name for sent in served for name in ("eager 1", "eager 2", "later 1") if name in sent] == [
        "later 1",
        "eager 1",
        "eager 2",
    ]
    await eager.post(f"/v1/runs/{waiting['run_id']}/cancel")
    gate.set()
    await eager.finish(holder)


async def test_a_full_gateway_refuses_those_who_hold_most(stack, add_user, limit, over_grpc, provider, gate):
    eager, later = await add_user("member"), await add_user("member")
    provider.always(Reply(["Wait", gate]))
    limit("open_requests = 4")
    async with (
        eager.http.get("/v1/events") as watching,
        eager.http.post("/v1/chat/completions", json={**HELLO, "stream": True}) as calling,
        Connection(stack.url, eager.token) as client,
    ):
        assert watching.status == calling.status == 200
        for method, path in ("GET", "/v1/events"), ("POST", "/v1/chat/completions"), ("GET", "/v1/me"):
            status, message = await refusal(eager, method, path, json=HELLO)
            assert (status, "limits.open_requests" in message) == (429, True)
        assert (await over_grpc(GetIdentityRequest(), eager.token))[2]["retry-after"] == "5"
        with pytest.raises(TerretError):
            await client.send("GET", "/v1/me")
        assert "The server is busy" in away_line(client, 200)[0].plain
        await later.get("/v1/me")

    async def let_in():
        async with eager.http.get("/v1/events") as first, eager.http.get("/v1/me") as second:
            return first.ok and second.ok

    await eventually(let_in)


async def test_bodies_in_progress_share_a_bound(stack, add_user, limit):
    eager, later = await add_user("member"), await add_user("member")
    limit("open_requests_mb = 32")
    reader, writer = await asyncio.open_connection(*stack.url.removeprefix("http://").split(":"))
    head = f"Host: localhost\r\nAuthorization: Bearer {eager.token}\r\nContent-Length: {20 << 20}"
    writer.write(f"POST /v1/runs HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
    assert b"100 Continue" in await reader.readline()
    large = {"prompt": "a" * 100_000}

    status, message = await refusal(eager, "POST", "/v1/runs", json=large)
    assert (status, "limits.open_requests_mb" in message) == (429, True)
    await eager.post("/v1/runs", 400, prompt="small")
    await later.post("/v1/runs", 400, **large)
    writer.close()

    async def let_in():
        async with eager.http.post("/v1/runs", json=large) as reply:
            return reply.status == 400

    await eventually(let_in)

    async def pieces():
        for _ in range(20):
            yield b" " * (1 << 20)

    async with eager.http.post("/v1/runs", data=pieces()) as reply:
        assert reply.status == 400, await reply.text()


@asynccontextmanager
async def locked(stack, table):
    """Every query of the table then keeps its connection, until the pool has none."""
    connection = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    try:
        await connection.execute(f"BEGIN; LOCK TABLE {table}")
        yield connection
    finally:
        await connection.close()


@pytest.mark.slow
async def test_with_its_pool_exhausted_a_service_queues_requests_and_then_refuses_them(stack, add_user):
    member = await add_user("member")
    async with locked(stack, "agent_runtime.hooks"):
        refused = await asyncio.gather(*(refusal(member, "GET", "/v1/hooks") for _ in range(30)))
        assert {status for status, _ in refused} == {503}
    async with locked(stack, "agent_runtime.hooks") as database:
        waiting = asyncio.gather(*(member.get("/v1/hooks") for _ in range(90)))

        async def exhausted():
            query = "SELECT count(*) FROM pg_locks WHERE relation = 'agent_runtime.hooks'::regclass AND NOT granted"
            return await database.fetchval(query) >= 8

        await eventually(exhausted)
        await member.get("/v1/me")
    assert len(await waiting) == 90


@pytest.mark.slow
async def test_the_defaults_carry_400_runs_with_1200_watchers(stack, add_user, provider, gate, workspace):
    admin = await add_user("admin")
    provider.always(Reply(["Wait", gate]))
    workspace_id = (await admin.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    runs = await asyncio.gather(*(admin.post("/v1/runs", prompt="Go", workspace_id=workspace_id) for _ in range(400)))
    writing = set()

    async def watch(number, run):
        async with aclosing(client.watch(run["run_id"])) as events:
            async for event in events:
                if event.HasField("text_delta"):
                    writing.add(number)
                    if len(writing) == 1200:
                        gate.set()
        return event.run_finished.status

    async with Client(stack.url, admin.token) as client:
        assert set(await asyncio.gather(*(watch(*each) for each in enumerate(runs * 3)))) == {RUN_STATUS_COMPLETED}


@pytest.mark.parametrize(("then", "stays"), [(b"", True), (b"GET / HT", False)])
async def test_an_idle_connection_outlasts_the_time_for_headers(monkeypatch, then, stays):
    for name in "HEAD", "LOOK":
        monkeypatch.setattr(connections, f"{name}_SECONDS", 0.05)
    with Ports() as ports:
        async with http_server(f"127.0.0.1:{(port := ports.reserve())}", json_response({}), Gateway()):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"GET / HTTP/1.1\r\n\r\n")
            await reader.readuntil(b"{}")
            writer.write(then)
            # One that never sends is closed after that time.
            silent, its_writer = await asyncio.open_connection("127.0.0.1", port)
            assert await silent.read() == b""
            if stays:
                writer.write(b"GET / HTTP/1.1\r\n\r\n")
            assert await reader.read(12) == b"HTTP/1.1 200" * stays
            writer.close()
            its_writer.close()


@pytest.mark.slow
async def test_a_connection_serves_again_after_six_idle_seconds(stack):
    reader, writer = await asyncio.open_connection(*stack.url.removeprefix("http://").split(":"))
    for _ in range(2):
        writer.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"serving" in await reader.readuntil(b"}")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.read(), 6)
    writer.close()
