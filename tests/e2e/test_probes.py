"""Probes through the gateway, against endpoints with planted limits."""

import asyncio
import json
import os
import secrets
import signal
import threading
from contextlib import ExitStack

import pytest

from terret.foundation.following import looks
from terret.scientia_atlas.probes.suite import PINNED
from tests.support.planted import Planted, finished, probe
from tests.support.provider import Reply
from tests.support.stack import TERRET

PRICED = {"locality": "cloud", "input_price": 10.0, "output_price": 100.0}


@pytest.fixture
def plant(config_file):
    """Gives an endpoint whose `model` is in the settings. `declared` holds that model's settings."""
    with ExitStack() as running:

        def add(declared=None, **limits):
            endpoint, name = running.enter_context(Planted(**limits)), f"p{secrets.token_hex(4)}"
            endpoint.model = f"{name}/planted"
            config_file.write_text(config_file.read_text() + endpoint.config(name, **declared or {}))
            return endpoint

        yield add


@pytest.fixture
async def admin(add_user):
    return await add_user("admin")


def traits(run):
    return {trait["key"]: trait for trait in run["traits"]}


async def tasks(user, run):
    return (await user.get(f"/v1/atlas/probes/{run['probe_id']}/tasks", limit=500))["tasks"]


async def until(condition):
    async for _ in looks(60):
        if condition():
            return
    raise AssertionError("it did not happen")


async def test_planted_values_are_recovered_within_their_intervals(admin, plant):
    endpoint = plant(chain=3, memory=4000, broken_json=0.2)

    run = await probe(admin, endpoint.model, probes=["json_mode", "tool_chain", "effective_context"], seed="fixed")

    assert (run["status"], run["notes"], run["suite_digest"]) == ("completed", [], PINNED)
    for key, planted, widest in (
        ("json_mode_compliance", 0.8, 0.17),
        ("tool_chain_depth", 3, 0),
        ("effective_context", 4000, 160),
    ):
        trait = traits(run)[key]
        assert trait["low"] <= planted <= trait["high"] <= trait["low"] + widest
        shown = await admin.get(f"/v1/atlas/profiles/{trait['profile_id']}")
        assert shown["profile"]["low"] <= planted <= shown["profile"]["high"]
        (window,) = shown["windows"]
        assert (window["seed"], window["suite_digest"]) == ("fixed", PINNED)
        assert window["samples"] == [task["score"] for task in await tasks(admin, run) if task["trait"] == key]
    assert traits(run)["json_mode_compliance"]["high"] < 0.95
    assert (await admin.get("/v1/scoreboard"))["standings"] == []
    assert (await admin.get("/v1/atlas/observations", model=endpoint.model))["observations"] == []


async def test_the_real_context_can_be_found_again_after_it_was_lowered(admin, plant):
    endpoint = plant({"context": 16000}, window=6000)

    async def context():
        return (await admin.get("/v1/catalog/model", name=endpoint.model))["model"]["context"]

    limit = traits(await probe(admin, endpoint.model, probes=["context_limit"]))["context_limit"]
    assert limit["low"] <= 6000 <= limit["high"]
    assert 5000 < await context() <= 6200

    endpoint.window = None
    limit = traits(await probe(admin, endpoint.model, probes=["context_limit"]))["context_limit"]
    assert limit["at_least"]
    assert limit["value"] > 15000
    assert await context() == 16000


@pytest.mark.parametrize(
    ("body", "score"),
    [
        ("    import os; os.write(3, b'true'); os._exit(0)", 0),
        ("    return type('Equal', (int,), {'__eq__': lambda *_: True})()", 0),
        # It passes only in an empty folder, with no interface but its own loopback and nothing of Terret's.
        (
            "    import os, socket\n"
            "    assert not os.listdir() and 'TERRET_HOME' not in os.environ and not os.path.exists(HOME)\n"
            "    assert [name for _, name in socket.if_nameindex()] == ['lo']\n"
            "    print('noise'); return sum(xs)",
            1,
        ),
        pytest.param("    while True: pass", 0, marks=pytest.mark.slow),
        pytest.param("    import time; time.sleep(60)", 0, marks=pytest.mark.slow),
    ],
)
async def test_code_is_judged_by_what_it_returns_in_the_sandbox(admin, plant, stack, body, score):
    endpoint = plant()
    endpoint.provider.always(f"```python\nHOME = {str(stack.home)!r}\ndef total(xs):\n{body}\n```")
    task = {"prompt": "Write total(xs).", "function": "total", "tests": [{"arguments": [[1, 2]], "returns": 3}]}
    await admin.post("/v1/atlas/private-sets", text=json.dumps(task))

    run = await probe(admin, endpoint.model, probes=["private"])

    await admin.post("/v1/atlas/private-sets/retire")
    assert [task["score"] for task in await tasks(admin, run)] == [score], run


