"""Runs and `terret route`, with a small local model and a strong cloud one to choose from."""

import asyncio
import json

import pytest

from tests.support.containers import servers_config
from tests.support.model_server import ModelServer, refusal
from tests.support.provider import call
from tests.support.stack import Stack
from tests.support.user import User, new_user

HARD = "Design a lock-free queue and prove it correct"
CONFIG = """
[privacy]
patterns = ['PRIVATE-\\d+']

[[providers]]
name = "near"
dialect = "openai-chat"
base_url = "{near}"
locality = "local"
models = [{{ id = "wren-3b", context = 100000 }}]

[[providers]]
name = "far"
dialect = "openai-chat"
base_url = "{far}"
models = [
    {{ id = "heron", context = 100000, input_price = 5.0, output_price = 25.0 }},
    {{ id = "[red]tale-rp", context = 100000, input_price = 1.0, output_price = 1.0 }},
]
"""


@pytest.fixture(scope="module")
def servers():
    with ModelServer() as near, ModelServer() as far:
        yield near, far


@pytest.fixture(scope="module")
def routed(servers, tmp_path_factory):
    with servers_config() as own_servers:
        config = own_servers + CONFIG.format(near=servers[0].url, far=servers[1].url)
        with Stack(tmp_path_factory.mktemp("routed") / "home", config) as stack:
            yield stack


@pytest.fixture
def near(servers):
    servers[0].always("Done.")
    return servers[0]


@pytest.fixture
def far(servers):
    servers[1].always("Done.")
    return servers[1]


@pytest.fixture
async def owner(routed):
    async with User(routed.url, routed.token) as user:
        yield user


@pytest.fixture
async def user(routed):
    """Someone with no history."""
    async with await new_user(routed, "admin") as user:
        yield user


async def converse(user, workspace, *prompts):
    """Each turn's `route_chosen`."""
    session, routes = {}, []
    for prompt in prompts:
        events = await user.run(workspace, prompt, **session)
        assert events.status == "completed"
        routes.append(events.one("route_chosen"))
        session = {"session_id": routes[-1]["session_id"]}
    return routes


async def test_a_run_goes_where_route_says(user, workspace, near, far):
    for prompt, model in ("hi", "near/wren-3b"), (HARD, "far/heron"):
        said = await user.post("/v1/route", prompt=prompt)
        [chosen] = await converse(user, workspace, prompt)
        assert chosen["model"] == said["model"] == model
        assert all(chosen["choice"][key] == said[key] for key in ("candidates", "rejected", "reason"))
    assert said["category"] == "code" and "role-play" in said["rejected"][0]["reason"]
    assert "prompt" in str(await user.post("/v1/route", expect=400, prompt=" "))


async def test_a_short_follow_up_does_not_go_to_a_weak_model(user, workspace, near, far):
    far.script(call("list_files", path="."), "Here it is.", "And more.", "You are welcome.")
    routes = await converse(user, workspace, "hi", HARD, "go on", "thanks")
    assert [route["model"] for route in routes] == ["near/wren-3b", "far/heron", "far/heron", "far/heron"]
    assert len(far.requests) == 4
    assert "cache" in routes[1]["reason"] and "follow-up" in routes[2]["reason"]


async def test_private_text_anywhere_in_a_session_keeps_it_local(user, workspace, near, far):
    said = await user.post("/v1/route", prompt=f"{HARD} for PRIVATE-7731")
    assert said["model"] == "near/wren-3b" and "privacy.patterns" in said["reason"]
    seen = len(far.seen)
    routes = await converse(user, workspace, "My number is PRIVATE-7731", "shorter please", HARD)
    assert {route["model"] for route in routes} == {"near/wren-3b"} and len(far.seen) == seen


async def test_the_route_command(routed):
    printed = routed.terret("route", HARD).stdout.splitlines()
    assert printed[0].startswith("far/heron  code")
    assert [line.split()[0] for line in printed[3:6]] == ["MODEL", "far/heron", "near/wren-3b"]
    assert printed[-1].startswith("far/[red]tale-rp: It is a role-play model")
    cheapest = json.loads(routed.terret("route", "--prefer", "Cheapest", "--json", input=HARD).stdout)
    assert cheapest["model"] == "near/wren-3b"
    assert "local-only" in routed.terret("route", HARD, "--local-only", "--all").stdout


async def test_the_scoreboard_counts_outcomes_for_each_owner(routed, owner, user, workspace, near, far):
    runs = [(await converse(owner, workspace, HARD))[0] for _ in range(3)]
    await owner.post(f"/v1/runs/{runs[0]['run_id']}/rating", rating="bad")
    # The local model refuses, and the cloud one takes over.
    near.always(refusal(404, "no such model"))
    assert (await owner.run(workspace, "hi")).status == "completed"

    wanted = {("far/heron", "code"): (3, 2), ("far/heron", "chat"): (1, 1), ("near/wren-3b", "chat"): (1, 0)}
    for _ in range(100):
        board = {(each["model"], each["category"]): each for each in (await owner.get("/v1/scoreboard"))["standings"]}
        if (counts := {key: (each["tasks"], each["successes"]) for key, each in board.items()}) == wanted:
            break
        await asyncio.sleep(0.1)
    assert counts == wanted
    code = board["far/heron", "code"]
    assert code["cost_per_success_usd"] == pytest.approx(3 * (100 * 5 + 10 * 25) / 1e6 / 2)
    assert 0 <= code["p50_ms"] <= code["p99_ms"]
    assert "67% of 3" in routed.terret("models", "scoreboard").stdout

    assert (await user.get("/v1/scoreboard"))["standings"] == []
    await user.get("/v1/scoreboard", expect=400, days=-1)
