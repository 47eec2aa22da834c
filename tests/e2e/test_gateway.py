"""The public door: tokens, owners, HTTP, SSE and gRPC."""

import asyncio
import io
import re
import threading
from contextlib import suppress

import aiohttp
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from terret.foundation import wiring
from terret.foundation.api import RPC_FOR, RPCS
from terret.v1.events_pb2 import WatchRunRequest
from terret.v1.runs_pb2 import GetRunRequest, StartRunRequest
from terret.v1.sessions_pb2 import RegisterWorkspaceRequest
from tests.support.provider import Reply, call
from tests.support.user import User


def address(stack, service):
    return next(entry["address"] for entry in stack.status()["services"] if entry["name"] == service)


def send(channel, request, token=None):
    rpc = RPC_FOR[type(request)]
    bind = channel.unary_stream if rpc.streams else channel.unary_unary
    method = bind(rpc.grpc_path, rpc.request.SerializeToString, rpc.response.FromString)
    return method(request, metadata=[("authorization", f"Bearer {token}")] if token else [])


async def refusal(channel, request, token=None):
    sent = send(channel, request, token)
    return (await sent.code()).name


async def test_internal_services_refuse_all_but_the_service_token(stack):
    addresses = {entry["name"]: entry["address"] for entry in stack.status()["services"]}
    for rpc in RPCS:
        if rpc.served_by != "gateway":
            async with grpc.aio.insecure_channel(addresses[rpc.served_by]) as channel:
                for token in None, stack.token:
                    assert await refusal(channel, rpc.request(), token) == "UNAUTHENTICATED"
        if not rpc.action:
            async with grpc.aio.insecure_channel(addresses["gateway"]) as channel:
                assert await refusal(channel, rpc.request(), stack.token) == "UNIMPLEMENTED"


@pytest.mark.parametrize("service", wiring.SERVICES)
async def test_each_service_has_health_and_reflection(stack, service):
    async with grpc.aio.insecure_channel(address(stack, service)) as channel:
        health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        ask = reflection_pb2.ServerReflectionRequest(list_services="")
        (answer,) = [a async for a in reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo([ask])]

    assert health.status == health.SERVING
    listed = {entry.name for entry in answer.list_services_response.service if entry.name.startswith("terret")}
    assert listed == {rpc.service for rpc in RPCS if (rpc.action if service == "gateway" else rpc.served_by == service)}


async def test_a_run_over_grpc(stack, provider, workspace):
    provider.script("Over gRPC.")
    async with grpc.aio.insecure_channel(stack.status()["grpc"]) as channel:
        registered = await send(channel, RegisterWorkspaceRequest(path=str(workspace)), stack.token)
        run = await send(channel, StartRunRequest(prompt="Hi", workspace_id=registered.workspace_id), stack.token)
        events = [event async for event in send(channel, WatchRunRequest(run_id=run.run_id), stack.token)]

        assert events[-2].message.text == "Over gRPC."
        assert await refusal(channel, GetRunRequest(run_id="run_none"), stack.token) == "NOT_FOUND"


async def test_last_event_id_gives_each_later_event_once(user, provider, workspace):
    provider.script(call("list_files"), "Done.")
    run = await user.start(workspace)
    stored = [event for event in await user.finish(run) if "seq" in event]
    assert [event["seq"] for event in stored] == list(range(1, len(stored) + 1))

    for after in range(len(stored) + 2):
        assert await user.finish(run, after=after) == stored[after:]
    async with user.http.get(f"/v1/runs/{run['run_id']}/events") as response:
        assert re.findall(r"^id: (\d+)$", await response.text(), re.M) == [str(event["seq"]) for event in stored]


async def test_heartbeats_keep_a_quiet_stream_open_through_a_proxy(stack, user, provider, workspace):
    async def pipe(source, sink):
        while data := await source.read(65536):
            sink.write(data)

    async def relay(client_in, client_out):
        """Closes a connection on which the gateway has been silent for two seconds."""
        gateway_in, gateway_out = await asyncio.open_connection("127.0.0.1", int(stack.url.rpartition(":")[2]))
        upward = asyncio.create_task(pipe(client_in, gateway_out))
        with suppress(TimeoutError):
            while data := await asyncio.wait_for(gateway_in.read(65536), 2):
                client_out.write(data)
        upward.cancel()
        client_out.close()
        gateway_out.close()

    gate = threading.Event()
    provider.script(Reply([gate, "At last."]))
    run = await user.start(workspace)
    asyncio.get_running_loop().call_later(6, gate.set)
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    async with (
        User(f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", stack.token) as far,
        far.http.get(f"/v1/runs/{run['run_id']}/events", headers={"Accept-Encoding": "gzip"}) as response,
    ):
        assert "At last." in await response.text()
    proxy.close()
    assert response.headers["X-Accel-Buffering"] == "no"
    assert "Content-Encoding" not in response.headers


async def test_lists_are_paged_newest_first(user, provider, workspace):
    provider.script(*"abc")
    runs = [await user.start(workspace, prompt) for prompt in ("one", "two", "three")]
    await asyncio.gather(*map(user.finish, runs))
    query = {"workspace_id": runs[0]["workspace_id"], "limit": 2}

    first = await user.get("/v1/runs", **query)
    second = await user.get("/v1/runs", **query, cursor=first["next_cursor"])

    assert [run["prompt"] for run in first["runs"] + second["runs"]] == ["three", "two", "one"]
    assert not second["next_cursor"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"[]", 400, "must be a JSON object"),
        (b'{"prompt": "\\ud800"}', 400, "not JSON"),
        (b'{"promt": "Hi"}', 400, "promt is not a field"),
        (b'{"prompt": 5}', 400, "prompt must be a string"),
        (b'{"prompt": "Hi", "mode": "yolo"}', 400, "mode must be one of: ask, accept-edits, accept-all, plan"),
        (b'{"prompt": " "}', 400, "prompt is empty"),
        (b'\xef\xbb\xbf{"prompt": "Hi"}', 400, "workspace_id"),
        (b'{"prompt": "Hi", "session_id": "\\u0000"}', 404, "no session"),
        (b'{"prompt": "%s"}' % (b"a" * 5_000_000), 413, "4 MiB"),
        (b" " * 34_000_000, 413, "at most 32 MiB"),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_a_bad_request_is_told_its_fault(user, body, status, cause):
    assert cause in (await user.request("POST", "/v1/runs", status, data=io.BytesIO(body)))["error"]["message"]


@pytest.mark.parametrize(
    ("path", "status"),
    [("/v1/runs?limit=x", 400), ("/v1/runs?limit=501", 400), ("/v1/runs/*/events", 404), ("/v1/runs/%00", 404)],
)
async def test_a_bad_path_or_query_is_refused(user, path, status):
    await user.request("GET", path, status)


async def test_the_schema_needs_no_token(stack):
    async with aiohttp.request("GET", f"{stack.url}/openapi.json") as response:
        schema = await response.json()

    assert schema["paths"]["/v1/runs"]["post"]["operationId"] == "StartRun"


async def test_a_query_counts_beside_a_body(user):
    refusal = await user.request("DELETE", "/v1/rules/rul_1?only=this", 400)
    assert "only is not a field" in refusal["error"]["message"]
