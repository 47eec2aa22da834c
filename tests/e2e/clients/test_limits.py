"""Rates, sizes and slow clients."""

import asyncio
import json
import secrets
from contextlib import aclosing, suppress

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse

from terret.agent_runtime.store import leases, starts, workspaces
from terret.client import Client, TerretError
from terret.foundation import logins
from terret.foundation.db import open_database
from terret.foundation.rpc import Caller
from terret.foundation.settings.serving import Gateway
from terret.gateway import connections
from terret.gateway.allowances import Allowances
from terret.gateway.listening import http_server
from terret.launcher.ports import Ports
from terret.v1.events_pb2 import RUN_KIND_TURN
from terret.v1.feed_pb2 import WatchAllRequest
from terret.v1.identity_pb2 import GetIdentityRequest
from terret.v1.runs_pb2 import GetRunRequest, ListRunsRequest, StartRunRequest
from tests.support.provider import call
from tests.support.user import User

HELLO = {"model": "lab/coder", "messages": [{"role": "user", "content": "Hello"}]}


def somewhere():
    """An address that is only ever named, as a proxy on loopback would name it."""
    return f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::"


async def test_a_user_past_the_rate_is_told_when_to_come_back_in_each_api(user, add_user, limit, over_grpc):
    member = await add_user("member")
    limit("requests_per_minute = 3")
    for _ in range(3):
        await member.get("/v1/me")

    async with member.http.get("/v1/me") as refusal:
        assert (refusal.status, (await refusal.json())["error"]["kind"]) == (429, "rate_limited")
        assert 0 < int(refusal.headers["Retry-After"]) <= 20
    async with member.http.post("/v1/chat/completions", json=HELLO) as refusal:
        assert (refusal.status, (await refusal.json())["error"]["code"]) == (429, "rate_limit_exceeded")
        assert refusal.headers["Retry-After"] and refusal.headers["x-should-retry"] == "true"
    code, text, trailers = await over_grpc(GetIdentityRequest(), member.token)
    assert (code, "limits.requests_per_minute" in text) == ("RESOURCE_EXHAUSTED", True)
    assert int(trailers["grpc-retry-pushback-ms"]) == int(trailers["retry-after"]) * 1000
    await (await add_user("viewer")).get("/v1/me")

    limit("requests_per_minute = 100000")
    await member.get("/v1/me")


async def test_the_client_waits_out_a_limit(stack, add_user, limit):
    member = await add_user("member")
    limit("requests_per_minute = 1")
    await member.get("/v1/me")
    limit("requests_per_minute = 20")
    await member.get("/v1/me", expect=429)
    async with Client(stack.url, member.token) as client:
        assert (await client.call(GetIdentityRequest())).user == member.name


async def test_without_redis_a_replica_keeps_the_limit_by_itself():
    with Ports() as ports:
        allowances = Allowances(f"redis://127.0.0.1:{ports.reserve()}")
        sharing = asyncio.create_task(allowances.share())
        for _ in range(5):
            assert not allowances.wait("user", 5)
            allowances.use("user", 5)
        done, _ = await asyncio.wait([sharing], timeout=0.3)
        assert allowances.wait("user", 5) and not done
        sharing.cancel()


async def test_bad_tokens_close_an_address_but_not_to_tokens_in_use(stack, user, limit, over_grpc):
    await user.get("/v1/me")
    limit("bad_tokens_per_minute = 2")
    network = somewhere()
    async with User(stack.url, "wrong") as stranger:
        for number, status in enumerate([401, 401, 429]):
            # What the client itself put before the proxy's entry counts for nothing.
            named = {"X-Forwarded-For": f"{somewhere()}, {network}{number + 1}"}
            await stranger.request("GET", "/v1/me", status, headers=named)
        await stranger.request("GET", "/v1/me", 401, headers={"X-Forwarded-For": somewhere()})
    assert (await over_grpc(GetIdentityRequest(), "wrong", ("x-forwarded-for", network)))[0] == "RESOURCE_EXHAUSTED"
    await user.request("GET", "/v1/me", headers=named)


