"""Traits that scientia-atlas learns change what the router does."""

import itertools
import json
import os
import secrets
import signal

import pytest

from terret.foundation.following import looks
from tests.support.planted import Planted, probe
from tests.support.provider import Reply, call
from tests.support.stack import Stack, frozen
from tests.support.user import User

JSON = {"response_format": {"type": "json_object"}}
TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}
PROMPT = "Summarise this order as JSON"
_numbers = itertools.count()


@pytest.fixture
def plant(config_file):
    """Adds a model under a new name, and gives that name."""

    def plant(endpoint, **model):
        name = f"p{secrets.token_hex(4)}"
        config_file.write_text(config_file.read_text() + endpoint.config(name, **model))
        return f"{name}/planted"

    return plant


@pytest.fixture
async def users(add_user):
    """No one user's calls make a trait strong."""
    return [await add_user("member"), await add_user("member")]


async def ask(users, times, model="auto", **fields):
    replies = []
    for user in itertools.islice(itertools.cycle(users), times):
        messages = [{"role": "user", "content": f"{PROMPT}: number {next(_numbers)}"}]
        replies.append(await user.post("/v1/chat/completions", model=model, messages=messages, **fields))
    return replies


async def explain(user):
    return await user.post("/v1/route", prompt=PROMPT, model="auto", wants_json=True)


async def until(look):
    async for _ in looks(30):
        if found := await look():
            return found
    raise AssertionError(f"{look.__name__} never held")


async def acting(user, model):
    shown = (await user.get("/v1/catalog/model", name=model))["model"]
    return {each["action"]: each for each in shown["effects"] if each["acting"] and not each["category"]}


async def test_routing_leaves_a_degraded_endpoint_names_the_evidence_and_comes_back(plant, users, config_file):
    user = users[0]
    with Planted() as usual, Planted() as spare:
        first, second = plant(usual, strength=1.0), plant(spare, strength=0.9)
        plain = config_file.read_text()
        config_file.write_text(f"{plain}\n[atlas]\ntrial_share = 0.0\n")
        assert {reply["model"] for reply in await ask(users, 20, **JSON)} == {first}

        # Every call is still answered, and none is a run, so no circuit opens and no outcome is learned.
        usual.broken_json = 1
        await ask(users, 40, first, **JSON)

        async def moved():
            return (choice := await explain(user))["model"] == second and choice

        choice = await until(moved)
        (effect,) = [each for each in choice["effects"] if each["model"] == first]
        profile = (await user.get(f"/v1/atlas/profiles/{effect['profile_id']}"))["profile"]
        figures = "trait", "value", "low", "high", "samples"
        assert [effect[key] for key in figures] == [profile[key] for key in figures]
        assert effect["trait"] == "json_violation_rate" and effect["low"] > 0.5 and effect["action"] == "rule_out"
        assert f"{first} would have had it. {effect['text']}" in choice["reason"]
        assert effect["profile_id"] in effect["text"] and f"{effect['samples']} samples" in effect["text"]
        assert not (await user.get("/v1/catalog/models", provider=first.partition("/")[0]))["circuits"]
        assert (await user.post("/v1/route", prompt=PROMPT, model="auto"))["model"] == first, "it keeps other work"
        for reply in await ask(users, 2, **JSON):
            assert reply["model"] == second and json.loads(reply["choices"][0]["message"]["content"])

        usual.broken_json = 0
        config_file.write_text(plain)
        # With default settings it takes 40 requests on average, and more than 300 once in a million times.
        winners = []
        while winners[-20:] != [first] * 20:
            assert len(winners) < 320
            winners += [reply["model"] for reply in await ask(users, 2, **JSON)]

        async def back():
            await ask(users, 2, **JSON)
            # This has clean calls taken in without the wait for their batch.
            await user.get("/v1/atlas/observations", limit=1)
            return (await explain(user))["model"] == first

        await until(back)
        report = await user.get("/v1/atlas/overlay")
        rows = {each["course"]: each for each in report["comparisons"] if each["without_traits"] == first}
        assert (rows["moved"]["chosen"], rows["moved"]["success_rate"]) == (second, 1)
        assert rows["trial"]["chosen"] == first and rows["trial"]["success_rate"] == 1
        await user.get("/v1/atlas/overlay", expect=403, everyone="true")


