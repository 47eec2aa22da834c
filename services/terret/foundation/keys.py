"""API keys, and the providers that can be found without any settings."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.presets import PRESETS, Preset
from terret.foundation.private import private_home, write_private
from terret.foundation.settings.models import Provider

_OLLAMA_PORT = 11434
_OLLAMA_SECONDS = 2


# Those that a key alone is enough for.
KNOWN_PROVIDERS = tuple(preset for preset in PRESETS.values() if preset.variable and preset.base_url)


def key_path(variable: str) -> Path:
    return paths.home() / "keys" / variable


def find_key(variable: str) -> str | None:
    """The environment's key, or else the stored one."""
    if key := os.environ.get(variable, "").strip():
        return key
    try:
        return key_path(variable).read_text("utf-8-sig", errors="replace").strip() or None
    except FileNotFoundError:
        return None


def clean_key(key: str) -> str:
    """Drops the white space that pasting adds, and refuses what an HTTP header cannot carry."""
    if not re.fullmatch(r"[!-~]{1,4096}", key := key.strip()):
        raise TerretError(Kind.INVALID, "That is not an API key: a key is one word of plain ASCII characters.")
    return key


def store_key(variable: str, key: str) -> None:
    private_home()
    write_private(key_path(variable), clean_key(key) + "\n")


async def find_providers(local_only: bool = False) -> list[Provider]:
    """The known providers that have a key, then the user's own Ollama if it has a model.

    With `local_only`, an Ollama on another host is not even asked.
    """
    found = [preset_provider(known) for known in KNOWN_PROVIDERS if _is_meant(known)]
    if url := _ollama_url():
        ollama = Provider.model_validate({"name": "ollama", "preset": "ollama", "base_url": url})
        if (ollama.locality == "local" or not local_only) and await _has_models(url):
            found.append(ollama)
    return found


def preset_provider(preset: Preset) -> Provider:
    models = [{"id": model} for model in preset.models]
    return Provider.model_validate(
        {"name": preset.name, "preset": preset.name, "base_url": preset.base_url, "models": models}
    )


def _is_meant(known: Preset) -> bool:
    # Many set HF_TOKEN only to download models, which is no wish to send prompts there.
    return bool(find_key(known.variable)) and (known.name != "huggingface" or key_path(known.variable).exists())


def _ollama_url() -> str | None:
    """OLLAMA_HOST may leave out the scheme, the host or the port, and may name the address that a server binds."""
    text = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        port = parts.port or {"": _OLLAMA_PORT, "http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname or "0.0.0.0", parts.hostname or "")
    return f"{parts.scheme or 'http'}://{f'[{host}]' if ':' in host else host}:{port}{parts.path.rstrip('/')}"


async def _has_models(url: str) -> bool:
    # Imported here because a start with configured providers never needs it.
    import aiohttp

    try:
        async with aiohttp.request("GET", f"{url}/api/tags", timeout=aiohttp.ClientTimeout(_OLLAMA_SECONDS)) as reply:
            return reply.ok and bool((await reply.json())["models"])
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        return False
