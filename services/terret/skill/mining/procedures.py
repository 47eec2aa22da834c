"""Finds the sequences of steps that recur in successful runs more often than chance would have them.

Chance is each run's own steps in a random order. So steps that are merely common, or often seen together, are no
procedure. Sequences grow from pairs, a step at a time, for as long as that makes them less likely by chance.

A run is successful if it completed, passed its task's check if it has one, and is neither rated bad nor undone. Up to
seven other steps may stand between two of a procedure's. The search is greedy, and can miss one.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from heapq import nlargest

import numpy as np
from numpy.typing import NDArray

from terret.skill.mining.corpus import REACH, Corpus, Trace
from terret.skill.mining.steps import MAX_STEPS, is_look, is_routine, is_trivial, telling

MIN_SESSIONS = 3
MIN_LENGTH = 3
MAX_LENGTH = 20
MAX_PROCEDURES = 20
# The chance that is accepted, after allowing for all the sequences that might have been found.
_BAR = -math.log(0.05)
# These bound the search: the commonest steps, the pairs that are grown, and the next steps that are weighed.
_MAX_ALPHABET = 200
_MAX_SEEDS = 120
_MAX_TRIED = 12

Steps = tuple[str, ...]


@dataclass(frozen=True)
class Procedure:
    steps: Steps
    # Those that followed it, with or without success.
    runs: Sequence[Trace]

    @property
    def recurs(self) -> bool:
        return len({run.session_id for run in self.runs if run.succeeded}) >= MIN_SESSIONS

    def is_like(self, other: "Procedure") -> bool:
        """Whether they have nearly the same steps, in any order, or are two views of the same runs."""
        mine, theirs = telling(self.steps), telling(other.steps)
        shared, (fewer, more) = len(mine & theirs), sorted((len(mine), len(theirs)))
        if shared >= max(0.75 * fewer, 0.5 * more):
            return True
        own, others = ({run.run_id for run in each.runs} for each in (self, other))
        both = len(own & others)
        return both > 0.8 * len(own | others) or (shared >= 0.5 * fewer and both > 0.7 * len(own))


def mine(traces: Sequence[Trace]) -> list[Procedure]:
    """Distinct procedures, the least likely by chance first."""
    successes = [trace for trace in traces if trace.succeeded]
    if len(successes) < MIN_SESSIONS:
        return []
    corpus, found = Corpus(traces), list[Procedure]()
    for steps in _Search(Corpus(successes)).significant():
        procedure = Procedure(steps, followers(corpus, steps))
        # One that succeeds less than half as often as other work is nothing to teach.
        works = sum(run.succeeded for run in procedure.runs) / len(procedure.runs) >= len(successes) / len(traces) / 2
        if works and procedure.recurs and not any(map(procedure.is_like, found)):
            found.append(procedure)
    return found[:MAX_PROCEDURES]


def followers(corpus: Corpus, steps: Steps) -> list[Trace]:
    """A run may leave out the steps that only look, or one routine step, or any one of five or more."""
    variants = [tuple(step for step in steps if not is_look(step))]
    variants += [_without(steps, index) for index, step in enumerate(steps) if len(steps) >= 5 or is_routine(step)]
    places = corpus.matches(steps)
    for variant in variants:
        if len(variant) >= MIN_LENGTH and not is_trivial(variant):
            places |= corpus.matches(variant)
    return corpus.having(places)


def _without(steps: Steps, index: int) -> Steps:
    return steps[:index] + steps[index + 1 :]


class _Search:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        runs = {step: corpus.runs(corpus.at(step)) for step in corpus.steps}
        common = [step for step in runs if runs[step].bit_count() >= MIN_SESSIONS]
        self._runs = {step: runs[step] for step in nlargest(_MAX_ALPHABET, common, lambda s: runs[s].bit_count())}
        self._counts = {step: corpus.per_run(corpus.at(step)) for step in self._runs}
        # How many runs each step shares with each other.
        self._beside = {
            step: np.array([(own & other).bit_count() for other in self._runs.values()])
            for step, own in self._runs.items()
        }
        self._supports = np.array([own.bit_count() for own in self._runs.values()])
        self._scores: dict[Steps, float] = {}
        self._grown: dict[Steps, Steps] = {}

    def significant(self) -> list[Steps]:
        found: dict[Steps, None] = {}
        seeds = 0
        for first, second in self._pairs():
            if any(first in steps and second in steps[steps.index(first) :] for steps in found):
                continue
            steps = self._pruned(self._grow((first, second)))
            if len(steps) >= MIN_LENGTH and self._score(steps) >= _BAR:
                found[steps] = None
            if (seeds := seeds + 1) == _MAX_SEEDS:
                break
        return sorted((steps for steps in found if not is_trivial(steps)), key=self._score, reverse=True)

    def _pairs(self) -> list[tuple[str, str]]:
        """Those that come more often in this order than in the other. Routine steps alone start nothing."""
        corpus, counts = self._corpus, Counter[tuple[str, str]]()
        for first in self._runs:
            after = corpus.slots([first])[1]
            for second in self._runs:
                counts[first, second] = corpus.count(after & corpus.at(second))
        leaning = {
            pair: (count - counts[pair[::-1]]) / math.sqrt(count + counts[pair[::-1]])
            for pair, count in counts.items()
            if count >= MIN_SESSIONS and count > counts[pair[::-1]] and telling(pair)
        }
        return sorted(leaning, key=leaning.__getitem__, reverse=True)

    def _grow(self, steps: Steps) -> Steps:
        if steps not in self._grown:
            best = max(self._longer(steps), key=self._score, default=steps)
            better = self._score(best) > self._score(steps) or len(best) == MIN_LENGTH > len(steps)
            self._grown[steps] = self._grow(best) if better else steps
        return self._grown[steps]

    def _longer(self, steps: Steps) -> list[Steps]:
        if len(steps) == MAX_LENGTH:
            return []
        corpus, supports = self._corpus, {}
        runs = corpus.runs(corpus.matches(steps))
        least = max(MIN_SESSIONS, runs.bit_count() // 4)
        possible = [step for step, own in self._runs.items() if (own & runs).bit_count() >= least]
        for index, slot in enumerate(corpus.slots(steps)):
            for step in possible:
                if step not in steps[max(index - 1, 0) : index + 1]:
                    supports[(*steps[:index], step, *steps[index:])] = corpus.count(slot & corpus.at(step))
        return [longer for longer in nlargest(_MAX_TRIED, supports, supports.__getitem__) if supports[longer] >= least]

    def _pruned(self, steps: Steps) -> Steps:
        """Without the steps that only ride on the others' order, as any step would on read, edit and test."""
        while len(steps) >= MIN_LENGTH:
            riders = [_without(steps, index) for index in range(len(steps)) if self._rides(steps, index)]
            if not riders:
                break
            steps = max(riders, key=self._score)
        return steps

    def _rides(self, steps: Steps, index: int) -> bool:
        rest = _without(steps, index)
        if all(map(is_routine, rest)):
            stands_alone = self._support(rest) > 2 * self._support(steps)
        else:
            stands_alone = len(rest) >= MIN_LENGTH and self._score(rest) > self._score(steps)
        return stands_alone and not self._keeps_its_place(steps, index)

    def _support(self, steps: Steps) -> int:
        return self._corpus.count(self._corpus.matches(steps))

    def _keeps_its_place(self, steps: Steps, index: int) -> bool:
        """Whether the step is where it is more often than by chance, with the others held in place."""
        corpus, step = self._corpus, steps[index]
        slot = corpus.slots(_without(steps, index))[index]
        free = np.maximum(corpus.lengths - len(steps) + 1, 1)
        chances = 1 - (1 - np.minimum(corpus.per_run(slot) / free, 1)) ** self._counts[step]
        surprise = _surprise(chances, corpus.count(slot & corpus.at(step)))
        return surprise - math.log(len(self._runs) * len(steps)) >= _BAR

    def _score(self, steps: Steps) -> float:
        """Minus the logarithm of the chance of so many matches, for this sequence or any of its rivals."""
        if steps not in self._scores:
            support = self._support(steps)
            # The matches that a shuffled run has on average, which is no less than its chance of having one.
            expected = _match_chances(len(steps))[self._corpus.lengths]
            for step, times in Counter(steps).items():
                for taken in range(times):
                    expected = expected * np.maximum(self._counts[step] - taken, 0)
            self._scores[steps] = _surprise(np.minimum(expected, 1), support) - self._log_rivals(steps, support)
        return self._scores[steps]

    def _log_rivals(self, steps: Collection[str], support: int) -> float:
        """How many sequences of this length have steps that meet often enough to do as well."""
        rarest = min(steps, key=lambda step: self._runs[step].bit_count())
        firsts = max(int((self._supports >= support).sum()), 1)
        company = max(int((self._beside[rarest] >= support).sum()), len(steps))
        return math.log(max(firsts / company, 1) * math.perm(company, len(steps)))


