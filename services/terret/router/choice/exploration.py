"""Now and then another model than the winner is tried: a close runner-up, or one that measured traits put behind.

Only a new session wanders, and never under "best" or after a failure. A runner-up is paid for by the exploration
budget. Where that has no room, the run goes on with the winner.
"""

import random

import numpy as np

from terret.foundation import live_settings
from terret.router.choice.classify import HARD
from terret.router.choice.ranking import Ranking
from terret.router.overlay.rules import RULES, total_penalty
from terret.router.overlay.streaks import Streaks
from terret.v1.choice_pb2 import PROFILE_ACTION_CONSTRAIN_TOOLS, PROFILE_ACTION_RULE_OUT

_CHANCE = 0.05
# A new install's choices are predictable.
_LEAST_HISTORY = 50
_MOST_COMPLEXITY = 0.55
# In points of quality behind the winner's score.
_PLAUSIBLE = 0.05
_WELL_KNOWN = 5
_CONTENDERS = 3
_MOST_DOUBLINGS = 20


def trial(ranking: Ranking, streaks: Streaks, dice: random.Random) -> int | None:
    """The place of the model that would have won but for its traits, where it is to show whether they still hold.

    It costs what the turn would have cost without them, so no budget is set aside for it. The share doubles with each
    clean call in a row, and one fault sets it back.
    """
    if not ranking.bearing or not _may_wander(ranking) or ranking.ask.task.complexity >= HARD:
        return None
    place = ranking.without_traits
    effects = [each for each in ranking.bearing.effects.get(ranking.name(place), ()) if each.acting]
    constrained = ranking.ask.request.needs_tools and any(e.action == PROFILE_ACTION_CONSTRAIN_TOOLS for e in effects)
    # Only a probe can clear the other traits.
    lasting = [each for each in effects if each.trait not in RULES or not RULES[each.trait].measure]
    clean = [streaks.of(each.profile_id) for each in effects if each not in lasting]
    if not clean or not (place != ranking.order[0] or constrained):
        return None
    settings = live_settings.current().atlas
    regained = total_penalty(effects, settings.overlay_weight) - total_penalty(lasting, settings.overlay_weight)
    would_win = ranking.score[place] + regained >= ranking.score[ranking.order[0]]
    would_win &= all(each.action != PROFILE_ACTION_RULE_OUT for each in lasting)
    doublings = min(*clean, _MOST_DOUBLINGS) if would_win else 0
    return place if dice.random() < settings.trial_share * 2**doublings else None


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
