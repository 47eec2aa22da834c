"""A 95% interval for a share."""

import math

Z = 1.96


def wilson(hits: int, count: int) -> tuple[float, float]:
    middle = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return max(middle - reach, 0), min(middle + reach, 1)
