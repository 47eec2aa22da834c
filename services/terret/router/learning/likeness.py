"""How far an outcome on one prompt speaks for another, from 0 to 1. It is a heuristic."""

import numpy as np

from terret.router.learning.features import Features, Values, Vector

# What was expected before weighs as much as this many outcomes on the very prompt.
PRIOR_WEIGHT = 3
# For two prompts that have only their category in common.
SAME_CATEGORY = 0.05
# The cosines at which prompts start to be alike, and at which they are as good as the same.
_BY_MEANING = 0.2, 0.8
_BY_WORDS = 0.15, 0.6


class Neighbours:
    """Compares by meaning, or by words with a prompt that has no embedding."""

    def __init__(self, meaning: Vector, words: Vector) -> None:
        self._embedded = np.count_nonzero(meaning, axis=1) > 0
        self._meaning, self._words = meaning[self._embedded], words[~self._embedded]

    def likeness(self, features: Features | None) -> Values:
        likeness = np.zeros(len(self._embedded))
        if features:
            likeness[self._embedded] = _ramp(self._meaning @ features.meaning, *_BY_MEANING)
            likeness[~self._embedded] = _ramp(self._words @ features.words, *_BY_WORDS)
        return likeness


def _ramp(cosines: Vector, low: float, high: float) -> Vector:
    return ((cosines - low) / (high - low)).clip(0, 1)
