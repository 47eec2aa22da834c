"""Now and then another model than the winner is tried: a close runner-up, or one that measured traits put behind."""

import random

import numpy as np

from terret.router.choice.classify import HARD
from terret.router.choice.ranking import Ranking
from terret.router.overlay.rules import RULES
from terret.v1.choice_pb2 import PROFILE_ACTION_CONSTRAIN_TOOLS

_CHANCE = 0.05
# A new install's choices are predictable.
_LEAST_HISTORY = 50
_MOST_COMPLEXITY = 0.55
# In points of quality behind the winner's score.
_PLAUSIBLE = 0.05
_WELL_KNOWN = 5
_CONTENDERS = 3


def trial(ranking: Ranking, share: float, dice: random.Random) -> int | None:
    """The place of the model that would have won but for its traits, where it is to show whether they still hold.

    It costs what the turn would have cost without them, so no budget is set aside for it.
    """
    if not ranking.bearing or not _may_wander(ranking) or ranking.ask.task.complexity >= HARD:
        return None
    place = ranking.without_traits
    effects = [each for each in ranking.bearing.effects.get(ranking.name(place), ()) if each.acting]
    constrained = ranking.ask.request.needs_tools and any(e.action == PROFILE_ACTION_CONSTRAIN_TOOLS for e in effects)
    # Only a probe can clear the other traits.
    telling = any(each.trait in RULES and RULES[each.trait].by_traffic for each in effects)
    return place if telling and (place != ranking.order[0] or constrained) and dice.random() < share else None


def _may_wander(ranking: Ranking) -> bool:
    request = ranking.ask.request
    return not (request.no_exploring or request.previous.model or request.failed or ranking.ask.preference == "best")


def pick(ranking: Ranking, history: int, dice: random.Random) -> int | None:
    """The place of a candidate to try instead of the first. Whether its cost is covered is for the caller to check."""
    ask = ranking.ask
    if (
        not _may_wander(ranking)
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
        & ~ranking.ruled_out
        & ~np.isnan(ranking.cost)
        # Curiosity is no reason to send out what would have stayed on the user's hardware.
        & (local | ~local[first])
    )
    contenders = [place for place in ranking.order[1:] if worth_trying[place]][:_CONTENDERS]
    return dice.choice(contenders) if contenders else None
