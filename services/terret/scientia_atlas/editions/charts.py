"""A trait's results on one axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from terret.scientia_atlas.traits.definitions import Trait
from terret.v1.atlas_parts_pb2 import Profile

# A logarithmic axis has no 0.
_SMALLEST = 0.001


@dataclass(frozen=True)
class Axis:
    trait: Trait
    marks: Sequence[float]

    def place(self, value: float) -> float:
        least, most = self.marks[0], self.marks[-1]
        value = min(max(value, least), most)
        if self.trait.type == "magnitude":
            return round(math.log(value / least) / math.log(most / least), 3)
        return round(value / most, 3)

    def ticks(self) -> list[tuple[float, str]]:
        return [
            (self.place(mark), f"{mark:.0%}" if self.trait.type == "rate" else abridged(mark)) for mark in self.marks
        ]

    def shade(self, value: float) -> int:
        share = value if self.trait.type == "rate" else self.place(value)
        good = share if self.trait.direction == "higher" else 1 - share
        # Most rates are near their best, and that is where a difference matters.
        return min(4, int(5 * (good**3 if self.trait.type == "rate" else good)))


def axis_for(trait: Trait, profiles: Sequence[Profile]) -> Axis:
    top = max(each.value * 1.15 if each.at_least else each.high for each in profiles)
    if trait.type == "magnitude":
        bottom = max(min(each.low for each in profiles), 1 if trait.unit == "tokens" else _SMALLEST)
        for steps in (1, 2, 5), (1, 3), (1,):
            ladder = [step * 10.0**power for power in range(-3, 13) for step in steps]
            first = max(index for index, mark in enumerate(ladder[:-1]) if mark <= bottom)
            last = next((index for index, mark in enumerate(ladder) if mark >= top), len(ladder) - 1)
            marks = ladder[first : max(last, first + 1) + 1]
            if len(marks) <= 6:
                break
        return Axis(trait, marks)
    if trait.type == "rate":
        step = next((each for each in (0.05, 0.1) if trait.direction == "lower" and 4 * each >= top), 0.25)
    else:
        step = next((each for each in (1, 2, 3, 4, 5, 10, 25, 50) if 4 * each >= top), math.ceil(top / 4))
    return Axis(trait, [step * index for index in range(5)])


def figure(value: float, trait: Trait) -> str:
    """Without its unit, but for a percentage."""
    if trait.type == "rate":
        return f"{100 * value:.1f}%"
    if trait.type == "count":
        return f"{value:.1f}"
    return f"{value:,.0f}" if value >= 100 or trait.unit == "tokens" else f"{value:.3g}"


def abridged(value: float) -> str:
    value = float(f"{value:.3g}")
    size, letter = next(((size, letter) for size, letter in ((1e6, "M"), (1e3, "k")) if value >= size), (1, ""))
    return f"{value / size:g}{letter}"
