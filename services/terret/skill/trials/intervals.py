"""95% intervals that hold for a handful of tasks."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from terret.foundation.intervals import Z, wilson
from terret.v1.trials_pb2 import TrialEstimate

# Student's t at 97.5%, from one degree of freedom up.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365)


def share(hits: int, count: int) -> TrialEstimate:
    low, high = wilson(hits, count)
    return TrialEstimate(value=hits / count, low=low, high=high)


def paired_shares(won: int, lost: int, count: int) -> TrialEstimate:
    """Bonett and Price's interval for the difference of two shares of the same tasks."""
    up, down = (won + 1) / (count + 2), (lost + 1) / (count + 2)
    reach = Z * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return TrialEstimate(value=(won - lost) / count, low=max(up - down - reach, -1), high=min(up - down + reach, 1))


def mean(values: Sequence[float], step: float, least: float = -math.inf) -> TrialEstimate:
    """Student's interval. A few values can agree by luck, so their spread is taken to be half a `step` at least."""
    value = fmean(values)
    if len(values) < 2:
        return TrialEstimate(value=value)
    reach = _T[min(len(values) - 2, len(_T) - 1)] * max(stdev(values), step / 2) / math.sqrt(len(values))
    return TrialEstimate(value=value, low=max(value - reach, least), high=value + reach)


def luck(lost: int, won: int) -> float:
    """The chance of losing this many or more of the tasks that differed, if the draft made no difference."""
    differed = lost + won
    return sum(math.comb(differed, count) for count in range(lost, differed + 1)) / (1 << differed)
