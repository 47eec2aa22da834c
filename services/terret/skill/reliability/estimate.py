"""A Beta posterior for the chance that a run with a skill goes well.

There is one for each version with each model, which borrows a little from other models and versions. The constants are
judgement, and have not been fitted to real use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from terret.v1.skill_reliability_pb2 import SkillReliability


@dataclass(frozen=True)
class Tally:
    """The uses of one version with one model."""

    digest: str
    model: str
    uses: int
    successes: int
    failures: int
    # What the successes and the failures weigh today.
    good: float
    bad: float


@dataclass(frozen=True)
class Beta:
    good: float
    bad: float

    @property
    def mean(self) -> float:
        return self.good / (self.good + self.bad)


# Someone thought the skill worth having, but that weighs no more than two ratings.
PRIOR = Beta(1.5, 0.5)
# The evidence of other models and other versions counts for this share, up to so many ratings. That is never enough
# to flag a skill, so each version has its chance with each model.
_BORROWED_SHARE = 0.25
_FROM_OTHER_MODELS = 1.5
_FROM_OTHER_VERSIONS = 1.0
# How sure it must be that a skill fails more often than not.
_FAILING_CERTAINTY = 0.8
# Estimates, and their factors. Success lifts a skill only past its equals, one mishap costs little, and a skill that
# mostly fails falls behind any that suits the request about as well.
_ESTIMATES, _FACTORS = np.array([0, 0.5, PRIOR.mean, 1]), np.array([0.4, 0.9, 1, 1.05])

# In log odds, where the density is smooth even when it has a pole at 0 or 1.
_GRID = np.linspace(-18, 18, 721)
_LOG_GOOD, _LOG_BAD = -np.logaddexp(0, -_GRID), -np.logaddexp(0, _GRID)


def posterior(tallies: Sequence[Tally], digest: str, model: str) -> Beta:
    """Without a model, every model's uses count in full."""
    good, bad = PRIOR.good, PRIOR.bad
    for group, share, most in (
        (_own(tallies, digest, model), 1.0, float("inf")),
        (
            [t for t in tallies if t.digest == digest and model and t.model != model],
            _BORROWED_SHARE,
            _FROM_OTHER_MODELS,
        ),
        ([t for t in tallies if t.digest != digest], _BORROWED_SHARE, _FROM_OTHER_VERSIONS),
    ):
        more_good, more_bad = sum(tally.good for tally in group), sum(tally.bad for tally in group)
        if total := more_good + more_bad:
            good += more_good * min(share, most / total)
            bad += more_bad * min(share, most / total)
    return Beta(good, bad)


def factor(belief: Beta) -> float:
    """What to multiply a relevance by. It is 1 at the prior."""
    return float(np.interp(belief.mean, _ESTIMATES, _FACTORS))


def is_failing(belief: Beta) -> bool:
    return belief.mean < 0.5 and _shape(belief)[2] >= _FAILING_CERTAINTY


def describe(tallies: Sequence[Tally], digest: str, model: str) -> SkillReliability:
    belief, own = posterior(tallies, digest, model), _own(tallies, digest, model)
    low, high, _ = _shape(belief)
    return SkillReliability(
        uses=sum(tally.uses for tally in own),
        successes=sum(tally.successes for tally in own),
        failures=sum(tally.failures for tally in own),
        estimate=round(belief.mean, 3),
        low=round(low, 3),
        high=round(high, 3),
        failing=is_failing(belief),
    )


def _own(tallies: Sequence[Tally], digest: str, model: str) -> list[Tally]:
    return [tally for tally in tallies if tally.digest == digest and model in ("", tally.model)]


@lru_cache(maxsize=64)
def _shape(belief: Beta) -> tuple[float, float, float]:
    """The ends of the 90% interval, and the probability below one half."""
    log_density = belief.good * _LOG_GOOD + belief.bad * _LOG_BAD
    density = np.exp(log_density - log_density.max())
    below = (density.cumsum() - density / 2) / density.sum()
    low, high = 1 / (1 + np.exp(-np.interp((0.05, 0.95), below, _GRID)))
    return float(low), float(high), float(np.interp(0, _GRID, below))
