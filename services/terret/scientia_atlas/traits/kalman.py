"""A Kalman filter over a trait's windows, which starts afresh where the trait has drifted.

Its process noise goes by elapsed time, and latency, cost and lengths are filtered as logarithms. A rate has Wilson's
interval with a continuity correction, for as many samples as the filter's variance is worth. Other traits have
Student's, with the step of a probe's search added at the top. Where windows scatter more than independent samples
would, the interval and the bar for drift widen to match.

Drift is a difference, either way, between the last few windows and the filter before them. A new probe suite or private
set also starts the filter again, with no alarm. Where a probe ended before the model failed, the value is a lower
bound: one under what is known is ignored, and to pass one is no drift.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from terret.scientia_atlas.traits.definitions import Trait
from terret.scientia_atlas.traits.quantiles import as_normal, share_interval, shares_apart, student
from terret.v1.atlas_parts_pb2 import EvidenceWindow

# A change is looked for at the start of each of this many last windows, so a small one shows as it adds up.
_LOOK_BACK = 8
# How far the windows since then must be from what came before, as a normal deviate.
_ALARM = 3.2
# The contract's measurement noise counts for this many samples beside the spread of the real ones.
_NOISE_SAMPLES = 2
# What windows are assumed to do, scatter as independent samples would, counts for this many beside the real ones.
_CALM_WINDOWS = 4
# A magnitude of 0 has no logarithm.
_SMALLEST = 0.001
_DAY_SECONDS = 86400


class _Batch(NamedTuple):
    """One window's samples, or several's, on the filter's scale."""

    day: float
    size: int
    mean: float
    # The sum of the squared distances from that mean.
    squares: float
    censored: bool
    resolution: float

    def joined(self, other: "_Batch") -> "_Batch":
        count, apart = self.size + other.size, other.mean - self.mean
        return _Batch(
            min(self.day, other.day),
            count,
            self.mean + apart * other.size / count,
            self.squares + other.squares + apart**2 * self.size * other.size / count,
            self.censored or other.censored,
            max(self.resolution, other.resolution),
        )


class _State(NamedTuple):
    day: float
    mean: float
    # How many samples the mean is worth. Its variance is the measurement noise over this.
    worth: float
    # The part of the mean that comes from windows with censored samples.
    censored: float
    # All that the filter has seen since it started.
    seen: _Batch


@dataclass(frozen=True, slots=True)
class Estimate:
    """What is known after a window, in the trait's unit."""

    value: float
    low: float
    high: float
    # On the filter's scale.
    variance: float
    at_least: bool
    samples: int
    # The indexes of the first and the last window that it rests on.
    first: int
    last: int
    # Where that last window raised a drift alarm: the value until then.
    value_before: float | None = None


def course(trait: Trait, windows: Sequence[EvidenceWindow]) -> list[Estimate]:
    """One estimate for each window, oldest first. Every window must have a sample."""
    estimates: list[Estimate] = []
    # Since the filter last started: each window's index and batch, and the state after it.
    steps: list[tuple[int, _Batch, _State]] = []
    # How far each window was from what the filter expected, squared and with the window's index.
    surprises: list[tuple[float, int]] = []
    for index, window in enumerate(windows):
        if steps and window.suite_digest != windows[steps[-1][0]].suite_digest:
            # Other tasks give other results from the same model.
            steps = []
        state = steps[-1][2] if steps else None
        batch = _batch(trait, window, state)
        if batch is None:
            estimates.append(replace(estimates[-1], value_before=None))
            continue
        steps.append((index, batch, _update(trait, state, batch)))
        before = None
        # The two largest may be a real change and the return from it, which must not hide the next.
        start = _change(trait, steps, _ALARM * math.sqrt(_scatter(sorted(surprises)[:-2])))
        if state:
            surprises.append((min(_apart(trait, state, batch) ** 2, 16), index))
        if start:
            earlier = steps[start - 1][2]
            # To find more than a lower bound is to have looked further, and no change in the model.
            if not (_is_bound(earlier) and batch.mean > earlier.mean):
                before = _unscaled(trait, earlier.mean)
            recent, steps, state = steps[start:], [], None
            for place, each, _ in recent:
                state = _update(trait, state, each)
                steps.append((place, each, state))
        first = steps[0][0]
        scatter = _scatter([each for each in surprises if each[1] > first])
        estimates.append(_estimate(trait, steps[-1][2], scatter, first, index, before))
    return estimates


def misfit(trait: Trait, windows: Sequence[EvidenceWindow]) -> float:
    """How badly the trait's two noises predict each window from those before: minus twice the log-likelihood."""
    total, state = 0.0, None
    for window in windows:
        if batch := _batch(trait, window, state):
            if state and trait.type == "rate":
                worth = _worth_at(trait, state, batch.day)
                # A beta-binomial, since a normal distribution misjudges rare failures.
                hits, misses = state.mean * worth + 0.5, (1 - state.mean) * worth + 0.5
                seen = hits + batch.mean * batch.size, misses + (1 - batch.mean) * batch.size
                total += 2 * (_log_beta(hits, misses) - _log_beta(*seen))
            elif state:
                variance = trait.measurement_noise * (1 / _worth_at(trait, state, batch.day) + 1 / batch.size)
                total += math.log(variance) + (batch.mean - state.mean) ** 2 / variance
            state = _update(trait, state, batch)
    return total


