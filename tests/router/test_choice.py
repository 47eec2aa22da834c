"""The choice of a model, in a router of the test's own."""

import json
import random
import re
from pathlib import Path

import pytest

from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.v1.choice_pb2 import PREFERENCE_BEST, PREFERENCE_CHEAPEST, Choice, Rejection
from terret.v1.models_pb2 import ChooseModelRequest
from terret.v1.routing_pb2 import ExplainRouteRequest
from tests.support.model_server import refusal, shown, unserved_socket

LISTING = Path(__file__).parents[3] / "shared/data/routing/catalog/openrouter_models.json"
HARD = "Design a lock-free queue and prove it correct"
WORK = "fix the failing test"


def model(name, price=None, **fields):
    prices = {} if price is None else {"input_price": price, "output_price": price * 4}
    return {"id": name, "context": 100_000} | prices | fields


@pytest.fixture
def near(lab):
    return lambda *models, **changes: lab(name="near", locality="local", models=list(models), **changes)


@pytest.fixture
def far(lab, other):
    return lambda *models, **changes: lab(**{"name": "far", "base_url": other.url, "models": list(models)} | changes)


async def chosen(rig, prompt, **fields):
    return (await rig.choose(prompt=prompt, needs_tools=True, **fields)).model.name


async def failure(work):
    with pytest.raises(TerretError) as raised:
        await work
    return raised.value


def reasons(choice):
    return {each.model: each.reason for each in choice.rejected}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    "small, strong",
    [
        (model("wren", 0.1), model("heron", 5)),
        (model("wren", 0.5), model("heron", 2)),
        (model("wren", 0.002), model("heron", 0.1)),
        (model("wren", 10), model("heron", 100)),
        (model("wren-3b"), model("wren-70b")),
        (model("wren-3b", 1), model("wren-70b", 1)),
        (model("wren-3b", locality="local"), model("wren-70b", locality="local")),
        (model("wren", locality="local"), model("heron")),
        (model("wren", locality="local"), model("heron", 3)),
        (model("wren-mini"), model("wren-large")),
        (model("wren-70b", 1, strength=0.2), model("wren-3b", 2, strength=0.9)),
    ],
)
async def test_hi_goes_to_the_small_model_and_a_hard_design_to_the_strong_one(start, lab, small, strong, backwards):
    providers = [
        lab(name=name, locality=fields.pop("locality", "cloud"), models=[fields])
        for name, fields in (("small", dict(small)), ("strong", dict(strong)))
    ]
    rig = await start(*providers[:: -1 if backwards else 1])
    assert (await chosen(rig, "hi")).startswith("small/")
    assert (await chosen(rig, HARD)).startswith("strong/")


async def test_the_recorded_catalog_on_a_new_install(start, lab, server):
    if not LISTING.exists():
        pytest.skip("the recorded catalog is absent")
    server.listed = json.loads(LISTING.read_text())["data"]
    rig = await start(lab(models=[], preset="openrouter", api_key_env="PATH"))
    assert 0 < (await rig.choose(prompt="hi", needs_tools=True)).model.output_price < 0.5
    route = await rig.choose(prompt=HARD, needs_tools=True)
    assert route.model.output_price >= 5

    code = await rig.send(ExplainRouteRequest(prompt="Write a Python function that merges two sorted lists"))
    candidates = {each.model.removeprefix("lab/") for each in code.candidates}
    unfit = {
        item["id"]
        for item in server.listed
        if re.search(r"role.?play", item["description"], re.I) or re.search("guard|:free|:batch", item["id"])
    }
    assert len(unfit) > 50 and len(candidates) > 200 and not unfit & candidates
    assert "role-play" in reasons(code)["lab/sao10k/l3.3-euryale-70b"]

    stored = route.choice
    assert (len(stored.candidates), len(stored.rejected)) == (5, 5)
    assert 10 + stored.more_candidates + stored.more_rejected == len(code.candidates) + len(code.rejected)


async def test_equal_models_go_in_the_order_of_the_settings(start, far):
    for names in ["b", "a", "c"], ["model-1", "model-2"]:
        rig = await start(far(*(model(name, 1) for name in names)))
        for prompt in "hi", WORK, HARD:
            assert await chosen(rig, prompt) == f"far/{names[0]}"


