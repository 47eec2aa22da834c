"""A Kalman filter over a trait's windows, which starts afresh where the trait has drifted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from terret.scientia_atlas.traits.definitions import Trait
from terret.scientia_atlas.traits.quantiles import as_normal, share_interval, shares_apart, student
from terret.v1.atlas_parts_pb2 import EvidenceWindow

# A change is looked for at the start of each of this many last windows, so a small one shows as it adds up.
_LOOK_BACK = 8
# How far the windows since then must be from what came before, as a normal deviate.
_ALARM = 3.2
# The contract's measurement noise counts for this many samples beside the spread of the real ones.
_NOISE_SAMPLES = 2
# A magnitude of 0 has no logarithm.
_SMALLEST = 0.001
_DAY_SECONDS = 86400


@dataclass(frozen=True, slots=True)
class _Batch:
    """One window's samples, or several's, on the filter's scale."""

    day: float
    count: int
    mean: float
    # The sum of the squared distances from that mean.
    squares: float
    censored: bool
    resolution: float

    def joined(self, other: "_Batch") -> "_Batch":
        count, apart = self.count + other.count, other.mean - self.mean
        return _Batch(
            min(self.day, other.day),
            count,
            self.mean + apart * other.count / count,
            self.squares + other.squares + apart**2 * self.count * other.count / count,
            self.censored or other.censored,
            max(self.resolution, other.resolution),
        )


@dataclass(frozen=True, slots=True)
class _State:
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
        if start := _change(trait, steps):
            earlier = steps[start - 1][2]
            # To find more than a lower bound is to have looked further, and no change in the model.
            if not (_is_bound(earlier) and batch.mean > earlier.mean):
                before = _unscaled(trait, earlier.mean)
            recent, steps, state = steps[start:], [], None
            for place, each, _ in recent:
                state = _update(trait, state, each)
                steps.append((place, each, state))
        estimates.append(_estimate(trait, steps[-1][2], steps[0][0], index, before))
    return estimates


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
    values = [scaled(trait, each) for each in window.samples]
    if state and window.censored:
        censored = set(window.censored)
        values = [each for place, each in enumerate(values) if place not in censored or each >= state.mean - 1e-9]
        if not values:
            return None
    mean = sum(values) / len(values)
    squares = sum((each - mean) ** 2 for each in values)
    censored_left = len(window.censored) > len(window.samples) - len(values)
    return _Batch(window.ended.seconds / _DAY_SECONDS, len(values), mean, squares, censored_left, window.resolution)


def _worth_at(trait: Trait, state: _State, day: float) -> float:
    """The prediction step. It goes by time, so that a burst adds up and old evidence fades however little followed."""
    return 1 / (1 / state.worth + max(day - state.day, 0) * trait.process_noise / trait.measurement_noise)


def _update(trait: Trait, state: _State | None, batch: _Batch) -> _State:
    if state is None:
        return _State(batch.day, batch.mean, batch.count, batch.censored, batch)
    worth = _worth_at(trait, state, batch.day) + batch.count
    gain = batch.count / worth
    mean = state.mean + gain * (batch.mean - state.mean)
    censored = state.censored + gain * (batch.censored - state.censored)
    return _State(max(batch.day, state.day), mean, worth, censored, state.seen.joined(batch))


def _is_bound(state: _State) -> bool:
    return state.censored > 0.05


def _noise(trait: Trait, *batches: _Batch) -> tuple[float, float]:
    """A sample's variance for this subject, and its degrees of freedom."""
    freedom = _NOISE_SAMPLES + sum(batch.count - 1 for batch in batches)
    return (_NOISE_SAMPLES * trait.measurement_noise + sum(batch.squares for batch in batches)) / freedom, freedom


def _change(trait: Trait, steps: Sequence[tuple[int, _Batch, _State]]) -> int:
    """The step at which the trait most likely changed, or 0 where noise explains what was seen."""
    found, furthest = 0, _ALARM
    since = None
    for start in range(len(steps) - 1, max(len(steps) - 1 - _LOOK_BACK, 0), -1):
        since = since.joined(steps[start][1]) if since else steps[start][1]
        earlier = steps[start - 1][2]
        worth = _worth_at(trait, earlier, since.day)
        if trait.type == "rate":
            apart = shares_apart(earlier.mean, worth, since.mean, since.count)
        else:
            noise, freedom = _noise(trait, earlier.seen, since)
            lower, higher = sorted((earlier.mean, since.mean))
            # A coarser search ends lower on the same model.
            step = max(earlier.seen.resolution, since.resolution)
            gap = higher - scaled(trait, _unscaled(trait, lower) + step) if step else higher - lower
            apart = as_normal(max(gap, 0) / math.sqrt(noise * (1 / worth + 1 / since.count)), freedom)
        if apart > furthest:
            found, furthest = start, apart
    return found


def _estimate(trait: Trait, state: _State, first: int, last: int, before: float | None) -> Estimate:
    if trait.type == "rate":
        low, high = share_interval(state.mean, state.worth)
        # A rate's noise follows from the rate, which is kept off 0 and 1: no count of samples proves either.
        middle = (state.mean * state.worth + 2) / (state.worth + 4)
        variance = middle * (1 - middle) / state.worth
    else:
        noise, freedom = _noise(trait, state.seen)
        variance = noise / state.worth
        reach = student(freedom) * math.sqrt(variance)
        low, high = state.mean - reach, state.mean + reach
    at_least = _is_bound(state)
    return Estimate(
        value=_unscaled(trait, state.mean),
        low=_unscaled(trait, low),
        high=trait.most if at_least else min(_unscaled(trait, high) + state.seen.resolution, trait.most),
        variance=float(f"{variance:.6g}"),
        at_least=at_least,
        samples=state.seen.count,
        first=first,
        last=last,
        value_before=before,
    )
