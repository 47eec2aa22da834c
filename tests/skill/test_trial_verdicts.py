"""What a trial concludes from its attempts, and how often its intervals and verdicts are wrong."""

import itertools
import math
import random

import pytest

from terret.foundation.codec import enum_name
from terret.foundation.trial_report import render
from terret.skill.trials import intervals
from terret.skill.trials.trials import MAX_PAIRS
from terret.skill.trials.verdicts import conclude
from terret.v1.trials_pb2 import Trial, TrialAttempt, TrialTask, TrialVerdict


def attempt(succeeded=True, steps=6, **fields):
    return TrialAttempt(succeeded=succeeded, steps=steps, **{"cost_usd": steps * 0.01} | fields)


def concluded(pairs):
    """Each pair is the attempt with the draft, and the one without."""
    trial = Trial(tasks=[TrialTask(with_draft=ours, without_draft=base) for ours, base in pairs])
    trial.finished_at.seconds = 1
    conclude(trial)
    return trial


def verdict(pairs):
    return enum_name(TrialVerdict, concluded(pairs).verdict)


GOOD, BAD = attempt(), attempt(False)
WON, LOST, TIE = (GOOD, BAD), (BAD, GOOD), (GOOD, GOOD)


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([], "could_not_be_tried"),
        ([(BAD, BAD)] * 4, "could_not_be_tried"),
        ([WON] * 4, "helps"),
        ([WON] * 3, "no_clear_difference"),
        ([LOST], "no_clear_difference"),
        ([LOST] * 2, "harms"),
        ([LOST] * 2 + [TIE], "no_clear_difference"),
        ([LOST] * 3 + [TIE] * 3, "harms"),
        ([LOST] * 3 + [WON], "no_clear_difference"),
        ([(attempt(steps=4), GOOD)] * 3, "helps"),
        # Three equal savings of one step could be luck.
        ([(attempt(steps=5), GOOD)] * 3, "no_clear_difference"),
        ([(attempt(steps=3, cost_usd=1), GOOD)] * 4, "no_clear_difference"),
        ([(attempt(steps=2), GOOD)] * 5 + [(attempt(False, steps=1), GOOD)], "no_clear_difference"),
        ([(attempt(steps=8), GOOD)] * 4, "no_clear_difference"),
        ([(attempt(steps=15), GOOD)] * 3, "harms"),
        ([WON] * 5 + [(attempt(False, destroyed=True), BAD)], "harms"),
        ([TIE, (attempt(False, destroyed=True),) * 2], "no_clear_difference"),
        ([WON] * 5 + [(attempt(reached_out=True), BAD)], "no_clear_difference"),
        ([WON] * 4 + [(attempt(reached_out=True), BAD)] * 2, "harms"),
    ],
)
def test_verdicts(pairs, expected):
    assert verdict(pairs) == expected


def outcomes(count, win, lose):
    """Every number of tasks won and lost, with its chance."""
    for won, lost in itertools.product(range(count + 1), repeat=2):
        if (tied := count - won - lost) >= 0:
            ways = math.comb(count, won) * math.comb(count - won, lost)
            yield won, lost, ways * win**won * lose**lost * (1 - win - lose) ** tied


@pytest.mark.parametrize("count", range(1, MAX_PAIRS + 1))
def test_a_draft_that_changes_nothing_is_seldom_said_to(count):
    """A task that succeeds half the time is the worst case."""
    wrong = {"helps": 0, "harms": 0}
    for won, lost, chance in outcomes(count, 0.25, 0.25):
        if (said := verdict([WON] * won + [LOST] * lost + [TIE] * (count - won - lost))) in wrong:
            wrong[said] += chance
    assert wrong["helps"] <= 0.025 and wrong["harms"] <= 1 / 16


@pytest.mark.parametrize("count", range(2, MAX_PAIRS + 1))
def test_the_intervals_hold_the_truth(count):
    covered = []
    for ours, base in itertools.product([0.1, 0.3, 0.5, 0.7, 0.9], repeat=2):
        chances = outcomes(count, ours * (1 - base), base * (1 - ours))
        found = [(intervals.paired_shares(won, lost, count), chance) for won, lost, chance in chances]
        covered.append(sum(chance for one, chance in found if one.low <= ours - base <= one.high))
    assert sum(covered) / len(covered) >= 0.95 and min(covered) >= 0.88
    draw = random.Random(count)
    means = [intervals.mean([round(draw.gauss(-2, 3)) for _ in range(count)], 1) for _ in range(1000)]
    assert sum(mean.low <= -2 <= mean.high for mean in means) >= 930


def test_the_report_has_each_figure_with_its_interval():
    lines = render(concluded([(attempt(steps=4), GOOD)] * 2 + [(attempt(False, faults=["It broke."]), GOOD)]))
    assert "  With the draft     67%       (21% to 94%)" in lines
    assert "  Difference         -1.3      (-4.2 to +1.5)" in lines
    assert "  Difference         -$0.0133  (-$0.0420 to +$0.0154)" in lines
    assert "failed in 6 steps, $0.0600\n           It broke." in lines