async def test_preferences(start, near, far):
    cloud = far(model("wren", 0.05), model("lark", 1), model("heron", 1.6), model("eagle", 400, strength=0.75))
    rig = await start(cloud)
    assert await chosen(rig, WORK, preference=PREFERENCE_CHEAPEST) == "far/wren"
    assert await chosen(rig, WORK) == "far/heron"
    assert await chosen(rig, WORK, preference=PREFERENCE_BEST) == "far/eagle"

    both = near(model("own-4b")), far(model("heron", 3))
    assert await chosen(await start(*both), WORK) == "far/heron"
    rig = await start(*both, routing={"prefer_local": True})
    assert (await chosen(rig, WORK), await chosen(rig, HARD)) == ("near/own-4b", "far/heron")


async def test_a_toy_wins_only_small_talk(start, server, ollama, far):
    server.pulled = {"pocket:latest": shown(parameters=135_000_000)}
    rig = await start(ollama(), far(model("heron", 30)), routing={"preference": "cheapest", "prefer_local": True})
    assert await chosen(rig, "Hello!") == "lab/pocket:latest"
    for prompt in WORK, "Do the task.", "tidy up":
        assert await chosen(rig, prompt) == "far/heron"
    assert await chosen(rig, WORK, local_only=True) == "lab/pocket:latest"


async def test_each_rejection_has_its_reason(start, near, far):
    rig = await start(
        far(
            model("good", 1, images=True),
            model("narrow", 1, context=1000),
            model("blind", 1, images=False),
            model("loose", 1, schemas=False),
            model("gratis", 0),
            model("llama-guard", 1),
            model("tale-rp", 1),
            model("broken", 1),
        ),
        far(model("m", 1), name="locked", api_key_env="A_KEY_THAT_IS_NOT_SET"),
    )
    failed = [Rejection(model="far/broken", reason="It fell over.")]
    request = {"prompt": WORK, "input_tokens": 2000, "needs_images": True, "needs_schema": True, "failed": failed}
    kept = (await rig.choose(**request)).choice
    assert (kept.model, kept.has_fallback, kept.more_rejected) == ("far/good", False, 3)
    assert kept.rejected[0].model == "far/broken"

    route = await rig.router.chooser.choose(ChooseModelRequest(**request), rig.caller, everything=True)
    words = {
        "far/narrow": "1,000 tokens",
        "far/blind": "images",
        "far/loose": "Schema",
        "far/gratis": "routing.free_cloud_models",
        "far/llama-guard": "narrow job",
        "far/tale-rp": "role-play",
        "far/broken": "It fell over.",
        "locked/m": "A_KEY_THAT_IS_NOT_SET",
    }
    assert reasons(route.choice).keys() == words.keys()
    for name, word in words.items():
        assert word in reasons(route.choice)[name]


async def test_capabilities_that_only_count_against_a_model(start, far):
    rig = await start(far(model("plain", 1, tools=False), model("native", 1), model("sighted", 1, images=True)))
    assert (await rig.choose(prompt=WORK)).model.name == "far/plain"
    assert await chosen(rig, WORK) == "far/native"
    assert await chosen(rig, WORK, needs_images=True) == "far/sighted"

    rig = await start(far(model("short", 1, context=8000), model("long", 1)))
    assert await chosen(rig, WORK, input_tokens=50_000, least_tokens=3000) == "far/long"
    assert await chosen(rig, WORK, input_tokens=500_000, least_tokens=3000) == "far/short"
    assert (await failure(rig.choose(prompt=WORK, input_tokens=500_000))).kind is Kind.CONTEXT_FULL


async def test_free_cloud_models_are_a_last_resort_that_must_be_turned_on(start, far, other):
    cloud = far(model("gratis-405b", 0), model("wren-8b", 1))
    failed = [Rejection(model="far/wren-8b", reason="It fell over.")]
    error = await failure((await start(cloud)).choose(prompt=WORK, failed=failed))
    assert error.kind is Kind.PROVIDER and "It fell over." in error.message and "free_cloud_models" in error.message

    rig = await start(cloud, routing={"free_cloud_models": True, "preference": "cheapest"})
    assert await chosen(rig, WORK) == "far/wren-8b"
    route = await rig.choose(prompt=WORK, failed=failed)
    assert route.model.name == "far/gratis-405b" and "free cloud model" in route.warning
    assert "after far/wren-8b failed" in route.choice.reason

    assert await chosen(await start(far(model("gratis", 0))), WORK) == "far/gratis"
    other.listed = [{"id": "gratis", "pricing": {"prompt": "0", "completion": "0"}}]
    assert "free_cloud_models" in (await failure((await start(far())).choose(prompt=WORK))).message


async def test_an_unhealthy_model_is_avoided_unless_there_is_no_other(start, near, far, server):
    rig = await start(near(model("own-70b")), far(model("wren", 1)))
    assert await chosen(rig, "hi") == "near/own-70b"
    server.always(refusal(503, "overloaded"))
    for _ in range(3):
        await rig.generate("near/own-70b")
    choice = (await rig.choose(prompt="hi")).choice
    assert choice.model == "far/wren" and "unhealthy" in reasons(choice)["near/own-70b"]
    assert "tried anyway" in (await rig.choose(prompt="hi", local_only=True)).choice.reason


