"""How much quality a lower price or a shorter wait is worth.

Both count by ratio: each doubling must buy a fixed gain in quality. So the rule is the same at any scale of prices,
and two priced models keep their order whatever else is on offer.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from terret.router.choice.classify import HARD

Floats = NDArray[np.float64]
_Price = TypeVar("_Price", float, Floats)

PER_DOUBLED_PRICE = {"cheapest": 0.2, "balanced": 0.03, "best": 0.0005}
_PER_DOUBLED_WAIT = {"cheapest": 0.01, "balanced": 0.01, "best": 0.0005}

# A call is taken to be at least this big, since a turn grows as it goes.
INPUT_TOKENS, OUTPUT_TOKENS = 4000, 1000
# A ratio needs a price above zero, and an unknown one is more safely taken as high. In USD per million tokens.
_FREE, _UNKNOWN = 0.05, 10.0
# Nobody minds a wait below this.
_PROMPT_SECONDS = 2.0


def blend(input_price: _Price, output_price: _Price, input_tokens: int = 0) -> _Price:
    """One price per million tokens, for a call with this much input."""
    tokens = max(input_tokens, INPUT_TOKENS)
    return (input_price * tokens + output_price * OUTPUT_TOKENS) / (tokens + OUTPUT_TOKENS)


def price_penalty(prices: Floats, preference: str, complexity: float = 0) -> Floats:
    """The quality that each model must make up for, beside the cheapest. NaN is an unknown price.

    A model's score is its quality less this.
    """
    paid = prices[prices > 0]
    counted = prices
    if paid.size < prices.size:
        paid.sort()
        free, unknown = (
            (min(_FREE, paid[0] / 2), max(_UNKNOWN, paid[paid.size // 2])) if paid.size else (_FREE, _UNKNOWN)
        )
        counted = np.where(prices > 0, prices, np.where(prices == 0, free, unknown))
    # A hard task done badly wastes more of a person's time, and is slower to be found out.
    stakes = 2 if complexity >= HARD and preference == "balanced" else 1
    penalty: Floats = PER_DOUBLED_PRICE[preference] / stakes * np.log2(counted / counted.min())
    return penalty


def wait_penalty(seconds: Floats, preference: str) -> Floats:
    """NaN is a model that has not been timed, which counts as an average one."""
    doublings = np.log2(np.maximum(seconds / _PROMPT_SECONDS, 1))
    untimed = np.isnan(doublings)
    timed = doublings[~untimed]
    doublings[untimed] = timed.sum() / max(timed.size, 1)
    return _PER_DOUBLED_WAIT[preference] * doublings
