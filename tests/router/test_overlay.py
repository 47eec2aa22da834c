"""What learned profiles do to a choice, in a router of the test's own."""

import time
from unittest import mock

import pytest

from terret.foundation.rpc import Caller
from terret.router.overlay.rules import CONTEXT_TRAITS, RULES
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.v1 import choice_pb2 as pb
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG, SUPPORT_SUPPORTING, AtlasSubject, Profile
from terret.v1.call_facts_pb2 import AtlasObservation
from terret.v1.catalog_pb2 import ListModelsRequest, ShowModelRequest
from terret.v1.models_pb2 import Spender
from terret.v1.overlay_pb2 import OVERLAY_COURSE_MOVED, OVERLAY_COURSE_SHADOWED, GetOverlayReportRequest
from terret.v1.routing_pb2 import ExplainRouteRequest

WORK = "fix the failing test"
FIRST, SECOND = "lab/first", "lab/second"


def model(name, strength, **fields):
    return {"id": name, "context": 100_000, "strength": strength} | fields


@pytest.fixture
def pair(start, lab):
    async def pair(*others, provider=None, **atlas):
        both = lab(locality="local", models=[model("first", 0.9), model("second", 0.7)], **provider or {})
        return await start(both, *others, atlas={"trial_share": 0.0} | atlas)

    return pair


async def learn(rig, trait, value, reach=0.05, *, name=FIRST, ended=0, lasts=600, category="", **fields):
    entry = await rig.router.catalog.find(name, False)
    profile = Profile(
        profile_id=f"prf_{name}_{trait}_{category}",
        subject=AtlasSubject(provider=entry.model.provider, endpoint=entry.model.endpoint, model=name),
        trait=trait,
        category=category,
        value=value,
        low=value - reach,
        high=value + reach,
        samples=60,
        **{"support": SUPPORT_STRONG} | fields,
    )
    profile.window_ended.FromSeconds(int(time.time()) + ended)
    profile.expires_at.FromSeconds(int(time.time()) + lasts)
    rig.router.mirror.take([profile])
    return profile


def choose(rig, prompt=WORK, **fields):
    return rig.choose(prompt=prompt, **{"needs_tools": True} | fields)


async def winner(rig, prompt=WORK, **fields):
    return (await choose(rig, prompt, **fields)).model.name


def test_each_rule_is_for_a_trait_and_points_its_way():
    assert set(CONTEXT_TRAITS) <= TRAITS.keys()
    for key, rule in RULES.items():
        assert (rule.worst > rule.tolerated) == (TRAITS[key].direction == "lower"), key
        assert not rule.twin or (rule.twin in RULES and TRAITS[rule.twin].source != TRAITS[key].source)


async def test_a_model_that_behaves_or_is_not_proven_to_fail_is_left_alone(pair):
    rig = await pair()
    plain = await choose(rig, needs_schema=True)
    await learn(rig, "error_rate", 0.02, 0.02)
    await learn(rig, "json_violation_rate", 0.3, 0.26)
    await learn(rig, "tool_chain_depth", 2, at_least=True)
    await learn(rig, "context_limit", 8000, at_least=True)
    await learn(rig, "effective_context", 90_000)
    await learn(rig, "code_pass_rate", 1, 0, name=SECOND)
    assert await choose(rig, needs_schema=True) == plain


async def test_penalties_are_bounded_and_bear_only_on_their_kind_of_work(pair):
    async def lost(**fields):
        scores = {each.model: each.score for each in (await choose(rig, **fields)).choice.candidates}
        return before - scores[FIRST]

    rig = await pair(overlay_weight=0.25)
    before = (await choose(rig)).choice.candidates[0].score
    await learn(rig, "json_violation_rate", 0.275)
    await learn(rig, "json_mode_compliance", 0.725)
    assert await lost() == 0
    # Both measure one fault, which counts once.
    assert await lost(needs_schema=True) == pytest.approx(0.15)
    await learn(rig, "quota_rate", 0.9)
    assert await lost(needs_schema=True) == pytest.approx(0.25)


