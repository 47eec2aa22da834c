"""`terret models add` and `remove`."""

import getpass
import math
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from terret.cli.connection import connect, team_url
from terret.cli.listing import print_json, remark
from terret.cli.models import describe_provider, print_models
from terret.cli.text import count, one_line, well_formed
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import clean_key, find_key
from terret.foundation.presets import find_preset
from terret.v1.catalog_pb2 import (
    AddProviderRequest,
    AddProviderResponse,
    ModelSettings,
    ProviderInfo,
    RemoveProviderRequest,
)

_MODELS_SHOWN = 20


def model_settings(
    ids: Sequence[str], context: int | None, input_price: float | None, output_price: float | None
) -> list[ModelSettings]:
    if not ids and (context, input_price, output_price) != (None, None, None):
        raise TerretError(Kind.INVALID, "--context and the prices describe a --model. Name at least one.")
    if not math.isfinite((input_price or 0) + (output_price or 0)):
        raise TerretError(Kind.INVALID, "A price is a number, in USD per million tokens.")
    return [
        ModelSettings(id=each.strip(), context=context, input_price=input_price, output_price=output_price)
        for each in ids
    ]


def read_headers(literal: Sequence[str], from_variables: Sequence[str]) -> dict[str, str]:
    if not all(":" in each for each in literal):
        raise TerretError(Kind.INVALID, "Write a --header as 'NAME: VALUE'.")
    if not all("=" in each for each in from_variables):
        raise TerretError(Kind.INVALID, "Write a --header-env as NAME=VARIABLE.")
    pairs = [each.partition(":")[::2] for each in literal]
    pairs += [(name, _variable(text, "--header-env")) for name, _, text in (v.partition("=") for v in from_variables)]
    return {name.strip(): value.strip() for name, value in pairs}


def read_key(request: AddProviderRequest, variable: str, from_stdin: bool) -> str:
    """It is never an argument, which the shell's history and other users' `ps` would show."""
    if variable and from_stdin:
        raise TerretError(Kind.INVALID, "Give the key with --key-env or with --key-stdin, not both.")
    if variable:
        return clean_key(_variable(variable, "--key-env"))
    if from_stdin and not sys.stdin.isatty():
        return clean_key(sys.stdin.buffer.read(8192).decode("utf-8-sig", errors="replace"))
    preset = find_preset(request.preset)
    if from_stdin:
        return clean_key(_ask("API key (hidden): "))
    if not preset or not preset.variable:
        return ""
    # Unasked, the user's own key goes neither to another address nor to a server that others share.
    if preset.base_url and not request.url and not team_url() and (key := find_key(preset.variable)):
        remark(f"Using the key in {preset.variable}.")
        return clean_key(key)
    if sys.stdin.isatty() and (key := _ask(f"{preset.title} API key (hidden): ")):
        return clean_key(key)
    if preset.base_url and not request.url:
        raise TerretError(Kind.INVALID, f"{preset.title} needs a key. Give it with --key-env VARIABLE or --key-stdin.")
    return ""


def _ask(prompt: str) -> str:
    with suppress(EOFError):
        return getpass.getpass(prompt).strip()
    return ""


def _variable(name: str, option: str) -> str:
    if value := os.environ.get(name.strip(), "").strip():
        return well_formed(value)
    # It may be the secret itself.
    shown = name if re.fullmatch(r"[A-Z][A-Z0-9_]{0,40}", name) else "That variable"
    raise TerretError(Kind.INVALID, f"{shown} is not set. {option} takes the name of an exported variable, without $.")


async def add(request: AddProviderRequest, as_json: bool) -> None:
    async with connect() as client:
        added = await client.call(request, AddProviderResponse)
    provider, models, notes = added.provider, added.models, list(added.warnings)
    if as_json:
        print_json(added)
        return
    print(one_line(f"Added {provider.name} ({describe_provider(provider)}), with {count(len(models), 'model')}."))
    if len(models) > _MODELS_SHOWN:
        print(f"`terret models list --provider {provider.name}` shows them.")
    elif models:
        print_models(models, with_use=False)
    if not provider.local and not request.HasField("local") and not provider.preset:
        notes.append("It counts as cloud. If it runs on your own hardware, add it again with --local --replace.")
    if unpriced := sum(not model.HasField("input_price") for model in models):
        notes.append(f"{count(unpriced, 'model')} of unknown price cannot be used under a budget.")
    for note in notes:
        remark(note)


async def remove(name: str, as_json: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name.strip()):
        raise TerretError(Kind.INVALID, "Name a provider, which is the part of a model's name before the first slash.")
    async with connect() as client:
        removed = await client.call(RemoveProviderRequest(name=name.strip()), ProviderInfo)
    if as_json:
        print_json(removed)
    else:
        print(one_line(f"Removed {removed.name} ({removed.address})."))
