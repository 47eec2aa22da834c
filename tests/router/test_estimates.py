"""The estimators, on made-up prompts whose truth is known."""

import numpy as np
import pytest

from terret.foundation.embeddings import DIMENSIONS
from terret.router.learning import signals
from terret.router.learning.experience import Experience
from terret.router.learning.features import of_text
from terret.router.learning.fit import Fit, Scored, fit
from terret.v1 import facts_pb2 as facts
from terret.v1.events_pb2 import RUN_STATUS_CANCELLED, RUN_STATUS_COMPLETED, RUN_STATUS_FAILED

TOPICS = np.eye(DIMENSIONS)[:4]


def on(topic, dice):
    vector = TOPICS[topic] + dice.normal(0, 0.04, DIMENSIONS)
    return of_text("a prompt", (vector / np.linalg.norm(vector)).astype(np.float32))


def scored(chances, count, dice, day=0):
    """`chances` gives, for each topic, each model's chance of a score of 1."""
    return [
        Scored(
            dice.bytes(8), day, "general", "e", on(topic, dice).pack(), ["a", "b"], list(1.0 * (dice.random(2) < each))
        )
        for topic, each in enumerate(chances)
        for _ in range(count)
    ]


def mean_estimate(fitted, topic, dice, prior=(0.5, 0.5), category="general"):
    return np.mean([fitted.correct(on(topic, dice), category, np.array(prior), 0)[0] for _ in range(20)], axis=0)


def test_many_outcomes_swamp_the_prior_but_not_for_small_talk():
    dice, chances = np.random.default_rng(1), [(0.9, 0.3), (0.2, 0.7)]
    fitted = Fit.load(fit(scored(chances, 500, dice), "e").dump())
    for topic, truth in enumerate(chances):
        for prior in (0, 1), (1, 0):
            assert mean_estimate(fitted, topic, dice, prior) == pytest.approx(truth, abs=0.06)
    assert fitted.correct(None, "general", np.zeros(2), 0)[0] == pytest.approx([0.55, 0.5], abs=0.05)
    assert mean_estimate(fitted, 3, dice, (0.95, 0.95), "chat") == pytest.approx([0.95, 0.95], abs=0.01)


def test_noise_is_not_learned():
    dice = np.random.default_rng(2)
    rows = scored([(0.5, 0.5)] * 4, 75, dice)
    fitted = fit(rows, "e")
    assert np.std([fitted.correct(on(n % 4, dice), "general", np.zeros(2), 0)[0] for n in range(100)]) < 0.05


def test_a_few_outcomes_move_their_own_topic_and_hardly_another():
    dice = np.random.default_rng(3)
    for count in 1, 5:
        fitted = fit(scored([(0, 1)], count, dice), "e")
        assert np.diff(mean_estimate(fitted, 0, dice)) > 0.15
        assert np.diff(mean_estimate(fitted, 1, dice, category="code")) < 0.03


def test_newer_outcomes_outweigh_more_older_ones():
    dice = np.random.default_rng(4)
    fitted = fit(scored([(1, 0)], 40, dice, day=-360) + scored([(0, 1)], 10, dice), "e")
    assert np.diff(mean_estimate(fitted, 0, dice)) > 0.4


def test_another_models_embeddings_are_not_used():
    dice = np.random.default_rng(5)
    fitted = fit(scored([(1, 0), (0, 1)], 20, dice), "another")
    assert (fitted.unembedded, mean_estimate(fitted, 0, dice)) == (40, pytest.approx([0.5, 0.5], abs=0.01))


def test_completed_runs_dilute_faults_and_never_a_rating():
    features = on(0, np.random.default_rng(6))
    row = {"model": "a", "category": "code", "embedder": "e", "features": features.pack(), "weight": 1}
    many = [{"model": "a", "category": "code", "weight": 500}]

    def quality(signal, completed):
        return Experience([row | {"signal": signal}], completed, "e").correct(features, "code", np.array([0.8]))[0][0]

    assert quality("failed", []) < 0.65 < 0.75 < quality("failed", many) < 0.8
    assert quality("bad", []) == pytest.approx(quality("bad", many)) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("fields", "undone", "name", "succeeded"),
    [
        ({}, False, "completed", True),
        ({"status": RUN_STATUS_CANCELLED}, True, "none", None),
        ({"status": RUN_STATUS_FAILED}, False, "none", None),
        ({"status": RUN_STATUS_FAILED, "model_at_fault": True}, False, "failed", False),
        ({"calls": 10, "malformed_calls": 1}, False, "malformed", True),
        ({"calls": 3, "malformed_calls": 2}, False, "malformed", False),
        ({"kind": facts.RUN_FACT_KIND_UNDONE, "rating": facts.RATING_GOOD}, True, "undone", False),
        ({"kind": facts.RUN_FACT_KIND_UNDONE, "rating": facts.RATING_BAD}, True, "bad", False),
        ({"kind": facts.RUN_FACT_KIND_RATED, "rating": facts.RATING_GOOD}, True, "good", True),
        ({"kind": facts.RUN_FACT_KIND_RATED}, True, "undone", False),
    ],
)
def test_what_a_fact_says(fields, undone, name, succeeded):
    signal = signals.read(facts.RunFact(**{"status": RUN_STATUS_COMPLETED} | fields), undone)
    assert (signal.name, signal.succeeded) == (name, succeeded)