async def test_local_only_never_reaches_for_the_cloud(start, near, far, other):
    rig = await start(near(model("own")), far(), privacy={"local_only": True})
    assert await chosen(rig, HARD) == "near/own"
    error = await failure(rig.choose(prompt=HARD, failed=[Rejection(model="near/own", reason="It fell over.")]))
    assert error.kind is Kind.PROVIDER and "no local model can serve" in error.message and "fell over" in error.message

    error = await failure((await start(far())).choose(prompt="hi", local_only=True))
    assert error.kind is Kind.FORBIDDEN and "terret models pull" in error.message
    assert not other.seen


async def test_a_provider_that_cannot_be_asked_is_named(start, far):
    with unserved_socket() as held:
        down = far(name="down", base_url=f"http://127.0.0.1:{held.getsockname()[1]}/v1")
        assert "down" in (await (await start(down, far(model("wren", 1)))).choose(prompt="hi")).warning
        error = await failure((await start(down)).choose(prompt="hi"))
    assert error.kind is Kind.PROVIDER and "down" in error.message


async def test_named_models(start, near, far):
    models = near(model("own"), model("spare")), far(model("heron", 5))
    rig = await start(*models, routing={"model": "near/spare"})
    named = (await rig.choose("own", prompt=HARD)).choice
    assert (named.model, named.named, named.category, named.has_fallback) == ("near/own", True, "code", False)
    assert not named.candidates
    assert await chosen(rig, HARD, previous=named) == "near/own"
    assert await chosen(rig, HARD) == "near/spare"
    assert await chosen(rig, HARD, model="Auto", previous=named) == "far/heron"
    failed = [Rejection(model="near/own", reason="It fell over.")]
    assert (await failure(rig.choose("own", failed=failed))).kind is Kind.PROVIDER

    for earlier, local_only, why in ("near/gone", False, "no longer offered"), ("far/heron", True, "not local"):
        route = await rig.choose(prompt="hi", previous=Choice(model=earlier, named=True), local_only=local_only)
        assert route.model.name == "near/spare" and earlier in route.warning and why in route.warning

    rig = await start(*models, routing={"model": "far/heron"})
    route = await rig.choose(prompt=HARD, local_only=True)
    assert route.model.local and "routing.model" in route.warning
    rig = await start(*models, routing={"model": "far/herring"})
    assert "routing.model" in (await failure(rig.choose(prompt="hi"))).message


async def test_a_wrong_edit_of_the_settings_is_a_warning(start, far, tmp_path):
    rig = await start(far(model("wren", 1)))
    with (tmp_path / "config.toml").open("a") as settings:
        settings.write('\n[routing]\npreference = "fastest"\n')
    assert "routing.preference" in (await rig.choose(prompt="hi")).warning


async def test_a_conversation_stays_put_until_a_switch_is_worth_it(start, near, far):
    rig = await start(near(model("own-3b")), far(model("heron", 5)))
    choice = (await rig.choose(prompt="hi")).choice
    choice = (await rig.choose(prompt=HARD, previous=choice, cached_tokens=3000)).choice
    assert choice.model == "far/heron" and "lose its cache of 3,000 tokens" in choice.reason
    for prompt in "go on", "shorter please", "thanks", "继续", "":
        choice = (await rig.choose(prompt=prompt, previous=choice, cached_tokens=9000)).choice
        assert (choice.model, choice.category) == ("far/heron", "code")
        assert "follow-up" in choice.reason and "9,000 tokens" in choice.reason
    assert await chosen(rig, "try again", previous=choice, preference=PREFERENCE_CHEAPEST) == "near/own-3b"


async def test_the_cache_decides_a_close_call(start, far):
    rig = await start(far(model("wren", 1, strength=0.7), model("heron", 4, strength=0.7, cached_price=0.4)))
    turn = {"previous": Choice(model="far/heron", category="chat"), "input_tokens": 90_000}
    assert await chosen(rig, WORK, **turn) == "far/wren"
    assert await chosen(rig, WORK, **turn, cached_tokens=89_000) == "far/heron"


