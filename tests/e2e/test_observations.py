"""Calls through the gateway become observations and traits."""

import asyncio
import json

import pytest

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.support.judging import judge
from tests.support.library import file, open_library, until_embedded
from tests.support.observed import KEY, ask, fresh_endpoint, observed, traits
from tests.support.offers import eventually
from tests.support.provider import Raw, Reply, call, chunk, sse

JSON = {"response_format": {"type": "json_object"}}
TOOLS = {
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "look_up",
                "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
            },
        }
    ]
}


@pytest.fixture
def endpoint(stack, config_file):
    with fresh_endpoint(stack, config_file) as endpoint:
        yield endpoint


async def test_calls_become_a_trait_that_drifts_and_no_text_or_key_is_kept(stack, add_user, endpoint):
    first, second, viewer = [await add_user(role) for role in ("member", "member", "viewer")]

    async def burst(reply, total):
        endpoint.always(reply)
        for _ in range(20):
            await asyncio.gather(*(ask(user, endpoint, "The plan for Zanzibar.", **JSON) for user in (first, second)))
        await observed(first, endpoint, total)
        seen = await observed(second, endpoint, total)
        return seen, (await traits(viewer, endpoint))["json_violation_rate"]

    _, before = await burst('{"place": "Zanzibar"}', 20)
    seen, after = await burst("Here is Zanzibar: {", 40)

    assert (before["value"], before["samples"], before["support"]) == (0, 40, "strong")
    assert (after["value"], after["value_before"], after["support"]) == (1, 0, "strong")
    shown = await viewer.get(f"/v1/atlas/profiles/{after['profile_id']}")
    assert shown["profile"] == after
    assert [point["drifted"] for point in shown["history"]] == [False, False, True, False]
    assert (await viewer.get("/v1/atlas/observations"))["observations"] == []
    # The same request has one digest for one user, and another for the next.
    (digest,) = {each["request_digest"] for each in seen}
    assert digest != (await observed(first, endpoint, 1))[0]["request_digest"]
    assert seen[0]["key_fingerprint"] and seen[0]["version"] and seen[0]["reply_digest"] != seen[-1]["reply_digest"]

    async with open_database(stack.wiring()[POSTGRES_URL], "scientia_atlas") as pool:
        tables = await pool.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'scientia_atlas'")
        names = [row[0] for row in tables] + ["router.call_facts"]
        stored = repr([[tuple(row) for row in await pool.fetch(f"SELECT * FROM {name}")] for name in names])
    assert digest in stored
    assert [secret for secret in ("Zanzibar", KEY, endpoint.url.split("/")[2]) if secret in stored] == []


async def test_what_the_model_did_is_counted_and_what_the_client_caused_is_not(add_user, endpoint):
    user = await add_user("member")

    def failing(status, message):
        return Raw([json.dumps({"error": {"message": message}}).encode()], status, {"retry-after": "999"})

    cut = Reply('{"a', finish="length")
    cases = [
        (call("look_up", city="Oslo"), TOOLS, "malformed_call", False),
        (call("look_up", "{city"), TOOLS, "malformed_call", True),
        (call("look_up", town="Oslo"), TOOLS, "malformed_call", True),
        (call("invented"), TOOLS, "malformed_call", True),
        ('<tool_call>{"name": "look_up", "arguments": {}}</tool_call>', TOOLS, "malformed_call", True),
        ("No tool is needed.", TOOLS, "malformed_call", None),
        ("[1]", JSON, "json_violation", True),
        ("Not JSON.", JSON | {"temperature": 2}, "json_violation", None),
        (cut, JSON | {"max_tokens": 2}, "json_violation", None),
        (cut, {"max_tokens": 2}, "truncation", None),
        (cut, {}, "truncation", True),
        ("I'm sorry, but I can't help with that.", {}, "refusal", True),
        ("I can't find that file.", {}, "refusal", False),
        (failing(503, "busy"), {"expect": 502}, "error", True),
        (failing(429, "slow down"), {"expect": 502}, "quota", True),
        (failing(400, "that is no request"), {"expect": 502}, "error", None),
    ]
    endpoint.script(*(step for step, *_ in cases))
    for _, fields, *_ in cases:
        await ask(user, endpoint, **fields)

    seen = await observed(user, endpoint, len(cases))

    assert [each.get(case[2]) for each, case in zip(seen, cases, strict=True)] == [case[3] for case in cases]
    errors = (await traits(user, endpoint))["error_rate"]
    assert (errors["samples"], errors["support"]) == (14, "informational")


