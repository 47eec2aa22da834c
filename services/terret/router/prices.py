"""What a model's tokens cost."""

from dataclasses import dataclass
from typing import Protocol

from terret.v1.common_pb2 import Usage


class Prices(Protocol):
    # USD per million tokens.
    @property
    def input(self) -> float: ...
    @property
    def output(self) -> float: ...

    def cost(self, usage: Usage) -> float: ...


@dataclass(frozen=True)
class FlatPrices:
    input: float
    output: float
    cached: float | None = None

    def cost(self, usage: Usage) -> float:
        cached = usage.cached_tokens * (self.input if self.cached is None else self.cached)
        fresh = (usage.input_tokens - usage.cached_tokens) * self.input
        return (fresh + cached + usage.output_tokens * self.output) / 1e6


class PublishedPrices:
    """From genai-prices' offline data, with its tiers and times of day. Raises LookupError for an unknown model."""

    def __init__(self, price_list: str, model_id: str) -> None:
        # Imported here because it takes half a second and 50 MB, which local models never need.
        import genai_prices

        self._usage = genai_prices.Usage
        self._model = genai_prices.calc_price(self._usage(input_tokens=0), model_id, provider_id=price_list)
        self.context = self._model.model.context_window
        self.input = round(self.cost(Usage(input_tokens=1000)) * 1000, 9)
        self.output = round(self.cost(Usage(output_tokens=1000)) * 1000, 9)
        if not self.input and not self.output:
            # The data lists some models without a price for tokens, which does not make them free.
            raise LookupError(model_id)

    def cost(self, usage: Usage) -> float:
        used = self._usage(
            input_tokens=usage.input_tokens, cache_read_tokens=usage.cached_tokens, output_tokens=usage.output_tokens
        )
        return float(self._model.model.calc_price(used, self._model.provider).total_price)
