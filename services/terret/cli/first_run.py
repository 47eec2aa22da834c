"""Asks for an API key, tests it and stores it."""

import getpass
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import KNOWN_PROVIDERS, clean_key, key_path, store_key
from terret.foundation.presets import Preset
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


def known_provider(answer: str) -> Preset | None:
    for number, known in enumerate(KNOWN_PROVIDERS, 1):
        if answer.lower() in (str(number), known.name, known.title.lower()):
            return known
    return None


async def offer_key() -> bool:
    """On a first start with no provider. Gives whether a key was stored."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say("Terret found no model provider. It can use an API key, or run a small model here (a 2.5 GB download).")
    while known := choose_provider("run a local model"):
        if await ask_for_key(known):
            return True
    return False


def choose_provider(otherwise: str) -> Preset | None:
    say("".join(f"\n  {number}  {known.title}" for number, known in enumerate(KNOWN_PROVIDERS, 1)) + "\n")
    while answer := _ask(_read_line, f"Type a provider's number, or press Enter to {otherwise}: "):
        if known := known_provider(answer):
            return known
        say(f"Choose from 1 to {len(KNOWN_PROVIDERS)}.")
    return None


async def ask_for_key(known: Preset) -> bool:
    while key := _ask(getpass.getpass, f"{known.title} API key (hidden; Enter goes back): "):
        try:
            await check_and_store(known, key)
            return True
        except TerretError as error:
            say(error.message)
    return False


async def check_and_store(known: Preset, key: str) -> None:
    """Asks the default model for a few tokens. A list of models would prove less: some providers give it to anyone."""
    import aiohttp

    key = clean_key(key)
    limit = "max_completion_tokens" if known.name == "openai" else "max_tokens"
    request = {"model": known.models[0], "messages": [{"role": "user", "content": "Say OK."}], limit: 64}
    say(f"Testing the key with {known.models[0]}...")
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TEST_SECONDS), trust_env=True) as http,
            http.post(
                f"{known.base_url}/chat/completions",
                json=request,
                headers={"Authorization": f"Bearer {key}"},
                allow_redirects=False,
            ) as reply,
        ):
            status, body = reply.status, await reply.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = str(error) or "no answer"
        raise TerretError(Kind.UNAVAILABLE, f"{known.title} cannot be reached ({cause}). Nothing was stored.") from None
    if status != 200:
        meaning = {
            401: "refused the key",
            402: "wants credit on the account",
            403: "refused the key",
            429: "says that the account is over its limit or out of credit",
        }.get(status, "did not accept the request")
        detail = _error_text(body.replace(key, "***"))
        raise TerretError(Kind.PROVIDER, f"{known.title} {meaning} ({status}: {detail}). Nothing was stored.")
    store_key(known.variable, key)
    say(f"The key works. It is stored in {key_path(known.variable)}, which only you can read.")


def _error_text(body: str) -> str:
    import json
    import textwrap

    with suppress(ValueError, LookupError, TypeError):
        reply = json.loads(body)
        # Gemini wraps its error in a list.
        body = str((reply[0] if isinstance(reply, list) else reply)["error"]["message"])
    return textwrap.shorten(body, 300)
