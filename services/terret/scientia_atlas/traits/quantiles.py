"""The distributions behind a profile's interval and its test for drift."""

import math

from terret.foundation.intervals import Z

# Student's t at 97.5%, for the degrees of freedom at which the series below is not yet exact enough.
_FEW = (12.706, 4.303, 3.182)


def student(freedom: float) -> float:
    """The factor for a 95% interval whose variance was itself estimated."""
    if freedom < len(_FEW) + 1:
        return _FEW[max(int(freedom), 1) - 1]
    terms = (Z**3 + Z) / 4, (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96, (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384
    return Z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def as_normal(t: float, freedom: float) -> float:
    """The normal deviate that is as rare as Student's `t`, by Wallace's approximation."""
    return (8 * freedom + 1) / (8 * freedom + 3) * math.sqrt(freedom * math.log1p(t * t / freedom))


def share_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's, corrected for continuity. Without that it covers as little as 84% near 0 and 1."""

    def bound(side: int) -> float:
        shifted = share + side / (2 * count)
        if not 0 < shifted < 1:
            return float(side > 0)
        reach = Z * math.sqrt(shifted * (1 - shifted) / count + Z**2 / (4 * count**2))
        return (shifted + Z**2 / (2 * count) + side * reach) / (1 + Z**2 / count)

    return bound(-1), bound(1)


def shares_apart(first: float, first_count: float, second: float, second_count: float) -> float:
    """How far apart two shares are, as a normal deviate. The likelihood ratio stays right near 0 and 1."""
    count = first_count + second_count
    both = (first * first_count + second * second_count) / count
    gained = count * _entropy(both) - first_count * _entropy(first) - second_count * _entropy(second)
    return math.sqrt(2 * gained) if gained > 0 else 0


def _entropy(share: float) -> float:
    return -share * math.log(share) - (1 - share) * math.log1p(-share) if 0 < share < 1 else 0
