"""One model as the router knows it: the settings first, then its provider's word, then published data.

Published data is used only with a preset. Ollama's cloud models count as cloud by their names (`:cloud`, `-cloud`),
whatever their provider's address.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from terret.foundation import advice
from terret.foundation.settings.models import ProviderModel
from terret.router.dialects.base import Dialect, Listed, names_cloud_model
from terret.router.endpoint import Endpoint
from terret.router.prices import FlatPrices, Prices, PublishedPrices, TieredPrices
from terret.v1.models_pb2 import Model

T = TypeVar("T")

# Assumed where nothing states a model's window.
_LOCAL_CONTEXT = 32_768
_CLOUD_CONTEXT = 128_000
_TOY_PARAMETERS = 1_000_000_000
# Their chat models take images, and their lists do not all say so.
_PRESETS_WITH_IMAGES = ("anthropic", "azure", "gemini", "openai")


@dataclass(frozen=True)
class Entry:
    id: str
    model: Model
    endpoint: Endpoint
    dialect: Dialect
    prices: Prices | None
    # A cost that the provider reports replaces ours, unless the settings give a price.
    trusts_reported_cost: bool
    # Tool calls that it prints as text are run.
    text_calls: bool
    chat: bool
    # What its provider says of it, and what the settings do.
    listed: Listed
    configured: ProviderModel | None
    # False for a pulled model that is to be used only when named, or when a run must stay local.
    by_default: bool = True
    # The managed Ollama's model that the settings name, or that was pulled last.
    preferred: bool = False
    # It is known to. `model.images` is also true where nothing says, so that a user who names it can try.
    takes_images: bool = False
    # It can be held to a JSON Schema. None is unknown.
    schemas: bool | None = None
    # Where each fact that is known comes from: settings, provider, genai-prices, preset or assumed.
    origins: Mapping[str, str] = field(default_factory=dict)


def make_entry(endpoint: Endpoint, dialect: Dialect, listed: Listed, configured: ProviderModel | None) -> Entry:
    provider = endpoint.provider
    own = configured or ProviderModel(id=listed.id)
    local = provider.locality == "local" and not listed.remote and not names_cloud_model(listed.id)
    origins: dict[str, str] = {}

    def fact(name: str, *others: tuple[str, T | None]) -> T | None:
        said = ("settings", getattr(own, name)), ("provider", getattr(listed, name)), *others
        for origin, value in said:
            if value is not None:
                origins[name] = origin
                return value
        return None

    published = None
    if endpoint.profile.price_list and None in (fact("input_price"), fact("output_price"), fact("context")):
        with suppress(LookupError):
            published = PublishedPrices(endpoint.profile.price_list, listed.id)
    free = ("assumed", 0.0 if local else None)
    input_price = fact("input_price", ("genai-prices", published.input if published else None), free)
    output_price = fact("output_price", ("genai-prices", published.output if published else None), free)
    prices: Prices | None = None
    if input_price is not None and output_price is not None:
        prices = _prices(input_price, output_price, origins, own, listed, published)

    assumed = _LOCAL_CONTEXT if local else _CLOUD_CONTEXT
    context = fact("context", ("genai-prices", published.context if published else None), ("assumed", assumed))
    if context and listed.max_context and listed.max_context < context:
        context, origins["context"] = listed.max_context, "provider"
    family: bool | None = provider.preset in _PRESETS_WITH_IMAGES or None
    images: bool | None = fact("images", ("preset", family))
    model = Model(
        name=f"{provider.name}/{listed.id}",
        provider=provider.name,
        dialect=provider.dialect,
        context=context,
        tools=bool(fact("tools", ("assumed", True))),
        local=local,
        input_price=prices.input if prices else None,
        output_price=prices.output if prices else None,
        warning=_toy_warning(listed),
        images=images is not False,
        max_output=fact("max_output"),
        endpoint=endpoint.fingerprint,
    )
    model.declared_context, model.declared_tools = model.context, model.tools
    return Entry(
        listed.id,
        model,
        endpoint,
        dialect,
        prices,
        trusts_reported_cost=endpoint.profile.reports_cost and own.input_price is None,
        text_calls=own.text_calls,
        chat=listed.chat or bool(configured),
        listed=listed,
        configured=configured,
        takes_images=bool(images),
        schemas=fact("schemas"),
        origins=origins,
    )


def _prices(
    input_price: float,
    output_price: float,
    origins: Mapping[str, str],
    own: ProviderModel,
    listed: Listed,
    published: PublishedPrices | None,
) -> Prices:
    """Cache rates and tiers belong with the price that they were stated beside."""
    sources = {origins["input_price"], origins["output_price"]}
    cached, written = own.cached_price, own.cache_write_price
    if published and sources == {"genai-prices"} and cached is None and written is None:
        return published
    if origins["input_price"] == "provider":
        cached = listed.cached_price if cached is None else cached
        written = listed.cache_write_price if written is None else written
    elif published and origins["input_price"] == "genai-prices":
        cached = published.cached if cached is None else cached
        written = published.cache_write if written is None else written
    flat = FlatPrices(input_price, output_price, cached, written)
    if sources == {"provider"} and listed.price_tiers:
        return TieredPrices(flat, [(tier[0], FlatPrices(*tier[1:])) for tier in listed.price_tiers])
    return flat


def _toy_warning(listed: Listed) -> str:
    if not listed.parameters or listed.parameters >= _TOY_PARAMETERS:
        return ""
    return (
        f"This model is a toy: with {listed.parameters / 1e6:.0f} million parameters it shows that Terret works, "
        f"but it gets most real tasks wrong. For a better one, run {advice.pull('qwen3:4b-instruct')}, "
        f"or add a cloud provider with {advice.add_provider()}."
    )
