"""Now and then, a close runner-up is tried so that something is learned about it."""

import random

import numpy as np

from terret.router.choice.ranking import Ranking

_CHANCE = 0.05
# A new install's choices are predictable.
_LEAST_HISTORY = 50
_MOST_COMPLEXITY = 0.55
# In points of quality behind the winner's score.
_PLAUSIBLE = 0.05
_WELL_KNOWN = 5
_CONTENDERS = 3


def pick(ranking: Ranking, history: int, dice: random.Random) -> int | None:
    """The place of a candidate to try instead of the first. Whether its cost is covered is for the caller to check."""
    ask, request = ranking.ask, ranking.ask.request
    if (
        request.no_exploring
        or request.previous.model
        or request.failed
        or ask.preference == "best"
        or ask.task.category == "chat"
        or ask.task.complexity > _MOST_COMPLEXITY
        or history < _LEAST_HISTORY
        or dice.random() >= _CHANCE
    ):
        return None
    first, local = ranking.order[0], ranking.roster.local[ranking.indexes]
    worth_trying = (
        (ranking.score >= ranking.score[first] - _PLAUSIBLE)
        & (ranking.evidence < _WELL_KNOWN)
        & (ranking.held_back == 0)
        & ~np.isnan(ranking.cost)
        # Curiosity is no reason to send out what would have stayed on the user's hardware.
        & (local | ~local[first])
    )
    contenders = [place for place in ranking.order[1:] if worth_trying[place]][:_CONTENDERS]
    return dice.choice(contenders) if contenders else None