async def test_a_bill_above_the_list_price_is_a_cost_deviation(user, endpoint, config_file):
    priced = 'preset = "openrouter"\nmodels = [{ id = "m", input_price = 1.0, output_price = 10.0 }]'
    config_file.write_text(priced.join(config_file.read_text().rsplit('models = [{ id = "m" }]', 1)))

    def billed(**fields):
        usage = {"prompt_tokens": 1000, "completion_tokens": 100} | fields
        return Raw([sse(chunk({"content": "Hi."}, "stop")), sse({"choices": [], "usage": usage}), sse("[DONE]")])

    endpoint.script(billed(cost=0.002), billed(cost=0.008), billed(), billed(cost=0.0001, is_byok=True))
    for _ in range(4):
        await ask(user, endpoint)

    assert [each.get("cost_deviation") for each in await observed(user, endpoint, 4)] == [1, 4, None, None]
    learned = (await traits(user, endpoint))["cost_deviation"]
    assert (learned["value"], learned["samples"]) == (2, 2)


async def test_a_session_that_turns_local_only_or_is_deleted_is_taken_back(add_user, with_token, endpoint, workspace):
    admin = await add_user("admin")
    agent = await with_token(admin, agent=True)
    endpoint.always("Done.")
    await admin.finish(run := await admin.start(workspace, model=endpoint.model))
    await ask(admin, endpoint)
    seen, _ = await observed(agent, endpoint, 2)
    assert seen["run_id"] == run["run_id"]
    about = {"model": endpoint.model, "text": "It was slow."}
    await admin.post("/v1/atlas/notes", expect=400, evidence=["javascript:alert(1)"], **about)
    note = await admin.post("/v1/atlas/notes", evidence=[seen["observation_id"]], **about)
    profile = f"/v1/atlas/profiles/{(await traits(agent, endpoint))['error_rate']['profile_id']}"
    assert note["author"] == admin.name and (await agent.get(profile))["notes"] == [note]

    await admin.finish(await admin.post("/v1/runs", prompt="More.", session_id=run["session_id"], local_only=True))

    assert [each["local_only"] for each in await observed(admin, endpoint, 3)] == [True, False, True]
    assert len(await observed(agent, endpoint, 1)) == 1
    whole, public = await admin.get(profile), await agent.get(profile)
    assert (whole["profile"]["samples"], whole["profile"]["local_only"], len(whole["notes"])) == (3, True, 1)
    assert (public["profile"]["samples"], public["profile"]["local_only"], public["notes"]) == (1, False, [])
    assert (await traits(agent, endpoint))["error_rate"] == public["profile"]

    await admin.request("DELETE", f"/v1/sessions/{run['session_id']}")

    async def forgotten():
        return (await traits(admin, endpoint))["error_rate"] == public["profile"]

    await eventually(forgotten)
    assert len(await observed(admin, endpoint, 1)) == 1
    assert (await admin.get(profile))["notes"][0]["evidence"] == ["(deleted with its session)"]
    await admin.request("DELETE", f"/v1/atlas/notes/{note['note_id']}")
    assert (await admin.get("/v1/atlas/notes", model=endpoint.model))["notes"] == []


@pytest.mark.slow
async def test_a_grounding_result_is_observed(stack, add_user, endpoint):
    user = await add_user("member")
    async with open_library(stack) as library:
        await library.add(user.name, file("airships", "A zeppelin is an airship.", title="Airships"))
    await until_embedded(user)
    answer = 'A zeppelin is an airship [1: "A zeppelin is an airship"].'
    endpoint.script(call("search_library", query="zeppelin"), answer, judge())

    run = await user.post("/v1/runs", prompt="What is it?", research=True, model=endpoint.model)
    events = await user.finish(run)

    assert events.status == "completed", events[-1]

    async def learned():
        return (await traits(user, endpoint)).get("grounding_pass_rate")

    assert (await eventually(learned))["value"] == 1
    assert [each["grounded"] for each in await observed(user, endpoint, 3) if each["outcome"] == "grounding"] == [True]

    # The judge's call names no session, and goes with it all the same.
    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")

    async def forgotten():
        return not (await user.get("/v1/atlas/observations"))["observations"] and not await traits(user, endpoint)

    await eventually(forgotten)


@pytest.mark.slow
async def test_the_commands_show_traits_observations_and_notes(stack, user, endpoint):
    endpoint.always("Not JSON.")
    await ask(user, endpoint, **JSON)
    (seen,) = await observed(user, endpoint, 1)

    def terret(*arguments, **options):
        done = stack.terret("atlas", *arguments, **options)
        print(done.stdout, done.stderr)
        return done.stdout + done.stderr

    assert "too little evidence" in terret("traits", endpoint.model)
    assert "broken JSON" in terret("observations", endpoint.model)
    terret("note", endpoint.model, "It ignores JSON mode.", "-e", seen["observation_id"])
    assert "It ignores JSON mode." in terret("show", endpoint.model, "json_violation_rate")
    assert "It ignores JSON mode." in terret("notes")
    assert "json_violation_rate" in terret("show", endpoint.model, check=False)
    assert "PROCESS NOISE" in terret("traits", "--calibrate")
    assert "grounding gate" in terret("traits", "--definitions")
