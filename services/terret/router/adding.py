"""Checks a request to add a provider, and tries the provider before it is stored.

It is asked for its list of models. Where it has none, or gives it to anyone, it is sent a request with no messages,
which checks the address and the key at no cost.
"""

import asyncio
import ipaddress
import itertools
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from yarl import URL

from terret.foundation import advice, codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.presets import PRESETS, find_preset, is_loopback
from terret.foundation.settings.models import Provider
from terret.router.added import already_added
from terret.router.failures import Cause, Failure
from terret.router.source import Source
from terret.v1.catalog_pb2 import PROVIDER_ORIGIN_ADDED, AddProviderRequest

_MAX_PROVIDERS = 200
_MAX_MODELS = 1000
_MAX_NAME = 64
_MAX_URL = 4096
_MAX_ID = 500
_PROBE_SECONDS = 5
# They give their list to anyone, so it says nothing of a key.
_OPEN_LISTS = ("openrouter", "huggingface")
_NO_CONNECTION = (Cause.UNREACHABLE, Cause.SILENT, Cause.UNTRUSTED)


def read_provider(request: AddProviderRequest, sources: Sequence[Source]) -> Provider:
    """It names no variable and no file, since those would be the server's."""
    preset = find_preset(request.preset) if request.preset else None
    if request.preset and not preset:
        raise TerretError(Kind.INVALID, f"There is no such preset. The presets are {', '.join(PRESETS)}.")
    dialect = request.dialect.strip().lower() or (preset.dialect if preset else "openai-chat")
    if not (address := request.url.strip() or (preset.url(dialect) if preset else "")):
        fix = f"{preset.title} has an address for each account" if preset else "Or name a --preset"
        raise TerretError(Kind.INVALID, f"Give the provider's URL. {fix}.")
    url = _url(address)
    if any("${" in value for value in request.headers.values()):
        raise TerretError(Kind.INVALID, "A header must hold its value, not ${NAME}. --header-env reads your variable.")
    ids = [model.id for model in request.models]
    if len(ids) > _MAX_MODELS or not all(len(each) <= _MAX_ID and each.isprintable() for each in ids):
        raise TerretError(Kind.INVALID, f"Give at most {_MAX_MODELS:,} models, each id a line of up to {_MAX_ID}.")
    fields: dict[str, Any] = {
        "name": request.name.strip() or (preset.name if preset else _name_from(url)),
        "preset": preset.name if preset else None,
        "dialect": dialect,
        "base_url": address,
        "api_key_env": None,
        "headers": dict(request.headers),
        "models": [codec.encode(model) for model in request.models],
    }
    if request.HasField("local"):
        fields["locality"] = "local" if request.local else "cloud"
    try:
        provider = Provider.model_validate(fields)
    except ValidationError as error:
        raise TerretError(Kind.INVALID, " ".join(map(_explain, error.errors()))) from None
    return provider.model_copy(update={"name": _free_name(provider, request, sources)})


async def try_out(source: Source) -> list[str]:
    """Gives warnings, or raises where it is of no use. No model is run, so it costs nothing."""
    provider, warnings = source.endpoint.provider, []
    ids = [model.id for model in provider.models]
    try:
        listed = await source.ask()
    except Failure as failure:
        if not ids or failure.cause in _NO_CONNECTION:
            raise _refusal(source, failure) from None
        await _probe(source, ids[0], (Cause.BAD_KEY, Cause.WRONG_ADDRESS, Cause.NO_MODEL, *_NO_CONNECTION))
        return ["It cannot list its models, so the ids are taken on trust."]
    if missing := [each for each in ids if all(each != item.id for item in listed)]:
        warnings.append(f"Its list does not have {', '.join(missing)}. Check the spelling.")
    if provider.preset in _OPEN_LISTS and source.declared.key and listed:
        await _probe(source, listed[0].id, (Cause.BAD_KEY,))
    return warnings