async def test_a_model_with_a_sound_json_mode_loses_only_the_requests_with_a_schema(plant, user):
    with Planted() as usual, Planted() as spare:
        first, second = plant(usual, strength=1.0), plant(spare, strength=0.9)
        usual.provider.always("{}")
        await probe(user, first, probes=["json_mode", "json_schema"], samples=30)
        shaped = {"type": "json_schema", "json_schema": {"name": "order", "schema": {"type": "object"}}}
        replies = await ask([user], 1, **JSON) + await ask([user], 1, response_format=shaped)
        assert [reply["model"] for reply in replies] == [first, second]


async def test_printed_calls_switch_a_session_to_constrained_ones_until_a_probe_passes(plant, users, user, workspace):
    (workspace / "note.txt").write_text("tide at six")
    with Planted() as endpoint:
        model, provider = plant(endpoint), endpoint.provider
        provider.script("Hello.")
        session = {"session_id": (await user.run(workspace, model=model)).one("run_started")["session_id"]}
        assert provider.requests[0]["tools"]

        provider.always('<tool_call>{"name": "look", "arguments": {}}</tool_call>')
        await ask(users, 40, model, tools=[TOOL])

        async def constrained():
            return "constrain_tools" in await acting(user, model)

        await until(constrained)
        provider.script('{"read_file": {"path": "note.txt"}}', '{"reply": {"message": "At six."}}')
        events = await user.run(workspace, "Read the note.", **session)
        assert (events.results, events.answer) == (["ok"], "At six.")
        assert all("tools" not in sent and sent["response_format"] for sent in provider.requests)
        assert "measured trait" in events.one("epoch_started")["reason"]
        assert any("Tool calls are constrained: malformed_call_rate" in each["text"] for each in events.of("notice"))

        provider.script('{"look": {}}', '{"reply": {"message": "Seen."}}')
        (reply,) = await ask(users, 1, model, tools=[TOOL])
        asked = reply["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "A tide table."}
        await users[0].post(
            "/v1/chat/completions",
            model=model,
            tools=[TOOL],
            messages=[*provider.requests[0]["messages"][-1:], asked, result],
        )
        assert [("tools" in sent) for sent in provider.requests] == [False, False]

        native = []
        provider.always(lambda body: native.append("tools" in body) or endpoint(body))
        await probe(user, model, probes=["tool_choice"], samples=10)
        assert native and all(native)
        provider.script(Reply(calls=[call("read_file", path="note.txt")]), "Still six.")
        events = await user.run(workspace, "Read it again.", **session)
        assert events.one("epoch_started")["native_tools"] and all(sent["tools"] for sent in provider.requests)
        assert f"{model} has its native tool calls again." in [each["text"] for each in events.of("notice")]


async def test_a_measured_context_makes_a_session_compact_sooner(plant, user, workspace):
    with Planted(memory=9000) as endpoint:
        model, provider = plant(endpoint, context=64_000), endpoint.provider
        provider.script(Reply("ballast " * 9000, usage=None), Reply("Yes.", usage=None))
        session = {"session_id": (await user.run(workspace, model=model)).one("run_started")["session_id"]}
        assert not (await user.run(workspace, "Go on.", **session)).of("compacted")
        whole = len(json.dumps(provider.requests[-1]))

        provider.always(endpoint)
        await probe(user, model, probes=["effective_context"], samples=5)
        assert (await acting(user, model))["lower_context"]["context"] == pytest.approx(9000, rel=0.2)
        provider.script(*[Reply("In short, ballast.", usage=None)] * 9)
        events = await user.run(workspace, "And now?", **session)
        assert events.status == "completed" and events.of("compacted")
        assert events.one("epoch_started")["lowered_context"] == events.one("route_chosen")["context"] < 25_000
        assert len(json.dumps(provider.requests[-1])) < whole / 3


@pytest.mark.slow
async def test_profiles_hold_in_a_router_that_starts_while_scientia_atlas_is_away(tmp_path):
    with (
        Planted(broken_json=1) as usual,
        Planted() as spare,
        Stack(tmp_path / "home", usual.config("usual", strength=1.0) + spare.config("spare", strength=0.9)) as stack,
    ):
        async with User(stack.url, stack.token) as user:
            await ask([user], 40, "usual/planted", **JSON)

            async def moved():
                return (await explain(user))["model"] == "spare/planted"

            await until(moved)
            with frozen(stack.pid("scientia-atlas")):
                os.kill(stack.pid("router"), signal.SIGKILL)
                assert await moved()
            for command in ["route", "--wants-json", PROMPT], ["models", "list"], ["atlas", "overlay"]:
                done = stack.terret(*command)
                assert "usual/planted: Ruled out for JSON replies: json_violation_rate" in done.stdout + done.stderr
