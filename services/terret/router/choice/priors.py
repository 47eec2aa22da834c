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
_ROLE_PLAY_AT_WORK = 0.6


class Priors:
    def __init__(self, cards: Sequence[Card]) -> None:
        self._skill = {
            category: np.array([card.strength + card.aptitudes.get(category, 0) for card in cards])
            for category in CATEGORIES
        }
        self._at_work = np.array([_ROLE_PLAY_AT_WORK if card.role_play else 1 for card in cards])

    def quality(self, task: Task) -> NDArray[np.float64]:
        """In the order of the cards."""
        if task.category == "chat":
            return _SMALL_TALK * self._at_work
        quality: NDArray[np.float64] = 1 / (
            1 + np.exp(-_STEEPNESS * (self._skill[task.category] - task.complexity) - _OFFSET)
        )
        return quality if task.category == "writing" else quality * self._at_work
