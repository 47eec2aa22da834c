"""Cuts the samples of traffic into windows, so that on a server with several users no one of them decides one.

A window closes at 20 samples, or an hour after its first. Where two or more users have called models in the last week,
a user gives at most half of its samples, and one whose results are worse than the others' by more than chance explains
is left out. A window of one user's calls, or of two users who disagree, is set aside. Such windows make a profile only
where there are no fresh others, and it stays informational.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from terret.scientia_atlas.traits.definitions import Trait
from terret.scientia_atlas.traits.kalman import scaled
from terret.scientia_atlas.traits.windows import Sample

WINDOW_SAMPLES = 20
WINDOW_SECONDS = 3600
# A user whose samples are this much worse than the others', as a normal deviate, is left out.
_ODD = 2.33
_FEWEST_TO_JUDGE = 5
# What is left of a user's leaning after each window.
_MEMORY = 0.9


@dataclass(frozen=True)
class Closed:
    samples: list[Sample]
    one_user: bool


@dataclass
class Cutter:
    """For one profile. `filling` and `leanings` are stored between uses."""

    trait: Trait
    several_users: bool
    filling: list[Sample] = field(default_factory=list)
    # By user: their samples in recent windows, how much worse in sum those were than the rest, and that sum's variance.
    leanings: dict[str, list[float]] = field(default_factory=dict)
    closed: list[Closed] = field(default_factory=list)

    @property
    def closes_at(self) -> int | None:
        return self.filling[0].at + WINDOW_SECONDS if self.filling else None

    def add(self, sample: Sample) -> None:
        self.close_if_due(sample.at)
        self.filling.append(sample)
        if len(self.filling) < WINDOW_SAMPLES:
            return
        if not self.several_users:
            self._close(self.filling)
        elif len(shared := _latest_of_each(self.filling, WINDOW_SAMPLES // 2)) >= WINDOW_SAMPLES:
            self._close(shared)
        elif len(own := [each for each in self.filling if each.owner == sample.owner]) >= WINDOW_SAMPLES:
            # The others' samples go on waiting, and are joined by this user's next.
            self.filling = [each for each in self.filling if each.owner != sample.owner]
            self.closed.append(Closed(own, one_user=True))

    def close_if_due(self, now: float) -> None:
        if self.closes_at is not None and self.closes_at <= now:
            self._close(self.filling)

    def _close(self, samples: list[Sample]) -> None:
        self.filling = []
        if not self.several_users:
            self.closed.append(Closed(samples, one_user=False))
            return
        odd = self._odd_user(samples)
        rest = [each for each in samples if each.owner != odd]
        most, *others = sorted(Counter(each.owner for each in rest).values(), reverse=True)
        if others:
            self.closed.append(Closed(_latest_of_each(rest, min(most, sum(others))), one_user=False))
        else:
            # Of two users who disagree, neither is believed.
            self.closed.append(Closed(samples, one_user=True))

    def _odd_user(self, samples: Sequence[Sample]) -> str | None:
        """The one whose results are worse than the others' at the same times, by more than chance explains."""
        sign = 1 if self.trait.direction == "lower" else -1
        values = [sign * scaled(self.trait, each.value) for each in samples]
        count, mean = len(values), sum(values) / len(values)
        spread = sum((value - mean) ** 2 for value in values) / max(count - 1, 1)
        by_user: dict[str, list[float]] = defaultdict(list)
        for sample, value in zip(samples, values, strict=True):
            by_user[sample.owner].append(value - mean)
        if len(by_user) < 2:
            return None
        faded = {user: [_MEMORY * part for part in leaning] for user, leaning in self.leanings.items()}
        self.leanings = {user: leaning for user, leaning in faded.items() if leaning[0] > 0.5}
        oddness = {}
        for user, own in by_user.items():
            # The mean and variance of a user's sum, were the window's samples dealt out at random.
            now = [len(own), sum(own), spread * len(own) * (count - len(own)) / count]
            lately = self.leanings[user] = [a + b for a, b in zip(self.leanings.get(user, [0, 0, 0]), now, strict=True)]
            oddness[user] = max(self._oddness(*now), self._oddness(*lately))
        worst = max(oddness, key=oddness.__getitem__)
        return worst if oddness[worst] > _ODD else None

    def _oddness(self, count: float, excess: float, variance: float) -> float:
        if count < _FEWEST_TO_JUDGE or variance < 1e-12:
            return 0
        # A count of failures moves in whole steps.
        return (excess - 0.5 * (self.trait.type == "rate")) / math.sqrt(variance)


def _latest_of_each(samples: Sequence[Sample], most: int) -> list[Sample]:
    left = Counter(each.owner for each in samples)
    kept = []
    for sample in samples:
        if left[sample.owner] <= most:
            kept.append(sample)
        left[sample.owner] -= 1
    return kept