async def _probe(source: Source, model_id: str, fatal: Sequence[Cause]) -> None:
    """A request without messages is refused, but only after its address and key have been checked."""
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            await source.endpoint.fetch(source.dialect.path(model_id), {"model": model_id, "messages": []})
    except Failure as failure:
        if failure.cause in fatal:
            raise _refusal(source, failure) from None
    except (TimeoutError, ValueError):
        # It was reached a moment ago, and need not answer such a request well.
        return


def _refusal(source: Source, failure: Failure) -> TerretError:
    endpoint = source.endpoint
    message = endpoint.explain(failure, fix=False)
    if failure.cause is Cause.BAD_KEY or failure.status == 403:
        fix = "Check the key." if source.declared.key else "No key was given: use --key-env VARIABLE or --key-stdin."
    elif failure.cause is Cause.WRONG_ADDRESS:
        ending = "has no path" if endpoint.provider.dialect == "ollama" else "usually ends in a version, such as /v1"
        fix = f"For the dialect {endpoint.provider.dialect}, the URL {ending}. --dialect or --preset sets another."
        fix += "" if endpoint.provider.models else " If it only cannot list its models, name each with --model."
    elif failure.cause is Cause.UNTRUSTED:
        fix = f"For a private certificate authority, set SSL_CERT_FILE and run {advice.restart()}."
    elif failure.cause in _NO_CONNECTION:
        fix = f"Check that its server is running at {endpoint.address}."
    else:
        fix = "Check the account and the model ids, or try again later."
    return TerretError(Kind.PROVIDER, f"{message} {fix} Nothing was stored.")


def _url(address: str) -> URL:
    try:
        url = URL(address)
        if url.scheme in ("http", "https") and url.host and url.port and re.fullmatch(rf"\S{{1,{_MAX_URL}}}", address):
            return url
    except ValueError:
        pass
    raise TerretError(Kind.INVALID, "That is not a URL. Give one such as http://127.0.0.1:8000/v1, or a --preset.")


def _explain(problem: Any) -> str:
    """Never quotes a value, which may be a secret."""
    if problem["type"] == "string_pattern_mismatch":
        return "A name starts with a letter or digit, and has only those, dots, hyphens and underscores."
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}."


def _name_from(url: URL) -> str:
    """api.together.xyz gives "together", and 127.0.0.1:8000 "localhost-8000"."""
    host = url.raw_host or ""
    try:
        if not is_loopback(host):
            ipaddress.ip_address(host)
        name = f"{'localhost' if is_loopback(host) else host}-{url.port}"
    except ValueError:
        name = next((label for label in host.split(".") if label not in ("api", "www")), host)
    return re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")[: _MAX_NAME - 4] or "provider"


def _free_name(provider: Provider, request: AddProviderRequest, sources: Sequence[Source]) -> str:
    """A new provider never takes the place of another unasked."""
    by_name = {source.name: source for source in sources}
    added = [source for source in sources if source.declared.origin == PROVIDER_ORIGIN_ADDED]
    name = provider.name
    if not request.name.strip():
        address = str(URL(provider.base_url).with_user(None).with_query(None)).rstrip("/")
        twins = [source.name for source in added if source.endpoint.address.rstrip("/") == address]
        numbered = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        name = twins[0] if twins else next(each for each in numbered if each not in by_name and each != "local")
    if len(name) > _MAX_NAME:
        raise TerretError(Kind.INVALID, f"A name has at most {_MAX_NAME} characters.")
    if name == "local":
        raise TerretError(Kind.CONFLICT, "The name local is kept for pulled models. Choose another --name.")
    if name in by_name and by_name[name] not in added:
        raise TerretError(Kind.CONFLICT, f"A configured or found provider is named {name}. Choose another --name.")
    if name in by_name and not request.replace:
        raise already_added(name)
    if name not in by_name and len(added) >= _MAX_PROVIDERS:
        raise TerretError(Kind.TOO_LARGE, f"At most {_MAX_PROVIDERS} providers can be added. Remove one first.")
    return name
