"""One model as the router knows it: the settings first, then its provider's word, then published data."""

from contextlib import suppress
from dataclasses import dataclass

from terret.foundation.settings import ProviderModel
from terret.router.dialects.base import Dialect, Listed, names_cloud_model
from terret.router.endpoint import Endpoint
from terret.router.prices import FlatPrices, Prices, PublishedPrices
from terret.v1.models_pb2 import Model

# Assumed where nothing states a model's window.
_LOCAL_CONTEXT = 32_768
_CLOUD_CONTEXT = 128_000
_TOY_PARAMETERS = 1_000_000_000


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


def make_entry(endpoint: Endpoint, dialect: Dialect, listed: Listed, configured: ProviderModel | None) -> Entry:
    provider = endpoint.provider
    own = configured or ProviderModel(id=listed.id)
    local = provider.locality == "local" and not listed.remote and not names_cloud_model(listed.id)

    input_price = listed.input_price if own.input_price is None else own.input_price
    output_price = listed.output_price if own.output_price is None else own.output_price
    context = own.context or listed.context
    published = None
    if endpoint.profile.price_list and None in (input_price, output_price, context):
        with suppress(LookupError):
            published = PublishedPrices(endpoint.profile.price_list, listed.id)

    prices: Prices | None = published
    if input_price is not None or output_price is not None or (local and not published):
        rest = published or (FlatPrices(0, 0) if local else None)
        if rest:
            input_price = rest.input if input_price is None else input_price
            output_price = rest.output if output_price is None else output_price
        if input_price is not None and output_price is not None:
            prices = FlatPrices(input_price, output_price, listed.cached_price if own.input_price is None else None)

    context = context or (published and published.context) or (_LOCAL_CONTEXT if local else _CLOUD_CONTEXT)
    model = Model(
        name=f"{provider.name}/{listed.id}",
        provider=provider.name,
        context=min(context, listed.max_context or context),
        tools=listed.tools is not False if own.tools is None else own.tools,
        local=local,
        input_price=prices.input if prices else None,
        output_price=prices.output if prices else None,
        warning=_toy_warning(listed),
    )
    reported = endpoint.profile.reports_cost and own.input_price is None
    return Entry(
        listed.id,
        model,
        endpoint,
        dialect,
        prices,
        reported,
        own.text_calls,
        listed.chat or bool(configured),
        listed,
        configured,
    )


def _toy_warning(listed: Listed) -> str:
    if not listed.parameters or listed.parameters >= _TOY_PARAMETERS:
        return ""
    return (
        f"This model is a toy: with {listed.parameters / 1e6:.0f} million parameters it shows that Terret works, "
        "but it gets most real tasks wrong. For a better one, run `terret models pull qwen3:4b-instruct`, "
        "or add a cloud provider with `terret key`."
    )