@cache
def _match_chances(length: int) -> NDArray[np.float64]:
    """By a run's length: the chance that so many of its steps, placed at random, are in order and within reach."""
    spans = np.ones(1)
    for _ in range(length - 1):
        spans = np.convolve(spans, [0] + [1] * REACH)
    ways = [spans[:size] @ (size - np.arange(len(spans[:size]))) for size in range(MAX_STEPS + 1)]
    return np.array([count / max(math.perm(size, length), 1) for size, count in enumerate(ways)])


def _surprise(chances: NDArray[np.float64], seen: int) -> float:
    """Minus the logarithm of the chance of `seen` or more. A binomial with the same mean has the heavier tail."""
    runs, mean = int(np.count_nonzero(chances)), float(chances.sum())
    if seen <= mean or not runs:
        return 0
    chance, seen = mean / runs, min(seen, runs)
    exactly = math.lgamma(runs + 1) - math.lgamma(seen + 1) - math.lgamma(runs - seen + 1) + seen * math.log(chance)
    if seen == runs:
        return -exactly
    # Each further term of the tail is at most this share of the one before.
    ratio = (runs - seen) / (seen + 1) * chance / (1 - chance)
    return max(-exactly - (runs - seen) * math.log1p(-chance) + math.log1p(-ratio), 0)
