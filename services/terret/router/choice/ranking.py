"""Puts the candidates in order, and says why the first is first.

A score is the expected quality, less the penalties of tradeoff.py, of measured traits and of a window that would force
a compaction. The session's last model gets a bonus that grows with its cache, whose tokens count at the cache's price,
and a larger one on a follow-up. The models in `_HELD_BACK` stand behind the others whatever they score.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terret.foundation.codec import enum_name
from terret.foundation.tokens import MCP_WINDOW_PARTS
from terret.router.choice import tradeoff
from terret.router.choice.ask import Ask
from terret.router.choice.classify import HARD, Task
from terret.router.choice.roster import Mask, Roster
from terret.router.choice.tradeoff import Floats
from terret.router.learning.learner import Estimates
from terret.router.overlay.bearing import Bearing, Weights
from terret.v1.choice_pb2 import Choice, Preference
from terret.v1.models_pb2 import ChooseModelRequest

# All in points of quality.
_LOCAL_BONUS = 0.25
_STAY_BONUS = 0.02
_FOLLOW_UP_BONUS = 0.3
# Even where cached tokens cost the same, reading them again takes time.
_PER_DOUBLED_CACHE = 0.01
_COMPACTION_PENALTY = 0.1

# With this many outcomes, a toy is judged by them.
_PROVEN = 20
# What puts a model behind all others, mildest first.
_HELD_BACK = (
    "",
    "Another model was chosen for the managed Ollama.",
    "It is not known to take images.",
    "It is a toy.",
    "Free cloud models are a last resort.",
)
_RULED_OUT = "A measured trait rules it out."
_GROUNDS = {
    "cheapest": "It gives the most for the least money",
    "balanced": "It has the best balance of quality, cost and latency",
    "best": "It has the highest expected quality",
}


def _too_small(context: NDArray[Any], request: ChooseModelRequest) -> Mask:
    searching = context // MCP_WINDOW_PARTS < request.mcp_tokens
    too_small: Mask = context < request.input_tokens - request.mcp_tokens * searching
    return too_small


class Ranking:
    """Its arrays are in the order of `indexes`, which are the candidates' places in the roster."""

    def __init__(
        self,
        roster: Roster,
        indexes: NDArray[np.intp],
        ask: Ask,
        estimates: Estimates,
        seconds: Floats,
        bearing: Bearing | None,
    ) -> None:
        self.roster, self.indexes, self.ask = roster, indexes, ask
        self.quality, self.evidence, self._seconds = estimates.quality, estimates.evidence, seconds
        request = ask.request
        # The place of the session's last model, if it is a candidate.
        self.previous = None
        # A model whose trial has run out of money has no claim to stay.
        trial_over = request.previous.exploring and request.no_exploring
        if (last := roster.index.get(request.previous.model)) is not None and last in indexes and not trial_over:
            self.previous = int(indexes.searchsorted(last))

        tokens = max(request.input_tokens, tradeoff.INPUT_TOKENS) + tradeoff.OUTPUT_TOKENS
        price = tradeoff.blend(roster.input_price[indexes], roster.output_price[indexes], request.input_tokens)
        if self.previous is not None and (prices := roster.entries[indexes[self.previous]].prices):
            cached = min(request.cached_tokens, request.input_tokens)
            price[self.previous] -= (prices.input - prices.cached) * cached / tokens
        self.cost = price * tokens / 1e6

        self.score = self.quality - tradeoff.price_penalty(price, ask.preference, ask.task.complexity)
        self.score -= tradeoff.wait_penalty(seconds, ask.preference)
        self._compacts = _too_small(roster.context[indexes], request)
        self.score -= _COMPACTION_PENALTY * self._compacts
        if ask.settings.prefer_local:
            self.score += _LOCAL_BONUS * roster.local[indexes]
        if ask.task.category == "chat":
            # Any of them will do, and the smallest answers soonest.
            self.score += (0.05 if ask.preference == "best" else -0.01) * roster.strength[indexes]
        if self.previous is not None:
            self.score[self.previous] += self._worth_of_staying()

        self.held_back = self._held_back()
        self.ruled_out: Mask = np.zeros(len(indexes), dtype=bool)
        self.bearing = bearing if bearing and bearing.touched[indexes].any() else None
        # The winners without measured traits and with all of them, where one bears on a candidate.
        self.without_traits = self.with_traits = -1
        if self.bearing:
            self.without_traits = self._winner(self.score, self.ruled_out)
            self.with_traits = self._winner(*self._under(self.bearing.every))
            self.score, self.ruled_out = self._under(self.bearing.acting)
        # The sort is stable, so the settings' order breaks ties.
        self.order: list[int] = np.lexsort((-self.score.round(9), self._tiers(self.ruled_out))).tolist()

    def name(self, place: int) -> str:
        return self.roster.names[int(self.indexes[place])]

    def list_in(self, choice: Choice, places: list[int]) -> None:
        columns = self.indexes, self.quality, self.evidence, self.cost, self._seconds, self.score
        wanted = np.array(places)
        for index, quality, evidence, cost, seconds, score, held_back, ruled_out in zip(
            *(column[wanted].tolist() for column in (*columns, self.held_back, self.ruled_out)), strict=True
        ):
            choice.candidates.add(
                model=self.roster.names[index],
                quality=quality,
                evidence=evidence,
                cost_usd=None if math.isnan(cost) else cost,
                latency_ms=None if math.isnan(seconds) else round(seconds * 1000),
                score=score,
                held_back=_RULED_OUT if ruled_out else _HELD_BACK[held_back],
            )
        choice.more_candidates = len(self.order) - len(places)

    def reason(self) -> str:
        ask, request, first = self.ask, self.ask.request, self.order[0]
        cache = f"cache of {request.cached_tokens:,} tokens" if request.cached_tokens else "cache"
        if ask.falling_back:
            return f"{describe(ask.task)}. It is next in the ranking after {request.failed[-1].model} failed."
        if first == self.previous:
            why = "A follow-up to the same task" if ask.follow_up else f"{describe(ask.task)}, and not worth a switch"
            return f"{why}, so the session stays on this model and keeps its {cache}."
        if len(self.order) == 1:
            return f"{describe(ask.task)}. It is the only candidate."
        grounds = f"{describe(ask.task)}. {_GROUNDS[ask.preference]} of {len(self.order)} candidates"
        if ask.settings.prefer_local and self.roster.local[self.indexes[first]]:
            grounds += ", with local ones preferred"
        if self.previous is not None:
            grounds += f", by enough to leave {request.previous.model} and lose its {cache}"
        return f"{grounds}."

    def _under(self, weights: Weights) -> tuple[Floats, Mask]:
        """The scores, and who is ruled out."""
        request, context = self.ask.request, weights.context[self.indexes]
        score, ruled_out = self.score - weights.penalty[self.indexes], weights.ruled_out[self.indexes]
        if (outgrown := _too_small(context, request) & ~self._compacts).any():
            score -= _COMPACTION_PENALTY * outgrown
            ruled_out |= outgrown & (context < (request.fixed_tokens or request.input_tokens))
        return score, ruled_out

    def _tiers(self, ruled_out: Mask) -> NDArray[np.int_]:
        """A model that is ruled out stays a last resort, ahead of a toy or one that may be blind to the images."""
        return 2 * self.held_back + 3 * ruled_out

    def _winner(self, score: Floats, ruled_out: Mask) -> int:
        tiers = self._tiers(ruled_out)
        return int(np.where(tiers == tiers.min(), score.round(9), -np.inf).argmax())

    def _worth_of_staying(self) -> float:
        request = self.ask.request
        if not request.prompt:
            return 1
        worth = _STAY_BONUS + _PER_DOUBLED_CACHE * math.log2(1 + max(0, request.cached_tokens) / tradeoff.INPUT_TOKENS)
        # Someone who changes the preference, or goes from a named model to "auto", and says "try again" means it.
        previous = request.previous
        same_wish = not previous.named and enum_name(Preference, previous.preference) in ("", self.ask.preference)
        return worth + _FOLLOW_UP_BONUS * (self.ask.follow_up and same_wish)

    def _held_back(self) -> NDArray[np.int_]:
        roster, indexes = self.roster, self.indexes
        held_back = roster.superseded[indexes].astype(int)
        if self.ask.request.needs_images:
            held_back[~roster.sighted[indexes]] = 2
        if self.ask.task.category != "chat":
            held_back[roster.toy[indexes] & (self.evidence < _PROVEN)] = 3
        held_back[roster.free_cloud[indexes]] = 4
        return held_back


def describe(task: Task) -> str:
    if task.category == "chat":
        return "Small talk"
    level = "A hard" if task.complexity >= HARD else "An ordinary" if task.complexity > 0.35 else "A simple"
    return f"{level} {task.category} task"
