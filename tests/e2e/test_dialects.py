"""Sessions in each vendor's own dialect, against a stand-in that keeps their rules."""

import asyncio
import base64
import json
import os
import signal

import pytest
import tomlkit

from tests.launcher.support import eventually
from tests.router.test_dialects import image
from tests.router.test_schemas import TREE, WHO
from tests.support.collector import collector
from tests.support.model_server import refusal, shown
from tests.support.provider import Reply, call
from tests.support.stack import LAB_KEY, Stack
from tests.support.user import User
from tests.support.vendors import DIALECTS, PLACEHOLDER, Vendors

TEAM_TOKEN = "team-9d41c07be2a5"
ASK = [{"role": "user", "content": "Hello."}]


@pytest.fixture(scope="module")
def vendors():
    with Vendors() as vendors:
        vendors.pulled = {"m:latest": shown("completion", "tools", "vision")}
        yield vendors


@pytest.fixture(scope="module")
def traces():
    with collector() as traces:
        yield traces


@pytest.fixture(scope="module")
def stack(vendors, traces, tmp_path_factory):
    """Of its own, since these tests end a service. The router ranks anthropic/m first and anthropic/n second."""

    def model(name, strength):
        return {"id": name, "context": 200_000, "input_price": 1.0, "output_price": 1.0, "strength": strength}

    secret = {"api_key_env": "LAB_KEY", "headers": {"X-Team": "${TEAM_TOKEN}"}}
    providers = [vendors.settings(dialect, name=dialect, models=[model("m", 0.1)], **secret) for dialect in DIALECTS]
    providers[DIALECTS.index("anthropic")]["models"] = [model("m", 1.0), model("n", 0.8)]
    routing = {"preference": "best", "exploration_daily_usd": 0.0}
    config = tomlkit.dumps({"routing": routing, "telemetry": {"otlp_endpoint": traces.url}, "providers": providers})
    env = {"TEAM_TOKEN": TEAM_TOKEN, "OTEL_BSP_SCHEDULE_DELAY": "200"}
    with Stack(tmp_path_factory.mktemp("dialects") / "home", config, env) as stack:
        yield stack


@pytest.fixture
async def user(stack):
    async with User(stack.url, stack.token) as user:
        yield user


def working(name):
    return Reply("Writing.", [call("write_file", path=name, content=name), call("list_files")], reasoning="Plan it.")


async def test_signed_reasoning_outlives_the_worker_and_stays_behind_in_a_fallback(stack, user, vendors, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    vendors.script(working("a"), working("b"))
    runs, waiting = [], []
    for folder, model in ("a", "auto"), ("b", "gemini/m"):
        runs.append(await user.start(tmp_path / folder, "Design a lock-free queue and prove it correct.", model=model))
        waiting.append(await user.until(runs[-1], "approval_requested"))
    workers = set(stack.pids("agent-runtime"))
    for worker in workers:
        os.kill(worker, signal.SIGTERM)
    await asyncio.to_thread(eventually, lambda: not workers & set(stack.pids("agent-runtime")))

    async def go_on(which, *script):
        vendors.script(*script)
        await user.post(f"/v1/approvals/{waiting[which]['approval_id']}/approve")
        events = await user.finish(runs[which], approve=None)
        assert (events.status, events.answer, vendors.refused) == ("completed", "Done.", [])
        return events

    events = await go_on(0, refusal(400, "This model is resting."), "Done.")
    assert [route["model"] for route in events.of("route_chosen")] == ["anthropic/m", "anthropic/n"]
    own, other = ([block["type"] for block in body["messages"][1]["content"]] for body in vendors.requests)
    assert own == ["thinking", "text", "thinking", "redacted_thinking", "tool_use", "tool_use"]
    assert other == ["text", "tool_use", "tool_use"]

    await go_on(1, "Done.")
    _text, first, second = vendors.requests[0]["contents"][1]["parts"]
    assert (first["thoughtSignature"] != PLACEHOLDER, "thoughtSignature" in second) == (True, False)


async def test_one_session_goes_through_every_dialect_with_its_calls_and_an_image(user, vendors, workspace):
    picture = base64.b64encode(image().data).decode()
    fields = {"mode": "accept-edits", "images": [{"name": "plan.png", "data": picture}]}
    for turn, dialect in enumerate([*DIALECTS, *reversed(DIALECTS[1:4])]):
        vendors.script(working(f"file{turn}"), "Done.")

        events = await user.run(workspace, model=f"{dialect}/m", **fields)

        assert (events.status, events.results, vendors.refused) == ("completed", ["ok", "ok"], []), dialect
        assert all(f"file{earlier}".encode() in vendors.bodies[1] for earlier in range(turn + 1))
        # Every PNG starts alike.
        assert vendors.bodies[0].count(picture[:10].encode()) == 1
        assert b"Plan it." not in vendors.bodies[0]
        fields = {"mode": "accept-edits", "session_id": events[0]["session_id"]}


async def test_a_clients_schemas_with_references_reach_gemini(user, vendors):
    tools = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in (("who", WHO), ("tree", TREE))]
    vendors.script(Reply(calls=[call("who", who=None)]))
    reply = await user.post("/v1/chat/completions", model="gemini/m", messages=ASK, tools=tools)
    [made] = reply["choices"][0]["message"]["tool_calls"]
    assert (json.loads(made["function"]["arguments"]), bool(made["id"])) == ({"who": None}, True)
    assert len(vendors.requests[0]["tools"][0]["functionDeclarations"]) == 2


async def test_secrets_that_a_provider_echoes_appear_nowhere(stack, user, vendors, traces, workspace):
    echo, told = f"You sent {LAB_KEY} for {TEAM_TOKEN}.", []
    chatter = Reply(echo, [call("list_files", path=LAB_KEY)], reasoning=echo)
    for dialect in DIALECTS:
        model = f"{dialect}/m"
        vendors.script(refusal(400, echo), chatter, refusal(400, echo))
        told.append(await user.post("/v1/chat/completions", expect=502, model=model, messages=ASK))
        told.append(events := await user.run(workspace, model=model))
        assert vendors.headers[0]["X-Team"] == TEAM_TOKEN and LAB_KEY in str(list(vendors.headers[0].values()))
        assert events.answer == "You sent [key] for [key]."
        assert "You sent [key] for [key]." in events.one("run_finished")["error"]
    told.append(await user.get("/v1/catalog/models"))
    spans, last = traces.spans, events[0]["session_id"]
    await asyncio.to_thread(eventually, lambda: any(s.events and last in str(s) for _, s in spans))
    everything = f"{told} {spans} {[log.read_text() for log in (stack.home / 'logs').iterdir()]}"
    assert LAB_KEY not in everything and TEAM_TOKEN not in everything


def test_a_key_is_tested_in_its_providers_own_dialect(stack, vendors):
    vendors.script(refusal(401, "Bad key sk-wrong-0123"), "OK")
    refused = stack.terret("key", "openai-responses", input="sk-wrong-0123", check=False)
    assert "refused the key (401: Bad key [key])" in refused.stderr
    assert "The key works" in stack.terret("key", "openai-responses", input=LAB_KEY).stderr
    assert (vendors.seen, vendors.headers[1]["X-Team"]) == (["/v1/responses"] * 2, TEAM_TOKEN)
