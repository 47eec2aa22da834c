"""Providers' quirks and failures, as the user and the provider see them."""

import asyncio
import json
import os
import signal
import threading

import pytest

from tests.support.model_server import ModelServer, ollama_reply, refusal, shown, stream
from tests.support.provider import Raw, Reply, call, chunk, sse
from tests.support.stack import LAB_KEY, Stack
from tests.support.user import User

PRINTED = 'Looking.\n<tool_call>{"name": "write_file", "arguments": {"path": "a.txt", "content": "A"}}</tool_call>'


@pytest.fixture(scope="module")
def servers():
    with ModelServer() as lab, ModelServer() as cloud:
        lab.pulled = {"qwen:8b": shown(), "tiny:latest": shown("completion", context=8192, parameters=135_000_000)}
        cloud.listed = [{"id": "big"}]
        yield lab, cloud


@pytest.fixture
def provider(servers):
    for server in servers:
        server.script()
    return servers[0]


@pytest.fixture(scope="module")
def stack(servers, tmp_path_factory):
    """Of its own, since these tests make providers fail and end a service."""
    lab, cloud = servers
    config = f"""
[[providers]]
name = "cloud"
dialect = "openai-chat"
base_url = "{cloud.url}"

[[providers]]
name = "lab"
dialect = "openai-chat"
base_url = "{lab.url}"
api_key_env = "LAB_KEY"
locality = "local"
models = [
    {{ id = "coder", input_price = 1.0, output_price = 10.0 }},
    {{ id = "priced", input_price = 1.0, output_price = 10.0 }},
    {{ id = "printer", text_calls = true }},
    {{ id = "plain", tools = false }},
]

[[providers]]
name = "box"
dialect = "ollama"
base_url = "{lab.root}"
locality = "local"
"""
    with Stack(tmp_path_factory.mktemp("models") / "home", config) as stack:
        yield stack


@pytest.fixture
async def user(stack):
    async with User(stack.url, stack.token) as user:
        yield user


def notices(events):
    return " ".join(event["text"] for event in events.of("notice"))


async def listed(user, name):
    return next(model for model in (await user.get("/v1/catalog/models"))["models"] if model["name"] == name)


async def test_calls_without_an_index_and_a_signature_that_outlives_the_worker(stack, user, provider, workspace):
    signature = {"google": {"thought_signature": "S1"}}
    fragments = [
        {"id": "a", "function": {"name": "read_file", "arguments": '{"path":'}},
        {"function": {"arguments": '"x"}'}},
        {"extra_content": signature},
        call("write_file", path="y", content="Y") | {"id": "b"},
    ]
    (workspace / "x").write_text("X")
    provider.script(stream(*({"tool_calls": [fragment]} for fragment in fragments)), "Done.")
    run = await user.start(workspace, model="lab/coder")
    waiting = await user.until(run, "approval_requested")

    workers = set(stack.pids("agent-runtime"))
    for worker in workers:
        os.kill(worker, signal.SIGTERM)
    while workers & set(await asyncio.to_thread(stack.pids, "agent-runtime")):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await user.post(f"/v1/approvals/{waiting['approval_id']}/approve")
    events = await user.finish(run, approve=None)

    assert (events.status, events.results) == ("completed", ["ok", "ok"])
    first, second = provider.requests[1]["messages"][2]["tool_calls"]
    assert (first["id"], first["function"]["arguments"], first["extra_content"]) == ("a", '{"path":"x"}', signature)
    assert (second["id"], "extra_content" in second) == ("b", False)


async def test_blank_arguments_are_an_empty_object_and_malformed_ones_are_not(user, provider, workspace):
    provider.script(call("list_files", ""), call("list_files", '{"path": '), "Done.")
    events = await user.run(workspace, model="lab/coder")
    assert events.results == ["ok", "error"]
    sent = [c["function"]["arguments"] for m in provider.requests[-1]["messages"] for c in m.get("tool_calls", ())]
    assert list(map(json.loads, sent)) == [{}, {"invalid_json": '{"path": '}]


async def test_calls_decide_whether_the_loop_goes_on_whatever_the_finish_reason(user, provider, workspace):
    provider.script(Reply(calls=[call("list_files")], finish="stop"), Reply("Done.", finish="tool_calls"))
    events = await user.run(workspace, model="lab/coder")
    assert (events.status, events.results, events.answer) == ("completed", ["ok"], "Done.")


async def test_reasoning_goes_back_to_its_own_model_alone(user, provider, workspace):
    def insist(body):
        return "Done." if body["messages"][2].get("reasoning_content") == "check first" else refusal(400, "Missing")

    provider.script(Reply(calls=[call("list_files")], reasoning="check first"), insist, "Again.")
    events = await user.run(workspace, model="lab/coder")
    assert events.status == "completed"
    await user.run(workspace, session_id=events[0]["session_id"], model="lab/printer")
    assert b"check first" not in provider.bodies[2]


@pytest.mark.parametrize("pieces", [0, 3])
async def test_an_error_inside_a_stream_is_retried_and_its_text_is_taken_back(user, provider, workspace, pieces):
    opening = [sse(chunk({"role": "assistant"})), *[sse(chunk({"content": "Lost "}))] * pieces]
    provider.script(Raw([*opening, sse({"error": {"code": 429}})]), "Whole.")
    before = (await listed(user, "lab/coder"))["calls"]

    events = await user.run(workspace, model="lab/coder")

    assert [message["text"] for message in events.of("message")] == ["Whole."]
    assert len(events.of("message_reset")) == bool(pieces)
    assert "is limiting requests" in notices(events)
    assert (await listed(user, "lab/coder"))["calls"] == before + 2


