"""API keys, and the providers that can be found without any settings."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.private import private_home, write_private
from terret.foundation.settings import Provider

_OLLAMA_PORT = 11434
_OLLAMA_SECONDS = 2


@dataclass(frozen=True)
class KnownProvider:
    name: str
    title: str
    base_url: str
    variable: str
    model: str

    def provider(self) -> Provider:
        return Provider.model_validate(
            {
                "name": self.name,
                "preset": self.name,
                "dialect": "openai-chat",
                "base_url": self.base_url,
                "api_key_env": self.variable,
                "models": [{"id": self.model}],
            }
        )


KNOWN_PROVIDERS = (
    KnownProvider("anthropic", "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-5"),
    # Its 5.6 models refuse tools on this endpoint unless reasoning is turned off.
    KnownProvider("openai", "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.5"),
    KnownProvider(
        "gemini",
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-flash-latest",
    ),
    KnownProvider(
        "openrouter", "OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-5"
    ),
    KnownProvider("deepseek", "DeepSeek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek-v4-pro"),
    KnownProvider("xai", "xAI", "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.6"),
    KnownProvider("mistral", "Mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest"),
    KnownProvider("groq", "Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
)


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


async def find_providers() -> list[Provider]:
    """The known providers that have a key, then the user's own Ollama if it has a model."""
    found = [known.provider() for known in KNOWN_PROVIDERS if find_key(known.variable)]
    if (url := _ollama_url()) and await _has_models(url):
        here = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        found.append(Provider(name="ollama", dialect="ollama", base_url=url, locality="local" if here else "cloud"))
    return found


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