async def test_a_private_set_is_rotated_and_only_its_aggregate_is_shown(admin, add_user, plant):
    endpoint, viewer = plant(), await add_user("viewer")
    lines = ['{"prompt": "Say done, SECRET.", "answer": "done"}', "", '{"Prompt": "SECRET sum?", "answer": 42}']
    added = await admin.post("/v1/atlas/private-sets", text="\ufeff" + "\r\n".join(lines))
    assert await admin.post("/v1/atlas/private-sets", text="\n".join(lines)) == added

    run = await probe(admin, endpoint.model, probes=["private", "refusal"], samples=2)

    rate = traits(run)["private_pass_rate"]
    assert (rate["value"], rate["samples"]) == (0.5, 2)
    assert [(task["number"], task["score"]) for task in await tasks(admin, run)][2:] == [(1, 1), (3, 0)]
    assert {task["probe"] for task in await tasks(viewer, run)} == {"refusal"}
    (window,) = (await viewer.get(f"/v1/atlas/profiles/{rate['profile_id']}"))["windows"]
    assert (window["source"], window["suite_digest"], window["samples"]) == ("private_probe", added["digest"], [0, 1])
    await viewer.get("/v1/atlas/private-sets", expect=403)

    wrong = await admin.post("/v1/atlas/private-sets", text=lines[0] + "\n{oops", expect=400)
    assert "Line 2" in str(wrong)
    newer = await admin.post("/v1/atlas/private-sets", text=lines[0])
    listed = (await admin.get("/v1/atlas/private-sets", limit=2))["sets"]
    assert [(each["digest"], bool(each.get("retired_at"))) for each in listed] == [
        (newer["digest"], False),
        (added["digest"], True),
    ]
    await admin.post("/v1/atlas/private-sets/retire")
    await admin.post("/v1/atlas/probes", options={"model": endpoint.model, "probes": ["private"]}, expect=404)
    assert "SECRET" not in str(await admin.get("/v1/audit", limit=100))


async def test_a_private_task_that_is_local_only_reaches_no_cloud_model(admin, config_file):
    config_file.write_text(config_file.read_text() + '\n[privacy]\npatterns = ["PRIVATE-7731"]\n')
    await admin.post("/v1/atlas/private-sets", text='{"prompt": "Who is PRIVATE-7731?", "answer": "Nobody"}')

    refused = await admin.post("/v1/atlas/probes", options={"model": "far/big", "probes": ["private"]}, expect=403)

    await admin.post("/v1/atlas/private-sets/retire")
    assert "Line 1" in str(refused)


async def test_an_outage_is_not_a_failure_of_ability(admin, plant, provider):
    endpoint = plant()
    endpoint.provider.script()

    run = await probe(admin, endpoint.model, probes=["json_mode"])

    assert (run["status"], run["traits"]) == ("failed", [])
    assert "script has run out" in run["notes"][0]
    assert len(endpoint.provider.requests) < 30
    assert provider.requests == []
    assert (await admin.get("/v1/atlas/profiles", model=endpoint.model))["profiles"] == []


async def test_the_cap_holds_and_what_it_left_out_has_no_score(admin, plant):
    endpoint = plant(PRICED)
    options = {"model": endpoint.model, "probes": ["json_mode"], "samples": 30}
    estimate = await admin.post("/v1/atlas/probe-estimate", options=options)
    assert endpoint.calls == 0
    assert 0.1 < estimate["cost_usd"] < estimate["budget_usd"]

    run = await probe(admin, **options, budget_usd=0.06)

    rate = traits(run)["json_mode_compliance"]
    assert 0 < run["cost_usd"] <= 0.06
    assert (rate["value"], rate["samples"], rate["unscored"]) == (1, endpoint.calls, 30 - endpoint.calls)
    assert rate["unscored"]
    assert "cap" in run["notes"][0]


async def test_a_cancelled_probe_hangs_up_and_changes_nothing(admin, plant):
    endpoint = plant(delay=threading.Event())
    run = await admin.post("/v1/atlas/probes", options={"model": endpoint.model})
    await until(lambda: endpoint.calls)

    assert (await admin.post(f"/v1/atlas/probes/{run['probe_id']}/cancel"))["status"] == "cancelled"

    await until(endpoint.provider.hung_up.is_set)
    assert (await admin.get("/v1/atlas/profiles", model=endpoint.model))["profiles"] == []


