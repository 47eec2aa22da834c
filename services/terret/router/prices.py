"""What a model's tokens cost. Prices are in USD per million tokens.

Reads from a cache, writes to it, tiers for long prompts and times of day are priced where the source of the input price
states them. A price in the settings has no tiers, and one that varies by request is unknown.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from terret.v1.common_pb2 import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class Prices(Protocol):
    """The four rates are those of a short prompt."""

    @property
    def input(self) -> float: ...
    @property
    def output(self) -> float: ...
    @property
    def cached(self) -> float: ...
    @property
    def cache_write(self) -> float: ...

    def cost(self, usage: Usage) -> float: ...

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """No call of up to this size costs more, whatever is cached and at any time of day."""


class FlatPrices:
    def __init__(
        self, input: float, output: float, cached: float | None = None, cache_write: float | None = None
    ) -> None:
        """A cache rate that is not stated is the input's."""
        self.input, self.output = input, output
        self.cached = input if cached is None else cached
        self.cache_write = input if cache_write is None else cache_write

    def cost(self, usage: Usage) -> float:
        fresh, cached, written = _input_parts(usage)
        prompt = fresh * self.input + cached * self.cached + written * self.cache_write
        return (prompt + usage.output_tokens * self.output) / 1e6

    def most(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * max(self.input, self.cached, self.cache_write) + output_tokens * self.output) / 1e6


class TieredPrices:
    """A prompt that reaches a tier's number of tokens puts the whole call at that tier's prices."""

    def __init__(self, base: FlatPrices, tiers: Sequence[tuple[int, FlatPrices]]) -> None:
        self.input, self.output, self.cached, self.cache_write = base.input, base.output, base.cached, base.cache_write
        self.tiers = [(0, base), *sorted(tiers, key=lambda tier: tier[0])]

    def cost(self, usage: Usage) -> float:
        return next(prices for start, prices in reversed(self.tiers) if usage.input_tokens >= start).cost(usage)

    def most(self, input_tokens: int, output_tokens: int) -> float:
        return max(prices.most(input_tokens, output_tokens) for start, prices in self.tiers if input_tokens >= start)


class PublishedPrices:
    """From genai-prices' offline data, with its tiers and times of day. Raises LookupError for an unknown model."""

    def __init__(self, price_list: str, model_id: str) -> None:
        # Imported here because it takes half a second and 50 MB, which local models never need.
        import genai_prices

        self._usage = genai_prices.Usage
        self._found = genai_prices.calc_price(self._usage(input_tokens=0), model_id, provider_id=price_list)
        self.context = self._found.model.context_window
        now = _rates(self._found.model_price, 0)
        self.input, self.output, self.cached, self.cache_write = now.input, now.output, now.cached, now.cache_write
        if not self.input and not self.output:
            # The data lists some models without a price for tokens, which does not make them free.
            raise LookupError(model_id)
        # The library's own arithmetic is too slow to bound every model on every turn.
        possible = _possible(self._found.model)
        tiers = [(start, _rates(price, start)) for price in possible for start in _tier_starts(price)]
        self._bound = TieredPrices(now, tiers)
        self._request_fee = max(_rate(price, "requests_kcount", 0) or 0 for price in possible) / 1000

    def cost(self, usage: Usage) -> float:
        _, cached, written = _input_parts(usage)
        used = self._usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=written,
            output_tokens=usage.output_tokens,
        )
        return float(self._found.model.calc_price(used, self._found.provider).total_price)

    def most(self, input_tokens: int, output_tokens: int) -> float:
        return self._bound.most(input_tokens, output_tokens) + self._request_fee


def _input_parts(usage: Usage) -> tuple[int, int, int]:
    """The tokens that were read afresh, read from the cache and written to it. A provider's counts may not add up."""
    cached = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - cached)
    return usage.input_tokens - cached - written, cached, written


def _possible(model: "ModelInfo") -> list["ModelPrice"]:
    """The prices that can apply from now on. A later one in the list overrides an earlier one."""
    from genai_prices.types import TimeOfDateConstraint

    if not isinstance(model.prices, list):
        return [model.prices]
    possible = []
    for each in reversed(model.prices):
        possible.append(each.prices)
        when = each.constraint
        if when is None or (not isinstance(when, TimeOfDateConstraint) and when.active(datetime.now(UTC))):
            break
    return possible


def _tier_starts(price: "ModelPrice") -> set[int]:
    return {0} | {tier.start + 1 for rate in vars(price).values() for tier in getattr(rate, "tiers", ())}


def _rates(price: "ModelPrice", input_tokens: int) -> FlatPrices:
    keys = "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"
    fresh, output, cached, written = (_rate(price, key, input_tokens) for key in keys)
    return FlatPrices(fresh or 0, output or 0, cached, written)


def _rate(price: "ModelPrice", key: str, input_tokens: int) -> float | None:
    from genai_prices import types

    rate = getattr(price, key)
    if isinstance(rate, types.TieredPrices):
        rate = next((tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start), rate.base)
    return None if rate is None else float(rate)