def _log_beta(first: float, second: float) -> float:
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)


def measured(trait: Trait, samples: Sequence[float]) -> float:
    """What these samples say by themselves."""
    return _unscaled(trait, sum(scaled(trait, each) for each in samples) / len(samples))


def scaled(trait: Trait, value: float) -> float:
    return math.log(max(value, _SMALLEST)) if trait.type == "magnitude" else value


def _unscaled(trait: Trait, value: float) -> float:
    plain = math.exp(min(value, math.log(trait.most))) if trait.type == "magnitude" else value
    # Rounded, so that a replay on another processor gives the same figures.
    return float(f"{min(max(plain, 0), trait.most):.6g}")


def _batch(trait: Trait, window: EvidenceWindow, state: _State | None) -> _Batch | None:
    """None where the window says nothing new: it has only lower bounds, under what is known already."""
    values = [scaled(trait, each) for each in window.samples] if trait.type == "magnitude" else window.samples[:]
    if state and window.censored:
        censored = set(window.censored)
        values = [each for place, each in enumerate(values) if place not in censored or each >= state.mean - 1e-9]
        if not values:
            return None
    mean = sum(values) / len(values)
    squares = math.dist(values, [mean] * len(values)) ** 2
    censored_left = len(window.censored) > len(window.samples) - len(values)
    return _Batch(window.ended.seconds / _DAY_SECONDS, len(values), mean, squares, censored_left, window.resolution)


def _worth_at(trait: Trait, state: _State, day: float) -> float:
    """The prediction step. It goes by time, so that a burst adds up and old evidence fades however little followed."""
    return 1 / (1 / state.worth + max(day - state.day, 0) * trait.process_noise / trait.measurement_noise)


def _update(trait: Trait, state: _State | None, batch: _Batch) -> _State:
    if state is None:
        return _State(batch.day, batch.mean, batch.size, batch.censored, batch)
    worth = _worth_at(trait, state, batch.day) + batch.size
    gain = batch.size / worth
    mean = state.mean + gain * (batch.mean - state.mean)
    censored = state.censored + gain * (batch.censored - state.censored)
    return _State(max(batch.day, state.day), mean, worth, censored, state.seen.joined(batch))


def _is_bound(state: _State) -> bool:
    return state.censored > 0.05


def _noise(trait: Trait, *batches: _Batch) -> tuple[float, float]:
    """A sample's variance for this subject, and its degrees of freedom."""
    freedom = _NOISE_SAMPLES + sum(batch.size - 1 for batch in batches)
    return (_NOISE_SAMPLES * trait.measurement_noise + sum(batch.squares for batch in batches)) / freedom, freedom


def _scatter(surprises: Sequence[tuple[float, int]]) -> float:
    """How many times more the windows vary than independent samples would. Calls made close together are alike."""
    return max((_CALM_WINDOWS + sum(size for size, _ in surprises)) / (_CALM_WINDOWS + len(surprises)), 1)


def _apart(trait: Trait, earlier: _State, since: _Batch) -> float:
    """How far these samples are from what the filter expected, as a normal deviate."""
    worth = _worth_at(trait, earlier, since.day)
    if trait.type == "rate":
        return shares_apart(earlier.mean, worth, since.mean, since.size)
    noise, freedom = _noise(trait, earlier.seen, since)
    lower, higher = sorted((earlier.mean, since.mean))
    # A coarser search ends lower on the same model.
    if step := max(earlier.seen.resolution, since.resolution):
        lower = scaled(trait, _unscaled(trait, lower) + step)
    return as_normal(max(higher - lower, 0) / math.sqrt(noise * (1 / worth + 1 / since.size)), freedom)


def _change(trait: Trait, steps: Sequence[tuple[int, _Batch, _State]], alarm: float) -> int:
    """The step at which the trait most likely changed, or 0 where noise explains what was seen."""
    found, furthest = 0, alarm
    since = None
    for start in range(len(steps) - 1, max(len(steps) - 1 - _LOOK_BACK, 0), -1):
        since = since.joined(steps[start][1]) if since else steps[start][1]
        if (apart := _apart(trait, steps[start - 1][2], since)) > furthest:
            found, furthest = start, apart
    return found


def _estimate(trait: Trait, state: _State, scatter: float, first: int, last: int, before: float | None) -> Estimate:
    worth = state.worth / scatter
    if trait.type == "rate":
        low, high = share_interval(state.mean, worth)
        # A rate's noise follows from the rate, which is kept off 0 and 1: no count of samples proves either.
        middle = (state.mean * worth + 2) / (worth + 4)
        variance = middle * (1 - middle) / worth
    else:
        noise, freedom = _noise(trait, state.seen)
        variance = noise / worth
        reach = student(freedom) * math.sqrt(variance)
        low, high = state.mean - reach, state.mean + reach
    at_least = _is_bound(state)
    return Estimate(
        value=_unscaled(trait, state.mean),
        low=_unscaled(trait, low),
        high=trait.most if at_least else min(_unscaled(trait, high) + state.seen.resolution, trait.most),
        variance=float(f"{variance:.6g}"),
        at_least=at_least,
        samples=state.seen.size,
        first=first,
        last=last,
        value_before=before,
    )