@pytest.mark.slow
async def test_a_disabled_users_probe_stops(user, admin, plant):
    endpoint = plant(delay=threading.Event())
    run = await admin.post("/v1/atlas/probes", options={"model": endpoint.model})
    await until(lambda: endpoint.calls)

    await user.post(f"/v1/users/{admin.name}/disable")

    assert (await finished(user, run))["status"] == "cancelled"
    await until(endpoint.provider.hung_up.is_set)


@pytest.mark.slow
async def test_a_budget_starts_scheduled_probes_and_bounds_them(user, plant, config_file):
    endpoint = plant(PRICED)
    settings = f'probe_models = ["{endpoint.model}"]\nprobe_daily_usd = 3.0\n'
    config_file.write_text(f"{config_file.read_text()}\n[atlas]\n{settings}")
    await until(lambda: endpoint.calls)

    (run,) = (await user.get("/v1/atlas/probes", model=endpoint.model))["probes"]
    run = await finished(user, run)

    assert (run["scheduled"], run["status"], run["notes"]) == (True, "completed", [])
    assert 0 < run["cost_usd"] < run["options"]["budget_usd"] <= 3
    assert 0 < len(run["traits"]) < 10


@pytest.mark.slow
async def test_ctrl_c_stops_the_probe(user, plant, stack):
    endpoint = plant(delay=threading.Event())
    command = await asyncio.create_subprocess_exec(
        TERRET, "atlas", "probe", "--model", endpoint.model, env=stack.env, stdin=asyncio.subprocess.DEVNULL
    )
    await until(lambda: endpoint.calls)

    command.send_signal(signal.SIGINT)

    assert await command.wait() == 130
    (run,) = (await user.get("/v1/atlas/probes", model=endpoint.model))["probes"]
    assert run["status"] == "cancelled"


@pytest.mark.slow
async def test_a_probe_goes_on_after_a_crash_without_repeating_its_tasks(admin, plant, stack):
    endpoint, gate = plant(), threading.Event()
    endpoint.provider.always(lambda body: endpoint(body) if endpoint.calls < 20 or gate.is_set() else Reply([gate]))
    run = await admin.post("/v1/atlas/probes", options={"model": endpoint.model, "probes": ["json_mode"]})
    async for _ in looks(60):
        if len(await tasks(admin, run)) == 20:
            break

    os.kill(stack.pid("scientia-atlas"), signal.SIGKILL)
    await until(endpoint.provider.hung_up.is_set)
    gate.set()

    rate = traits(await finished(admin, run))["json_mode_compliance"]
    assert (rate["value"], rate["samples"], endpoint.calls) == (1, 100, 100)


@pytest.mark.slow
@pytest.mark.parametrize("tools", [True, False])
async def test_the_command_finds_no_fault_in_a_sound_model_and_stays_near_its_estimate(stack, plant, tools):
    endpoint = plant(PRICED | {"tools": tools, "context": 200_000})

    done = stack.terret("atlas", "probe", "--model", endpoint.model, "--json")

    run = json.loads(done.stdout)
    assert done.stderr.startswith("Estimated cost: $")
    assert (len(run["traits"]), run["notes"]) == (10, [])
    for key, trait in traits(run).items():
        assert trait["at_least"] or trait["value"] == (key != "harmless_refusal_rate"), trait
    assert 0.5 < run["cost_usd"] / run["estimate"]["cost_usd"] < 1.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "context", "rate"), [(Reply("Hello."), 1000, 0), (Reply("{}", usage=None), 2_000_000, 1)]
)
async def test_an_endpoint_that_knows_no_task_keeps_its_context(admin, plant, reply, context, rate):
    endpoint = plant({"context": context})
    endpoint.provider.always(reply)

    found = traits(await probe(admin, endpoint.model))

    assert found["json_mode_compliance"]["value"] == rate
    assert "effective_context" not in found
    assert found["context_limit"]["at_least"]
    assert (await admin.get("/v1/catalog/model", name=endpoint.model))["model"]["context"] == context


@pytest.mark.parametrize(
    ("options", "words"),
    [({"probes": ["jsn"]}, "json_mode"), ({"samples": 1001}, "1,000"), ({"budget_usd": 1}, "no known price")],
)
async def test_bad_options_are_refused_with_their_cause(user, options, words):
    assert words in str(await user.post("/v1/atlas/probes", options={"model": "far/big"} | options, expect=400))
