"""How a route is chosen, for any inputs and settings."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from terret.approval.attention.routes import choose
from terret.foundation.settings.attention import Attention
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import RISK_HIGH, RISK_LOW, Risk

counts, seconds = st.integers(0, 30), st.floats(0, 24 * 3600)
any_inputs = st.builds(
    pb.AttentionInputs,
    risk=st.sampled_from(Risk.values()),
    approvers=st.sampled_from([0, 0, 0, 1, 2]),
    at_chat=st.booleans(),
    may_proceed=st.booleans(),
    reliability=st.none() | st.floats(0, 1),
    held=counts,
    backlog=counts,
    interruptions=counts,
)
any_settings = st.builds(
    Attention,
    batching=st.booleans(),
    batch_seconds=seconds,
    batch_size=st.integers(1, 30),
    hourly_budget=counts,
    backlog=st.integers(1, 30),
    defer_seconds=seconds,
    proposal_seconds=seconds,
    reliable_from=st.floats(0, 1),
    proceed=st.booleans(),
    proceed_seconds=seconds,
)


def test_only_a_question_that_may_can_proceed_and_every_delay_is_bounded():
    seen = set()

    # The profile in conftest.py fixes the seed.
    @settings(max_examples=150)
    @given(any_inputs, any_settings)
    @example(pb.AttentionInputs(), Attention())
    @example(pb.AttentionInputs(may_proceed=True, backlog=10), Attention())
    def holds(inputs, given):
        limit = max(given.batch_seconds, given.defer_seconds, given.proposal_seconds, given.proceed_seconds)
        for kind in pb.NeedKind.values():
            route = choose(kind, inputs, given)
            seen.add(route.route)
            assert route.reason
            assert 0 <= route.seconds <= limit
            if route.route == pb.ATTENTION_ROUTE_PROCEED:
                assert (kind, inputs.may_proceed, inputs.at_chat) == (pb.NEED_KIND_QUESTION, True, False)
            if inputs.at_chat and kind != pb.NEED_KIND_PROPOSAL:
                assert (route.seconds, route.alone) == (0, True)

    holds()
    assert len(seen) == 5, "The inputs must reach every route."


@pytest.mark.parametrize(
    ("kind", "inputs", "route", "seconds"),
    [
        ("APPROVAL", {"risk": RISK_LOW}, "BATCH", 30),
        ("APPROVAL", {"risk": RISK_HIGH}, "REQUIRE_HUMAN", 0),
        ("APPROVAL", {"risk": RISK_HIGH, "interruptions": 20}, "REQUIRE_HUMAN", 300),
        ("APPROVAL", {"approvers": 1}, "REQUIRE_HUMAN", 30),
        ("APPROVAL", {"reliability": 0.2}, "INTERRUPT", 0),
        ("APPROVAL", {"held": 9}, "INTERRUPT", 0),
        ("APPROVAL", {"backlog": 10, "may_proceed": True}, "DEFER", 300),
        ("QUESTION", {"may_proceed": True}, "BATCH", 30),
        ("QUESTION", {"may_proceed": True, "interruptions": 20}, "PROCEED", 120),
        ("QUESTION", {"may_proceed": True, "interruptions": 20, "reliability": 0.2}, "DEFER", 300),
        ("PAUSE", {"may_proceed": True, "interruptions": 20}, "DEFER", 300),
        ("CONFLICT", {}, "REQUIRE_HUMAN", 30),
        ("PROPOSAL", {}, "DEFER", 4 * 3600),
    ],
)
def test_each_input_weighs_under_the_default_settings(kind, inputs, route, seconds):
    chosen = choose(pb.NeedKind.Value(f"NEED_KIND_{kind}"), pb.AttentionInputs(**inputs), Attention())
    assert (pb.AttentionRoute.Name(chosen.route), chosen.seconds) == (f"ATTENTION_ROUTE_{route}", seconds)
