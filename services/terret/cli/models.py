"""`terret models list` and `show`."""

import textwrap
from collections.abc import Sequence

from terret.cli.choices import effect_line
from terret.cli.connection import connect
from terret.cli.listing import print_fields, print_json, print_table, remark
from terret.cli.text import count, dollars, one_line, round_tokens
from terret.foundation.errors import Kind, TerretError
from terret.v1 import catalog_pb2
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse, ModelDetails, ProviderInfo, ShowModelRequest
from terret.v1.models_pb2 import Model

_SCREENFUL = 40
_PROVIDER_ORIGINS = {
    catalog_pb2.PROVIDER_ORIGIN_SETTINGS: "from config.toml",
    catalog_pb2.PROVIDER_ORIGIN_FOUND: "found on this machine",
    catalog_pb2.PROVIDER_ORIGIN_ADDED: "added with `terret models add`",
    catalog_pb2.PROVIDER_ORIGIN_MANAGED: "run by Terret",
}
_FACT_ORIGINS = {
    "settings": "from the settings",
    "provider": "from the provider",
    "genai-prices": "from genai-prices",
    "preset": "from the preset",
    "assumed": "assumed",
    "atlas": "by a measured trait",
}


def price(model: Model) -> str:
    if not (model.HasField("input_price") and model.HasField("output_price")):
        return "price unknown"
    return (
        f"${model.input_price:g} in, ${model.output_price:g} out" if model.input_price or model.output_price else "free"
    )


def describe_provider(provider: ProviderInfo) -> str:
    preset = f"preset {provider.preset}, " if provider.preset else ""
    return f"{'local' if provider.local else 'cloud'}, {preset}{provider.dialect} at {provider.address}"


def print_models(models: Sequence[Model], *, with_use: bool = True) -> None:
    header = ["MODEL", "WHERE", "CONTEXT", "TOOLS", "PER MILLION TOKENS", "CALLS", "SPENT"]
    rows = [
        [
            model.name,
            "local" if model.local else "cloud",
            round_tokens(model.context),
            "native" if model.tools else "constrained",
            price(model),
            f"{model.calls:,}",
            dollars(model.spent_usd) if model.HasField("input_price") or model.spent_usd else "",
        ]
        for model in models
    ]
    columns = len(header) if with_use else header.index("CALLS")
    print_table(header[:columns], [row[:columns] for row in rows])


async def list_models(search: str, provider: str, local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        request = ListModelsRequest(local_only=local_only, search=search, provider=provider)
        listed = await client.call(request, ListModelsResponse)
    notes = [*listed.warnings, *(each.problem for each in listed.problems)]
    if as_json:
        print_json(listed.models)
    elif listed.models:
        print_models(listed.models)
        notes += [f"{model.name}: {model.warning}" for model in listed.models if model.warning]
        notes += [effect_line(effect) for model in listed.models for effect in model.effects if effect.acting]
        notes += [f"{subject}: {problem}" for subject, problem in model_problems(listed)]
        if len(listed.models) > _SCREENFUL:
            notes.append(f"{len(listed.models):,} models. `terret models list WORD` or --provider NAME narrows them.")
    elif listed.barred:
        notes.append("None that you may use.")
    elif search:
        notes.append(f"No model has {search!r} in its name.")
    else:
        notes.append("No models. `terret models add` adds a provider, and `terret doctor` looks for faults.")
    if listed.local_only and not local_only:
        notes.append("Cloud models are left out, since privacy.local_only is set.")
    if listed.barred:
        notes.append(f"Left out: {listed.barred:,} that an admin has not allowed (policy.allowed_models).")
    for note in dict.fromkeys(notes):
        remark(note)


def model_problems(listed: ListModelsResponse) -> list[tuple[str, str]]:
    """Each problem once, after the models that it afflicts. Those of a provider's list are not repeated."""
    told = {each.problem for each in listed.problems}
    afflicted: dict[str, list[str]] = {}
    for model in listed.models:
        if model.problem and model.problem not in told:
            afflicted.setdefault(model.problem, []).append(model.name)
    return [(f"{first} and {len(rest):,} more" if rest else first, why) for why, (first, *rest) in afflicted.items()]


async def show(name: str, local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        try:
            details = await client.call(ShowModelRequest(name=name, local_only=local_only), ModelDetails)
        except TerretError as error:
            if error.kind is not Kind.NOT_FOUND or "/" in name:
                raise
            try:
                listed = await client.call(ListModelsRequest(provider=name, local_only=local_only), ListModelsResponse)
            except TerretError:
                raise error from None
            _show_provider(listed, as_json)
            return
    if as_json:
        print_json(details)
        return
    model, provider = details.model, details.provider

    def fact(key: str, text: str, otherwise: str = "unknown") -> str:
        origin = details.origins.get(key)
        return f"{text} ({_FACT_ORIGINS.get(origin, origin)})" if origin else otherwise

    priced = model.HasField("input_price")
    cache = f"${details.cached_price:g} to read, ${details.cache_write_price:g} to write"
    print_fields(
        {
            "Model": model.name,
            "About": textwrap.wrap(one_line(details.description), 100),
            "Provider": [f"{provider.name}, {_PROVIDER_ORIGINS[provider.origin]}", describe_provider(provider)],
            "Runs": "on your own hardware" if model.local else "in the cloud",
            "Used": "" if details.by_default else "only when named, or when a run must stay local",
            "Context": fact("context", f"{model.context:,} tokens"),
            "Longest reply": fact("max_output", f"{model.max_output:,} tokens"),
            "Tools": fact("tools", "native" if model.tools else "through constrained output"),
            "Images": fact("images", "yes" if model.images else "no", "unknown, so it is sent them when you name it"),
            "JSON Schema": fact("schemas", "yes" if details.schemas else "no"),
            "Input price": fact("input_price", f"${model.input_price:g} per million tokens") if priced else "unknown",
            "Output price": [
                fact("output_price", f"${model.output_price:g} per million tokens") if priced else "unknown",
                "Long prompts, or some times of day, cost more." if details.price_varies else "",
            ],
            "Cache price": cache if model.input_price else "",
            "Health": model.problem or "no known problem",
            "Traits": [f"{'' if each.acting else 'In shadow: '}{each.text}" for each in model.effects],
            "Your use": count(model.calls, "call") + (f", {dollars(model.spent_usd)}" if priced else ""),
            "Warning": model.warning,
        }
    )


def _show_provider(listed: ListModelsResponse, as_json: bool) -> None:
    if as_json:
        print_json(listed)
        return
    [provider] = listed.providers
    problems = [each.problem for each in listed.problems] + [f"{who}: {why}" for who, why in model_problems(listed)]
    print_fields(
        {
            "Provider": [f"{provider.name}, {_PROVIDER_ORIGINS[provider.origin]}", describe_provider(provider)],
            "Added by": provider.added_by,
            "Models": f"{len(listed.models):,}. `terret models list --provider {provider.name}` shows them.",
            "Health": problems or "no known problem",
        }
    )
