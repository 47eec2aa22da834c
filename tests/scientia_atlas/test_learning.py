"""From windows to a profile."""

import math
from random import Random

import pytest

from terret.foundation.errors import TerretError
from terret.scientia_atlas.traits.calibration import calibrate
from terret.scientia_atlas.traits.definitions import TRAITS, read_traits
from terret.scientia_atlas.traits.learning import course, learn, replay
from terret.scientia_atlas.traits.quantiles import share_interval
from terret.v1 import atlas_parts_pb2 as pb
from tests.benchmarks.traits import calibrated
from tests.support.evidence import ASSUMED, history, window

ERRORS, DEPTH, CONTEXT = TRAITS["error_rate"], TRAITS["tool_chain_depth"], TRAITS["effective_context"]
SUBJECT = pb.AtlasSubject(provider="lab", endpoint="0", model="lab/m")


def learned(trait, *windows, hours=0.01):
    """Each window is its samples, or those with more fields."""
    pairs = (each if isinstance(each, tuple) else (each, {}) for each in windows)
    return learn(trait, SUBJECT, "", [window(trait, each, n, hours, **more) for n, (each, more) in enumerate(pairs)])


@pytest.mark.parametrize("key", TRAITS)
def test_an_unchanged_endpoint_seldom_raises_an_alarm_and_stays_in_its_interval(key):
    trait, assumed, random = TRAITS[key], ASSUMED[key], Random(key)
    seen = [each for _ in range(10) for each in course(trait, history(trait, assumed, [assumed.level] * 30, random))]

    assert sum(each.value_before is not None for each in seen) < 0.05 * len(seen)
    assert sum(each.low <= assumed.level <= each.high for each in seen) > 0.9 * len(seen)


@pytest.mark.parametrize("key", TRAITS)
def test_a_change_is_followed_there_and_back(key):
    trait, assumed = TRAITS[key], ASSUMED[key]
    truths = [assumed.level] * 20 + [assumed.changed] * 4 + [assumed.level] * 4
    seen = course(trait, history(trait, assumed, truths, Random(key)))

    for estimate, now, earlier in (seen[23], truths[23], truths[0]), (seen[27], truths[0], truths[23]):
        assert abs(estimate.value - now) < abs(estimate.value - earlier)
        assert not estimate.low <= earlier <= estimate.high


@pytest.mark.parametrize("count", [1, 5, 20, 200])
def test_an_interval_holds_a_rate_near_its_ends(count):
    bounds = [share_interval(hits / count, count) for hits in range(count + 1)]
    for rate in 0.0005, 0.002, 0.01, 0.03, 0.15, 0.5, 0.97, 0.999:
        holding = (hits for hits, (low, high) in enumerate(bounds) if low <= rate <= high)
        assert sum(math.comb(count, hits) * rate**hits * (1 - rate) ** (count - hits) for hits in holding) > 0.945


def test_support_grows_with_evidence_and_is_earned_again_after_expiry():
    fine = [0] * 20

    assert learned(ERRORS, fine[:19]).support == pb.SUPPORT_INFORMATIONAL
    assert learned(ERRORS, fine).support == pb.SUPPORT_SUPPORTING
    assert (strong := learned(ERRORS, fine, fine)).support == pb.SUPPORT_STRONG
    assert strong.expires_at.seconds - strong.window_ended.seconds == ERRORS.expiry_hours * 3600
    assert learned(ERRORS, fine * 5, [0], hours=ERRORS.expiry_hours + 1).support == pb.SUPPORT_INFORMATIONAL
    assert learned(ERRORS, (fine * 5, {"one_user": True})).support == pb.SUPPORT_INFORMATIONAL
    # Five failures prove a change, but not how large it is.
    assert learned(ERRORS, fine * 5, [1] * 5).support == pb.SUPPORT_INFORMATIONAL


def test_a_lower_bound_is_neither_a_fall_nor_a_rise():
    def bound(depth):
        return [depth] * 5, {"censored": range(5)}

    shallow = learned(DEPTH, bound(4))
    assert (shallow.at_least, shallow.value, shallow.high) == (True, 4, DEPTH.most)
    for profile in learned(DEPTH, [12] * 5, bound(4)), learned(DEPTH, bound(4), [12] * 5):
        assert (profile.at_least, profile.value, profile.HasField("drifted_at")) == (False, 12, False)
    fallen = learned(DEPTH, bound(12), [3] * 5)
    assert (fallen.at_least, fallen.value, fallen.value_before) == (False, 3, 12)


def test_a_search_s_step_widens_the_interval_and_other_tasks_are_no_drift():
    assert learned(CONTEXT, ([3000] * 30, {"resolution": 1000})).high > 4000 > learned(CONTEXT, [3000] * 30).high
    rotated = learned(DEPTH, ([12] * 5, {"suite_digest": "a"}), ([3] * 5, {"suite_digest": "b"}))
    assert (rotated.value, rotated.samples, rotated.HasField("drifted_at")) == (3, 5, False)


def test_a_bundle_replays_until_its_evidence_is_changed():
    windows = history(ERRORS, ASSUMED[ERRORS.key], [0.3] * 5, Random(1))
    bundle = pb.EvidenceBundle(profile=learn(ERRORS, SUBJECT, "coding", windows), windows=windows)

    assert replay(bundle) == bundle.profile
    bundle.windows[0].samples.sort()
    assert replay(bundle).evidence_digest != bundle.profile.evidence_digest


@pytest.mark.parametrize(
    ("samples", "fields"),
    [([], {}), ([2], {}), ([math.nan], {}), ([1], {"censored": [1]}), ([1], {"resolution": math.inf})],
)
def test_a_window_that_cannot_be_is_refused(samples, fields):
    with pytest.raises(TerretError, match="win_00000"):
        learned(ERRORS, (samples, fields))


def test_probes_and_traffic_do_not_mix_and_the_list_is_closed():
    with pytest.raises(TerretError, match="source"):
        learn(ERRORS, SUBJECT, "", [window(DEPTH, [1])])
    with pytest.raises(TerretError, match="no trait 'charm'"):
        replay(pb.EvidenceBundle(profile={"trait": "charm"}))
    with pytest.raises(TerretError, match="not a list of traits"):
        read_traits(b'{"version": 1, "traits": [{"key": "charm"}]}')


def test_calibration_takes_a_jump_for_no_process_noise():
    windows = [window(ERRORS, [number >= 3] * 20, number, 0.001) for number in range(6)]

    assert calibrate(ERRORS, [windows]).process_noise <= 0.005


@pytest.mark.slow
@pytest.mark.parametrize("key", ["error_rate", "planning_depth", "latency"])
def test_the_contract_has_the_calibrated_noises(key):
    assert calibrated(TRAITS[key]) == TRAITS[key]
