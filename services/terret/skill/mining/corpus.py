"""Runs as rows of bits in one integer, so that a sequence is matched against all of them at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# How far on from one step of a procedure its next may come.
REACH = 8


@dataclass(frozen=True)
class Trace:
    run_id: str
    session_id: str
    succeeded: bool
    steps: Sequence[str]


class Corpus:
    """A set of places is an integer with a bit for each step of each run, and a gap wider than REACH between runs."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        self.lengths = np.array([len(trace.steps) for trace in traces], dtype=np.int64)
        widths = self.lengths + REACH
        self._starts, self._size = np.cumsum(widths) - widths, int(widths.sum())
        self._at: dict[str, int] = defaultdict(int)
        self._all = self._ends = 0
        for trace, start in zip(traces, self._starts.tolist(), strict=True):
            own: dict[str, int] = defaultdict(int)
            for index, step in enumerate(trace.steps):
                own[step] |= 1 << index
            for step, places in own.items():
                self._at[step] |= places << start
            self._all |= ((1 << len(trace.steps)) - 1) << start
            self._ends |= 1 << (start + len(trace.steps))

    @property
    def steps(self) -> list[str]:
        return sorted(self._at)

    def at(self, step: str) -> int:
        return self._at.get(step, 0)

    def runs(self, places: int) -> int:
        """One bit for each run that has any of the places. The sum carries it to the run's end."""
        return (places + self._all) & self._ends

    def count(self, places: int) -> int:
        return self.runs(places).bit_count()

    def per_run(self, places: int) -> NDArray[np.int64]:
        packed = np.frombuffer(places.to_bytes(self._size // 8 + 1, "little"), np.uint8)
        return np.add.reduceat(np.unpackbits(packed, bitorder="little"), self._starts, dtype=np.int64)

    def having(self, places: int) -> list[Trace]:
        return [self.traces[index] for index in np.flatnonzero(self.per_run(places)).tolist()] if places else []

    def matches(self, steps: Sequence[str]) -> int:
        """Where the sequence ends."""
        places = self.at(steps[0])
        for step in steps[1:]:
            places = self._later(places) & self.at(step)
        return places

    def slots(self, steps: Sequence[str]) -> list[int]:
        """For each index at which a step could be put into the sequence, the places where it would match."""
        after, before = [self._all], [self._all]
        for first, last in zip(steps, reversed(steps), strict=True):
            after.append(self._later(after[-1] & self.at(first)))
            before.append(self._earlier(before[-1] & self.at(last)))
        return [left & right for left, right in zip(after, reversed(before), strict=True)]

    def _later(self, places: int) -> int:
        for shift in 1, 2, 4:
            places |= places << shift
        return places << 1 & self._all

    def _earlier(self, places: int) -> int:
        for shift in 1, 2, 4:
            places |= places >> shift
        return places >> 1 & self._all
