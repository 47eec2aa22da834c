"""`terret models list`."""

from terret.cli.connection import connect
from terret.cli.listing import print_list, remark
from terret.cli.text import dollars, round_tokens
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.models_pb2 import Model


def price(model: Model) -> str:
    if not (model.HasField("input_price") and model.HasField("output_price")):
        return "price unknown"
    return (
        f"${model.input_price:g} in, ${model.output_price:g} out" if model.input_price or model.output_price else "free"
    )


async def list_models(local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        listed = await client.call(ListModelsRequest(local_only=local_only), ListModelsResponse)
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
        for model in listed.models
    ]
    print_list(listed.models, header, rows, "No models. `terret doctor` says what to do.", "", as_json)
    notes = [f"{each.provider} could not be asked: {each.problem}" for each in listed.problems]
    for model in () if as_json else listed.models:
        notes += [f"{model.name}: {model.warning}"] if model.warning else []
        notes += [f"{model.provider} failed lately: {model.problem}"] if model.problem else []
    for note in dict.fromkeys(notes):
        remark(note)
