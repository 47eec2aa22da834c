"""Says how many tokens a request will be, from its length and from what the provider counted last time."""

from dataclasses import dataclass

# No tokenizer is far outside these multiples of the estimate. A report beyond them is wrong, or of a cut prompt.
LEAST_RATIO = 0.6
_MOST_RATIO = 4.0


@dataclass
class Meter:
    # The provider's count over the estimate, and the estimated size of the text that this was measured on.
    ratio: float = 1.0
    measured: int = 0

    @property
    def caution(self) -> float:
        """For text that has not been counted yet, which may be denser than what has."""
        return max(self.ratio, 1.0)

    def count(self, estimate: int) -> int:
        return round(min(estimate, self.measured) * self.ratio + max(0, estimate - self.measured) * self.caution)

    def correct(self, estimate: int, reported: int) -> None:
        self.ratio = min(max(reported / max(estimate, 1), LEAST_RATIO), _MOST_RATIO)
        self.measured = estimate

    def without(self, removed: int) -> "Meter":
        """After old text has gone."""
        return Meter(self.ratio, max(0, self.measured - removed))