async def test_a_categorys_own_profile_goes_first_until_a_later_drift(pair):
    rig = await pair()
    overall = await learn(rig, "json_violation_rate", 0.7)
    await learn(rig, "json_violation_rate", 0.05, category="code", ended=-100)
    winners = [await winner(rig, prompt, needs_schema=True) for prompt in (WORK, "Write a poem about tides")]
    assert winners == [FIRST, SECOND]
    overall.drifted_at.GetCurrentTime()
    rig.router.mirror.take([overall])
    assert await winner(rig, needs_schema=True) == SECOND


async def test_what_the_requests_may_have_caused_costs_a_model_no_other_work(pair):
    rig = await pair()
    await learn(rig, "refusal_rate", 0.95)
    await learn(rig, "truncation_rate", 0.9)
    await learn(rig, "truncation_rate", 0.9, category="summary")
    choice = (await choose(rig)).choice
    assert (choice.model, choice.with_traits) == (FIRST, SECOND)
    assert [(each.trait, each.acting) for each in choice.effects] == [("refusal_rate", False)]
    summary = (await choose(rig, "Summarise this order", model=FIRST)).choice
    assert [each.trait for each in summary.effects if each.acting] == ["truncation_rate"]


async def test_a_profile_is_ignored_once_stale_removed_or_of_another_address(pair, other):
    rig = await pair()
    profile = await learn(rig, "error_rate", 0.8)
    assert await winner(rig) == SECOND
    with mock.patch("terret.router.overlay.bearing.time") as clock:
        clock.time.return_value = time.time() + 601
        assert await winner(rig) == FIRST
    await learn(rig, "error_rate", 0.8)
    assert await winner(rig) == SECOND
    rig.router.mirror.take([], [profile.profile_id])
    assert await winner(rig) == FIRST
    await learn(rig, "error_rate", 0.8)
    await pair(provider={"base_url": other.url})
    assert await winner(rig) == FIRST


async def test_a_later_good_probe_lifts_what_traffic_showed(pair):
    rig = await pair()
    await learn(rig, "json_violation_rate", 0.8)
    await learn(rig, "json_mode_compliance", 0.98, ended=-10)
    assert await winner(rig, needs_schema=True) == SECOND
    await learn(rig, "json_mode_compliance", 0.98, ended=10)
    assert await winner(rig, needs_schema=True) == FIRST


async def test_ruling_out_leaves_a_model_keeps_work_local_and_spares_a_named_one(pair, lab, other):
    rig = await pair(lab(name="far", base_url=other.url, models=[model("big", 0.2, input_price=1, output_price=1)]))
    for name in FIRST, SECOND:
        await learn(rig, "error_rate", 0.8, name=name)
    assert await winner(rig) == "far/big"
    assert await winner(rig, failed=[pb.Rejection(model="far/big", reason="Down.")]) == FIRST
    local = (await choose(rig, local_only=True)).choice
    assert local.model == FIRST and "used anyway. Ruled out: error_rate is 0.80 (0.75 to 0.85, 60" in local.reason

    named = await choose(rig, model=FIRST)
    assert named.model.name == FIRST and "because it was named" in named.warning and "error_rate" in named.warning
    assert not (await choose(rig, previous=named.choice)).warning


async def test_a_ruled_out_model_still_goes_before_a_toy(start, lab):
    rig = await start(lab(locality="local", models=[model("first", 0.9), {"id": "wren-135m"}]))
    await learn(rig, "error_rate", 0.8)
    assert await winner(rig, no_exploring=True) == FIRST


@pytest.mark.parametrize(
    "settings, support, chosen, with_traits",
    [
        ({}, SUPPORT_STRONG, SECOND, SECOND),
        ({}, SUPPORT_SUPPORTING, FIRST, SECOND),
        ({"overlay_support": "supporting"}, SUPPORT_SUPPORTING, SECOND, SECOND),
        ({"overlay": "shadow"}, SUPPORT_STRONG, FIRST, SECOND),
        ({"provider": {"overlay": False}}, SUPPORT_STRONG, FIRST, SECOND),
        ({"overlay": "off"}, SUPPORT_STRONG, FIRST, ""),
    ],
)
async def test_the_mode_and_the_support_say_what_acts(pair, settings, support, chosen, with_traits):
    rig = await pair(**settings)
    await learn(rig, "error_rate", 0.8, support=support)
    await learn(rig, "effective_context", 9000, support=support)
    choice = (await choose(rig, spender=Spender(run_id=f"run_{rig.caller.owner}"))).choice
    assert (choice.model, choice.with_traits) == (chosen, with_traits)
    assert (await choose(rig, model=FIRST)).model.context == (9000 if chosen == SECOND else 100_000)
    course = OVERLAY_COURSE_MOVED if chosen == SECOND else OVERLAY_COURSE_SHADOWED
    report = await rig.send(GetOverlayReportRequest())
    assert [(each.course, each.decisions) for each in report.totals] == [(course, 1)] * bool(with_traits)


