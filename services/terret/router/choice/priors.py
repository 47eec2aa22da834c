"""The quality to expect of each model before any outcome is known."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terret.router.choice.cards import Card
from terret.router.choice.classify import CATEGORIES, Task

# Any model can return a greeting.
_SMALL_TALK = 0.95
# A model whose strength equals a task's complexity does it well about three times in four.
_STEEPNESS, _OFFSET = 6, 1


class Priors:
    def __init__(self, cards: Sequence[Card]) -> None:
        self._skill = {
            category: np.array([card.strength + card.aptitudes.get(category, 0) for card in cards])
            for category in CATEGORIES
        }

    def quality(self, task: Task) -> NDArray[np.float64]:
        """In the order of the cards."""
        skill = self._skill[task.category]
        if task.category == "chat":
            return np.full_like(skill, _SMALL_TALK)
        quality: NDArray[np.float64] = 1 / (1 + np.exp(-_STEEPNESS * (skill - task.complexity) - _OFFSET))
        return quality
