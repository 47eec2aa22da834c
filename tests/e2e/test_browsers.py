"""What the gateway does for browsers: the cookie, the checks of Host and Origin, and the one stream."""

import json
import os
import signal

import aiohttp
import pytest

from tests.support.provider import Reply


@pytest.fixture
async def http(stack):
    async with aiohttp.ClientSession(stack.url, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


async def status(http, path, method="GET", **headers):
    async with http.request(method, path, headers=headers) as response:
        return response.status


async def test_a_cookie_counts_only_with_its_proof_and_until_signing_out(http, stack, add_user):
    member = await add_user("member")
    code = await member.post("/v1/auth/code")
    async with http.post("/v1/auth/sign-in", json=code) as response:
        proof = {"X-Terret-Proof": (await response.json())["proof"]}
        cookie, *attributes = response.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes)
    async with http.get("/v1/me", headers=proof | {"Cookie": cookie}) as response:
        assert await response.json() == await member.get("/v1/me")
    assert await status(http, "/v1/me", Cookie=cookie) == await status(http, "/v1/me", **proof) == 401
    # A browser cannot lengthen its own life.
    assert await status(http, "/v1/auth/code", "POST", Cookie=cookie, **proof) == 401
    assert await status(http, "/v1/usage/all", Cookie=cookie, **proof) == 403
    await member.post("/v1/auth/sign-in", 401, **code)
    await member.post("/v1/auth/sign-in", 400, code=7)

    # Other clients wait for a service that is down, and a browser's read does not.
    os.kill(stack.pids("approval")[0], signal.SIGKILL)
    assert await status(http, "/v1/rules", Cookie=cookie, **proof) == 503
    await member.get("/v1/rules")

    assert await status(http, "/v1/auth/sign-out", "POST", Cookie=cookie, **proof) == 200
    assert await status(http, "/v1/me", Cookie=cookie, **proof) == 401


async def test_other_hosts_and_origins_are_refused(http, stack):
    token = {"Authorization": f"Bearer {stack.token}"}
    for host, expected in {"localhost:1": 200, "[::1]": 200, "other.example": 403, "localhost.example:1": 403}.items():
        assert await status(http, "/v1/me", Host=host, **token) == expected
    assert await status(http, "/", Host="other.example") == 403
    assert await status(http, "/healthz", Host="other.example") == 200
    for origin, expected in {stack.url: 200, "http://127.0.0.1:1": 403, "null": 403}.items():
        assert await status(http, "/v1/me", Origin=origin, **token) == expected
    assert await status(http, "/v1/auth/sign-in", "POST", Origin="https://other.example") == 403
    assert await status(http, "/v1/models", Origin="app://notes", **token) == 200


async def updates(user, **query):
    async with user.http.get("/v1/events", params=query) as response:
        async for line in response.content:
            if line.startswith(b"data:"):
                yield json.loads(line[5:])


async def test_the_feed_carries_the_events_of_own_runs_and_word_of_other_changes(user, add_user, provider, workspace):
    someone = await add_user("admin")
    provider.script("Theirs.", Reply(["Mi", 0.3, "ne."]))
    theirs = (await user.run(workspace))[0]["run_id"]
    run = await someone.start(workspace)
    feed = updates(someone, follow=f"{run['run_id']}:1,{theirs}:0")
    assert (await anext(feed))["type"] == "snapshot"
    events, gone = [], []
    while not (events and events[-1]["type"] == "run_finished"):
        update = await anext(feed)
        events += [update["event"]] if update["type"] == "followed" else []
        gone += [update["run_id"]] if update["type"] == "run_deleted" else []
    assert [event for event in events if "seq" in event] == await someone.finish(run, after=1)
    assert gone == [theirs]

    await someone.post(f"/v1/sessions/{run['session_id']}/rename", title="Renamed")
    while (await anext(feed))["type"] != "changed":
        pass
    await feed.aclose()
    assert "follow must name" in (await someone.get("/v1/events", 400, follow="run_a"))["error"]["message"]