async def test_a_stream_that_keeps_ending_early_fails_the_run(user, provider, workspace):
    provider.script(*[Raw([sse(chunk({"content": "Half an"}))])] * 4)
    events = await user.run(workspace, model="lab/coder")
    assert (events.status, events.of("message")) == ("failed", [])
    assert "ended before the reply did" in events.one("run_finished")["error"]


async def test_a_refused_key_is_explained_and_appears_nowhere(stack, user, provider, workspace):
    provider.script(refusal(401, f"Incorrect API key: {LAB_KEY}"), "Back.")
    events = await user.run(workspace, model="lab/coder")
    assert "Set LAB_KEY to a valid key" in events.one("run_finished")["error"]
    model = await listed(user, "lab/coder")
    logs = "".join(log.read_text() for log in (stack.home / "logs").iterdir())
    assert "refused the API key" in model["problem"]
    assert "refused the API key" in logs
    assert LAB_KEY not in f"{events} {model} {logs}"
    assert (await user.run(workspace, model="lab/coder")).answer == "Back."


async def test_cancelling_hangs_up_and_the_call_is_still_charged(user, provider, workspace):
    provider.script(Reply(["Thinking it over", threading.Event()]))
    before = await listed(user, "lab/priced")
    run = await user.start(workspace, model="lab/priced")
    await user.until(run, "text_delta")
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    assert await asyncio.to_thread(provider.hung_up.wait, 10)
    model = await listed(user, "lab/priced")
    assert model["calls"] == before["calls"] + 1
    assert model["spent_usd"] > before["spent_usd"]


async def test_ollama_is_given_a_window_and_one_that_cuts_the_prompt_anyway_is_noticed(user, provider, workspace):
    prompt = "The code word is heron.\n" + "and so it goes on for a long while " * 1000
    provider.script(ollama_reply("Heron.", prompt_tokens=11_000), ollama_reply("No idea.", prompt_tokens=2048))

    assert notices(await user.run(workspace, prompt, model="qwen:8b")) == ""
    assert "read only 2,048 tokens" in notices(await user.run(workspace, prompt, model="qwen:8b"))
    sent = provider.requests[0]
    assert (sent["options"]["num_ctx"], sent["truncate"], sent["shift"]) == (32768, False, False)


async def test_a_tool_loop_on_ollama(user, provider, workspace):
    (workspace / "a.txt").write_text("A")
    read = {"function": {"name": "read_file", "arguments": {"path": "a.txt"}}}
    provider.script(ollama_reply(thinking="Look.", tool_calls=[read, read]), ollama_reply("It says ", "A."))
    events = await user.run(workspace, model="box/qwen:8b")
    assert (events.results, events.answer) == (["ok", "ok"], "It says A.")
    assistant, *results = provider.requests[1]["messages"][2:]
    assert (assistant["thinking"], assistant["tool_calls"][0]["function"]) == ("Look.", read["function"])
    assert [(result["tool_name"], result["content"]) for result in results] == [("read_file", "A")] * 2


async def test_a_call_printed_as_text_is_reported_and_not_run(user, provider, workspace):
    provider.script(PRINTED)
    events = await user.run(workspace, model="lab/coder", mode="accept-all")
    assert (events.of("tool_called"), events.answer) == ([], PRINTED)
    assert "printed a tool call as text, so it was not run" in notices(events)
    assert "text_calls = true" in (await listed(user, "lab/coder"))["warning"]


async def test_a_printed_call_runs_with_approval_where_the_settings_say_so(user, provider, workspace):
    provider.script(PRINTED, "Done.")
    events = await user.run(workspace, model="lab/printer", approve=True)
    assert (len(events.of("approval_requested")), events.of("message")[0]["text"]) == (1, "Looking.")
    assert (workspace / "a.txt").read_text() == "A"


@pytest.mark.parametrize("model", ["lab/plain", "box/tiny"])
async def test_a_model_without_native_calls_searches_edits_and_runs(user, provider, workspace, model):
    (workspace / "greet.sh").write_text("echo helo\n")
    replies = [
        {"grep": {"pattern": "helo"}},
        {"read_file": {"path": "greet.sh"}},
        {"edit_file": {"path": "greet.sh", "old": "helo", "new": "hello"}},
        {"shell": {"command": "sh greet.sh"}},
        {"reply": {"message": 'It now says "hello".'}},
    ]
    ollama = model == "box/tiny"
    provider.script(
        *(ollama_reply(*json.dumps(reply)) if ollama else Reply(list(json.dumps(reply))) for reply in replies)
    )

    events = await user.run(workspace, model=model, approve=True)

    assert (events.results, events.answer) == (["ok"] * 4, 'It now says "hello".')
    assert ("is a toy" in notices(events)) == ollama
    last = provider.requests[-1]
    assert "tools" not in last
    assert "anyOf" in (last["format"] if ollama else last["response_format"]["json_schema"]["schema"])
    assert json.loads(last["messages"][-2]["content"]) == replies[3]
    assert "hello" in last["messages"][-1]["content"]