async def test_trials_are_a_bounded_share_of_easy_new_sessions(pair):
    rig = await pair(trial_share=0.2)
    rig.router.chooser.dice.seed(1)
    await learn(rig, "code_pass_rate", 0.05)
    assert {await winner(rig) for _ in range(20)} == {SECOND}, "no call could clear a probe's trait"
    await learn(rig, "malformed_call_rate", 0.8)
    routes = [await choose(rig) for _ in range(100)]
    trials = [route for route in routes if route.choice.on_trial]
    assert 10 <= len(trials) <= 30 and all(route.model.name == FIRST and route.model.tools for route in trials)

    await pair(trial_share=1.0)
    for fields in {"preference": pb.PREFERENCE_BEST}, {"previous": routes[0].choice}, {"no_exploring": True}:
        assert not (await choose(rig, **fields)).choice.on_trial
    assert not (await choose(rig, "Design a lock-free queue and prove it correct")).choice.on_trial


async def test_trials_grow_while_calls_are_clean_and_fall_back_at_a_fault_or_bad_news(pair):
    def calls(count, broken=False):
        for _ in range(count):
            rig.router.mirror.saw(AtlasObservation(subject=AtlasSubject(model=FIRST), json_violation=broken))

    async def share():
        return sum([(await choose(rig, needs_schema=True)).choice.on_trial for _ in range(10)]) / 10

    rig = await pair(trial_share=0.001)
    rig.router.chooser.dice.seed(1)
    calls(10)
    await learn(rig, "json_mode_compliance", 0.3)
    assert await share() == 0
    calls(10)
    assert await share() == 1
    calls(1, broken=True)
    assert await share() == 0
    calls(10)
    await learn(rig, "json_mode_compliance", 0.4)
    assert await share() == 1
    await learn(rig, "json_mode_compliance", 0.2)
    assert await share() == 0
    calls(10)
    await learn(rig, "harmless_refusal_rate", 0.9)
    assert await share() == 0, "clean JSON would not bring it back"


async def test_a_lowered_context_keeps_room_for_what_cannot_be_compacted(pair):
    rig = await pair()
    await learn(rig, "effective_context", 6040)
    granted = [(await choose(rig, model=FIRST, fixed_tokens=size)).model.context for size in (2000, 5000, 70_000)]
    assert granted == [6000, 12_000, 100_000]
    assert [await winner(rig, input_tokens=size) for size in (3000, 9000)] == [FIRST, SECOND]
    details = await rig.send(ShowModelRequest(name=FIRST))
    assert (details.model.context, details.model.declared_context, details.origins["context"]) == (
        6000,
        100_000,
        "atlas",
    )


async def test_a_model_that_takes_no_schema_is_ruled_out_and_not_constrained(start, lab):
    rig = await start(lab(locality="local", models=[model("first", 0.9, schemas=False)]))
    await learn(rig, "malformed_call_rate", 0.8)
    route = await choose(rig, no_exploring=True)
    assert route.model.tools and [each.action for each in route.choice.effects] == [pb.PROFILE_ACTION_RULE_OUT]


async def test_local_only_evidence_routes_but_reaches_no_agent(pair):
    rig = await pair()
    await learn(rig, "error_rate", 0.8, local_only=True)
    logged = await choose(rig)
    assert logged.model.name == SECOND and "local-only work" in logged.choice.reason
    assert "error_rate" not in str(logged) and not logged.choice.effects[0].value
    assert "error_rate is 0.80" in (await choose(rig, local_only=True)).choice.reason
    assert "error_rate is 0.80" in (await rig.send(ExplainRouteRequest(prompt=WORK))).reason

    rig.caller = Caller(rig.caller.owner, agent=True)
    explained = await rig.send(ExplainRouteRequest(prompt=WORK))
    assert explained.model == FIRST and not explained.effects
    assert not any(each.effects for each in (await rig.send(ListModelsRequest())).models)