async def test_sign_in_attempts_are_limited_by_address(user, limit):
    limit("sign_ins_per_minute = 2")
    named = {"X-Forwarded-For": somewhere()}
    for status in 401, 401, 429:
        await user.request("POST", "/v1/auth/sign-in", status, json={"code": "wrong"}, headers=named)


async def test_open_streams_are_limited_until_one_closes(stack, user, add_user, limit, over_grpc):
    member = await add_user("member")
    limit("open_streams = 1")
    async with member.http.get("/v1/events") as first, user.http.get("/v1/events") as anothers:
        assert first.status == anothers.status == 200
        assert "limits.open_streams" in (await member.get("/v1/events", expect=429))["error"]["message"]
        await member.post("/v1/chat/completions", expect=429, **HELLO)
        assert (await over_grpc(WatchAllRequest(), member.token))[0] == "RESOURCE_EXHAUSTED"
        await member.get("/v1/me")
    async with Client(stack.url, member.token) as client, aclosing(client.watch_all()) as feed:
        assert (await anext(feed)).HasField("snapshot")


async def test_unfinished_runs_are_limited_until_one_ends(stack, add_user, limit, provider, workspace):
    admin = await add_user("admin")
    limit("unfinished_runs = 1")
    provider.script(call("write_file", path="a", content=""), "One.", "Two.")
    first = await admin.start(workspace)
    await admin.until(first, "approval_requested")

    async with Client(stack.url, admin.token) as client:
        with pytest.raises(TerretError, match=r"limits\.unfinished_runs") as refusal:
            await client.send("POST", "/v1/runs", {"prompt": "Again", "workspace_id": first["workspace_id"]})
        assert refusal.value.retry_after
        assert (await admin.start(workspace, "And this", session_id=first["session_id"]))["steered"]
        await admin.finish(first)
        events = [event async for event in client.run("Again", workspace=workspace)]
        assert events[-2].message.text == "Two."
        request = ListRunsRequest(limit=1)
        assert [len(page.runs) async for page in client.pages(request)] == [1, 1]
        assert not request.cursor


async def test_a_long_queue_holds_up_only_its_owner(empty_database):
    async with open_database(empty_database, "agent_runtime") as pool:
        for owner, runs in ("eager", 3), ("later", 1):
            workspace = await workspaces.register(pool, owner, f"/{owner}")
            for _ in range(runs):
                request = StartRunRequest(prompt="Go", workspace_id=workspace.workspace_id)
                await starts.start(pool, Caller(owner), request, RUN_KIND_TURN)
        assert [(await leases.claim(pool, 1, []))[0].owner for _ in range(3)] == ["eager", "later", "eager"]


