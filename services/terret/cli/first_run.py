"""Asks for an API key, tests it and stores it."""

import getpass
import json
import signal
import sys
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import KNOWN_PROVIDERS, clean_key, key_path, preset_provider, store_key
from terret.foundation.presets import PRESETS, find_preset
from terret.foundation.settings.models import Provider
from terret.launcher.progress import say

_TEST_SECONDS = 45


def _ask(read: Callable[[str], str], prompt: str) -> str:
    """The end of input counts as an empty answer."""
    # asyncio's own handler would put Ctrl-C off until the read returns.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return read(prompt).strip()
    except EOFError:
        return ""
    finally:
        signal.signal(signal.SIGINT, handler)


def _read_line(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()


def provider_to_key(answer: str, configured: Sequence[Provider] = ()) -> Provider | None:
    """A configured provider comes first, so that the key is tested where it will be used."""
    numbered = {str(number): known for number, known in enumerate(KNOWN_PROVIDERS, 1)}
    preset = numbered.get(answer) or find_preset(answer)
    keyed = [provider for provider in configured if provider.api_key_env]
    matches = [provider for provider in keyed if provider.name.lower() == answer.lower()]
    matches += [provider for provider in keyed if preset and provider.preset == preset.name]
    if not matches and preset and preset in KNOWN_PROVIDERS:
        return preset_provider(preset)
    return next(iter(matches), None)


def _title(provider: Provider) -> str:
    return PRESETS[provider.preset].title if provider.preset else provider.name


async def offer_key() -> bool:
    """On a first start with no provider. Gives whether a key was stored."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say("Terret found no model provider. It can use an API key, or run a small model here (a 2.5 GB download).")
    while provider := choose_provider("run a local model"):
        if await ask_for_key(provider):
            return True
    return False


def choose_provider(otherwise: str, configured: Sequence[Provider] = ()) -> Provider | None:
    say("".join(f"\n  {number}  {known.title}" for number, known in enumerate(KNOWN_PROVIDERS, 1)) + "\n")
    while answer := _ask(_read_line, f"Type a provider's number, or press Enter to {otherwise}: "):
        if provider := provider_to_key(answer, configured):
            return provider
        say(f"Choose from 1 to {len(KNOWN_PROVIDERS)}.")
    return None


async def ask_for_key(provider: Provider) -> bool:
    while key := _ask(getpass.getpass, f"{_title(provider)} API key (hidden; Enter goes back): "):
        try:
            await check_and_store(provider, key)
            return True
        except TerretError as error:
            say(error.message)
    return False


def _trial(dialect: str, model: str, cap_field: str) -> tuple[str, dict[str, Any] | None]:
    """Asks for a few tokens. A list of models proves less, since some providers give it to anyone."""
    if not model:
        return "/api/tags" if dialect == "ollama" else "/models", None
    chat = {"model": model, "messages": [{"role": "user", "content": "Say OK."}]}
    trials: dict[str, tuple[str, dict[str, Any]]] = {
        "openai-chat": ("/chat/completions", chat | {cap_field: 16}),
        "openai-responses": (
            "/responses",
            {"model": model, "input": "Say OK.", "max_output_tokens": 16, "store": False},
        ),
        "anthropic": ("/messages", chat | {"max_tokens": 16}),
        "gemini": (
            f"/models/{quote(model, safe='')}:generateContent",
            {"contents": [{"parts": [{"text": "Say OK."}]}], "generationConfig": {"maxOutputTokens": 16}},
        ),
        "ollama": ("/api/chat", chat | {"stream": False, "options": {"num_predict": 16}}),
    }
    return trials[dialect]


async def check_and_store(provider: Provider, key: str) -> None:
    import aiohttp
    from yarl import URL

    from terret.foundation import connection
    from terret.foundation.secrecy import Secrets

    assert provider.api_key_env
    key, title, base, proxy = clean_key(key), _title(provider), URL(provider.base_url), connection.proxy_for(provider)
    models = [model.id for model in provider.models] or (PRESETS[provider.preset].models if provider.preset else ())
    model = next(iter(models), "")
    cap_field = "max_completion_tokens" if provider.preset in ("openai", "azure") else "max_tokens"
    path, request = _trial(provider.dialect, model, cap_field)
    secrets = Secrets(base, proxy)
    secrets.add(key, provider.headers)
    say(f"Testing the key with {model or title}...")
    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TEST_SECONDS)) as http:
            for root in connection.api_roots(provider):
                async with http.request(
                    "POST" if request else "GET",
                    connection.address(base.with_user(None), root + path),
                    json=request,
                    headers=connection.request_headers(provider, key),
                    proxy=proxy,
                    ssl=connection.trusted_certificates(provider),
                    allow_redirects=False,
                ) as reply:
                    status, body = reply.status, await reply.text(errors="replace")
                if status != 404:
                    break
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = secrets.blanked(str(error)) or "no answer"
        raise TerretError(Kind.UNAVAILABLE, f"{title} cannot be reached ({cause}). Nothing was stored.") from None
    if status != 200:
        meaning = {
            401: "refused the key",
            402: "wants credit on the account",
            403: "refused the key",
            429: "says that the account is over its limit or out of credit",
        }.get(status, "did not accept the request")
        detail = textwrap.shorten(secrets.blanked(_error_text(body)), 300)
        raise TerretError(Kind.PROVIDER, f"{title} {meaning} ({status}: {detail}). Nothing was stored.")
    store_key(provider.api_key_env, key)
    say(f"The key works. It is stored in {key_path(provider.api_key_env)}, which only you can read.")


def _error_text(body: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        reply = json.loads(body)
        # Gemini wraps its error in a list.
        body = str((reply[0] if isinstance(reply, list) else reply)["error"]["message"])
    return body