async def past_calls(rig, name, count, latency_ms=100, age="2 hours"):
    """Makes one real call, and copies its row into the past."""
    assert (await rig.generate(name)).reply
    await rig.ledger.flush()
    await rig.pool.execute(
        """INSERT INTO calls SELECT (jsonb_populate_record(c, jsonb_build_object(
               'id', c.id || n, 'started_at', now() - $5::text::interval,
               'latency_ms', $4::int, 'first_token_ms', 50))).*
           FROM (SELECT * FROM calls WHERE owner = $1 AND model = $2 ORDER BY started_at DESC LIMIT 1) AS one
           JOIN calls c USING (id), generate_series(1, $3) AS n""",
        *(rig.caller.owner, name, count, latency_ms, age),
    )


async def test_a_slow_model_loses_a_tie_for_the_owner_who_timed_it(start, far, other):
    other.always("Done.")
    rig = await start(far(model("slow", 1), model("quick", 1)))
    await past_calls(rig, "far/slow", 5, 30_000)
    await past_calls(rig, "far/quick", 5, 1000)
    choice = (await rig.choose(prompt=WORK)).choice
    assert [(each.model, each.latency_ms) for each in choice.candidates] == [("far/quick", 1000), ("far/slow", 30_000)]
    rig.caller = Caller("someone-else")
    assert await chosen(rig, WORK) == "far/slow"


async def test_exploration(start, far, other):
    other.always("Done.")
    cloud = far(
        model("usual", 10, strength=0.8),
        model("rival", 10, strength=0.78),
        model("unpriced", strength=0.79),
        model("feeble", 10, strength=0.3),
    )

    async def explored(rig, prompt=WORK, **fields):
        rig.router.chooser.dice = random.Random(31)
        choices = [(await rig.choose(prompt=prompt, **fields)).choice for _ in range(40)]
        assert all(("Exploring" in choice.reason) == choice.exploring for choice in choices)
        return [choice.model for choice in choices if choice.exploring]

    async def with_history(age="2 hours", **routing):
        rig = await start(cloud, routing={"exploration_daily_usd": 5.0} | routing)
        await past_calls(rig, "far/feeble", 60, age=age)
        return rig

    assert not await explored(await with_history(age="1 minute"))
    assert not await explored(await with_history(exploration_daily_usd=0.001))
    rig = await with_history()
    tried = await explored(rig)
    assert set(tried) == {"far/rival"} and len(tried) < 8
    assert not await explored(rig, HARD)
    assert not await explored(rig, no_exploring=True)
    assert not await explored(rig, preference=PREFERENCE_BEST)
    assert not await explored(rig, previous=Choice(model="far/usual", category="chat"))
    assert not await explored(rig, failed=[Rejection(model="far/feeble")])


async def test_budgets(start, near, far):
    cloud = far(model("heron", 5), model("unpriced"))
    rig = await start(near(model("own-8b")), cloud, budget={"user_daily_usd": 0.0})
    choice = (await rig.choose(prompt=HARD)).choice
    assert choice.model == "near/own-8b"
    assert "budget" in reasons(choice)["far/heron"] and "price" in reasons(choice)["far/unpriced"]

    # The run pauses rather than go to a toy.
    rig = await start(near(model("own-135m")), cloud, budget={"user_daily_usd": 0.0})
    error = await failure(rig.choose(prompt=HARD))
    assert error.kind is Kind.OVER_BUDGET and "user_daily_usd" in error.message

    error = await failure((await start(far(model("unpriced")), budget={"user_daily_usd": 5.0})).choose(prompt="hi"))
    assert error.kind is Kind.FORBIDDEN and "input_price" in error.message

    # What is left decides model by model, and for the prompt's real size.
    cloud = far(model("eagle", 200), model("heron", 5), model("wren", 0.1), model("unpriced"))
    rig = await start(cloud, budget={"user_daily_usd": 0.2})
    for tokens, candidates in (9000, ["far/heron", "far/wren"]), (90_000, ["far/wren"]):
        choice = (await rig.choose(prompt=HARD, input_tokens=tokens)).choice
        assert sorted(each.model for each in choice.candidates) == candidates


@pytest.mark.parametrize("name", ["role_play-70b", "Story-Teller"])
async def test_a_role_play_model_is_known_however_its_words_are_joined(start, far, name):
    rig = await start(far(model(name, 20), model("plain", 1)))
    assert "role-play" in reasons((await rig.choose(prompt=HARD)).choice)[f"far/{name}"]


async def test_a_model_on_trial_keeps_a_follow_up_until_its_trial_is_over(start, far):
    rig = await start(far(model("usual", 10, strength=0.8), model("rival", 10, strength=0.78)))
    trial = Choice(model="far/rival", category="code", complexity=0.45, exploring=True)
    assert await chosen(rig, "go on", previous=trial) == "far/rival"
    assert await chosen(rig, "go on", previous=trial, no_exploring=True) == "far/usual"