@pytest.mark.parametrize(
    ("head", "status", "cause"),
    [
        ("POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n", 413, "32 MiB"),
        ("POST /v1/route HTTP/1.1\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n", 413, "MiB"),
        ("POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n", 413, "32 MiB"),
        (f"GET /{'a' * 17_000} HTTP/1.1\r\n\r\n", 414, "16 KiB"),
        (f"GET /{'a' * 300_000}", 414, "16 KiB"),
        ("GET / HTTP/1.1\r\n" + "a: b\r\n" * 12_000 + "\r\n", 431, "64 KiB"),
        (f"GET / HTTP/1.1\r\nendless: {'a' * 300_000}", 431, "64 KiB"),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_what_is_too_large_is_refused_with_neither_token_nor_body(stack, head, status, cause):
    reader, writer = await asyncio.open_connection(*stack.url.removeprefix("http://").split(":"))
    writer.write(head.encode())
    answer = (await reader.readuntil(b"}}")).decode()
    writer.close()
    assert answer.startswith(f"HTTP/1.1 {status} ")
    assert cause in json.loads(answer.partition("\r\n\r\n")[2])["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/runs", '{"images": [' + "{}," * 500_000 + "{}]}", "500,000 values"),
        ("/v1/runs", json.dumps({"prompt": "Hi", "session_id": "a" * 2000}), "1,024 characters"),
        ("/v1/chat/completions", "[" * 101 + "]" * 101, "100 deep"),
        ("/v1/chat/completions", "[" * 5000 + "]" * 5000, "100 deep"),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_too_much_in_a_body_is_refused(user, path, body, cause):
    async def undeclared():
        yield body.encode()

    assert cause in (await user.request("POST", path, 413, data=undeclared()))["error"]["message"]


async def test_brackets_in_text_are_only_text(user):
    assert "workspace" in (await user.post("/v1/runs", 400, prompt='\\"[{,' * 300_000))["error"]["message"]


async def test_grpc_refuses_what_json_could_not_say(stack, over_grpc):
    for request, data, code, cause in [
        (StartRunRequest(prompt="Hi", mode=99), None, "INVALID_ARGUMENT", "mode must be one of"),
        (StartRunRequest(prompt="Hi", budget_usd=float("nan")), None, "INVALID_ARGUMENT", "budget_usd must be"),
        (GetRunRequest(), b"\x0a\x01\xff", "INVALID_ARGUMENT", "not a terret.v1.GetRunRequest"),
        (GetRunRequest(run_id="a" * 5_000_000), None, "RESOURCE_EXHAUSTED", "4 MiB"),
    ]:
        status, text, _ = await over_grpc(request, stack.token, data=data)
        assert (status, cause in text) == (code, True), text


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (b"GET / HTTP/1.1\r\nHo", b""),
        (b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", b"HTTP/1.1 408"),
        (b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200"),
    ],
)
async def test_a_client_that_stops_sending_or_reading_is_dropped(monkeypatch, sent, answer):
    for name in "HEAD", "BODY", "READ", "LOOK":
        monkeypatch.setattr(connections, f"{name}_SECONDS", 0.05)
    let_go = asyncio.Event()

    async def endless():
        while True:
            yield bytes(1 << 20)
            await asyncio.sleep(0)

    async def app(scope, receive, send):
        with suppress(ClientDisconnect):
            await Request(scope, receive).body()
            await StreamingResponse(endless())(scope, receive, send)
        let_go.set()

    with Ports() as ports:
        async with http_server(f"127.0.0.1:{(port := ports.reserve())}", app, Gateway()):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(sent)
            if answer:
                await let_go.wait()
            assert await reader.read(12) == answer
            writer.close()


@pytest.mark.parametrize(
    ("variables", "given", "expected"),
    [
        ({}, None, ("https://one.example", "stored")),
        ({"TERRET_TOKEN": "variable"}, None, ("https://one.example", "variable")),
        ({"TERRET_URL": "HTTPS://One.example:443/"}, None, ("https://one.example", "stored")),
        ({"TERRET_URL": "https://two.example", "TERRET_TOKEN": "variable"}, None, ("https://two.example", "variable")),
        ({"TERRET_URL": "https://one.example:8443"}, None, "no token"),
        ({"TERRET_URL": "http://one.example"}, None, "no token"),
        ({"TERRET_TOKEN": "variable"}, "https://two.example", "no token"),
        ({"TERRET_URL": "http://two.example", "TERRET_TOKEN": "variable"}, None, "in the clear"),
        (
            {"TERRET_URL": "http://two.example", "TERRET_TOKEN": "variable", "TERRET_ALLOW_HTTP": "1"},
            None,
            ("http://two.example", "variable"),
        ),
        ({"TERRET_URL": "local"}, None, "not running"),
    ],
)
def test_a_token_is_kept_for_its_own_server(monkeypatch, tmp_path, variables, given, expected):
    """Making a client sends nothing."""
    for name, value in ({"TERRET_HOME": str(tmp_path), "TERRET_URL": "", "TERRET_TOKEN": ""} | variables).items():
        monkeypatch.setenv(name, value)
    logins.store_login(logins.Login("https://one.example", "stored"))
    if isinstance(expected, str):
        with pytest.raises(TerretError, match=expected):
            Client(given)
    else:
        assert ((client := Client(given)).url, client._token) == expected
