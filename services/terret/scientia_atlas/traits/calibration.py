"""Fits a trait's two noises to evidence, starting from 0.1 and 0.005.

The values in contracts/traits.json were fitted to simulated endpoints, whose levels and rates of change are assumptions
in tests/support/evidence.py. `make bench ARGS=traits` fits them again.
"""

from collections.abc import Sequence
from itertools import pairwise

from terret.scientia_atlas.traits.definitions import Trait
from terret.scientia_atlas.traits.kalman import course, misfit, scaled
from terret.v1.atlas_parts_pb2 import EvidenceWindow

_MEASUREMENT_NOISE = 0.1
_PROCESS_NOISE = 0.005
_LEAST_NOISE = 1e-6


def calibrate(trait: Trait, histories: Sequence[Sequence[EvidenceWindow]]) -> Trait:
    """Each history is one subject's windows, oldest first. What the evidence cannot tell stays where it started."""
    stretches = [stretch for history in histories for stretch in _between_drifts(trait, history)]
    # The measurement noise is the spread within windows, which no change between them enters.
    squares, freedom = _MEASUREMENT_NOISE, 1
    for window in (window for stretch in stretches for window in stretch if not window.censored):
        values = [scaled(trait, each) for each in window.samples]
        mean = sum(values) / len(values)
        squares, freedom = squares + sum((each - mean) ** 2 for each in values), freedom + len(values) - 1

    def with_noise(process: float) -> Trait:
        noises = {"measurement_noise": max(squares / freedom, _LEAST_NOISE), "process_noise": process}
        return trait.model_copy(update={name: float(f"{noise:.2g}") for name, noise in noises.items()})

    def cost(process: float) -> float:
        tried = with_noise(process)
        return sum(misfit(tried, stretch) for stretch in stretches)

    # The process noise is the one that predicts the windows best, found in ever smaller steps.
    best, least = _PROCESS_NOISE, cost(_PROCESS_NOISE)
    for step in 4, 1 / 4, 1.5, 1 / 1.5:
        while best * step >= _LEAST_NOISE and (tried := cost(best * step)) < least - 0.1:
            best, least = best * step, tried
    return with_noise(best)


def _between_drifts(trait: Trait, history: Sequence[EvidenceWindow]) -> list[Sequence[EvidenceWindow]]:
    """A jump restarts the filter, so it is no part of the process noise. It is found with the starting noises."""
    start = trait.model_copy(update={"measurement_noise": _MEASUREMENT_NOISE, "process_noise": _PROCESS_NOISE})
    cuts = sorted({estimate.first for estimate in course(start, history)} | {len(history)})
    return [history[begin:end] for begin, end in pairwise(cuts)]
