"""The providers that Terret knows by name. A provider is one of them only where its `preset` says so."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

DialectName = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]

# From a container, the machine that it runs on.
_DOCKERS_HOST = "host.docker.internal"


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    dialect: DialectName
    # Empty where each account has its own.
    base_url: str
    # The usual variable for its key.
    variable: str = ""
    locality: Literal["local", "cloud"] = "cloud"
    # What is offered when its key is found, from small to strong.
    models: tuple[str, ...] = ()
    # Where it serves another dialect, if not at `base_url`.
    other_urls: Mapping[str, str] = field(default_factory=dict)
    # Added to an address that has no path.
    path: str = ""

    def url(self, dialect: str) -> str:
        return self.other_urls.get(dialect, self.base_url)

    def fill(self, given: dict[str, Any]) -> dict[str, Any]:
        """A provider's settings, with the preset's for those that are left out."""
        filled: dict[str, Any] = {"dialect": self.dialect, "api_key_env": self.variable or None} | given
        if own := self.url(str(filled["dialect"])):
            filled.setdefault("base_url", own)
        if isinstance(url := filled.get("base_url"), str):
            parts = urlsplit(url)
            if self.path and not parts.path.strip("/"):
                filled["base_url"] = parts._replace(path=self.path).geturl()
            # The same server on another host may be anyone's.
            here = is_loopback(parts.hostname or "") or parts.hostname == _DOCKERS_HOST
            filled.setdefault("locality", self.locality if here else "cloud")
        return filled


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


_PRESETS = (
    Preset(
        "anthropic",
        "Anthropic",
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        models=("claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"),
    ),
    Preset(
        "openai",
        "OpenAI",
        "openai-responses",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        models=("gpt-6-luna", "gpt-6.1-terra", "gpt-6.1-sol"),
    ),
    Preset(
        "gemini",
        "Google Gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        models=("gemini-3.5-flash-lite", "gemini-3.8-flash", "gemini-3.1-pro-preview"),
        other_urls={"openai-chat": "https://generativelanguage.googleapis.com/v1beta/openai"},
    ),
    Preset(
        "openrouter",
        "OpenRouter",
        "openai-chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        models=("openai/gpt-5.6-luna", "anthropic/claude-sonnet-5", "anthropic/claude-opus-5"),
    ),
    Preset(
        "deepseek",
        "DeepSeek",
        "openai-chat",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        models=("deepseek-v4-flash", "deepseek-v4-pro"),
        other_urls={"anthropic": "https://api.deepseek.com/anthropic"},
    ),
    Preset("xai", "xAI", "openai-responses", "https://api.x.ai/v1", "XAI_API_KEY", models=("grok-4.3", "grok-4.7")),
    Preset(
        "mistral",
        "Mistral",
        "openai-chat",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        models=("mistral-small-latest", "mistral-medium-latest"),
    ),
    Preset(
        "groq",
        "Groq",
        "openai-chat",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        models=("openai/gpt-oss-20b", "openai/gpt-oss-120b"),
    ),
    Preset(
        "huggingface",
        "Hugging Face",
        "openai-chat",
        "https://router.huggingface.co/v1",
        "HF_TOKEN",
        models=("openai/gpt-oss-20b", "openai/gpt-oss-120b"),
    ),
    # Its models are the account's own deployments.
    Preset("azure", "Azure OpenAI", "openai-responses", "", "AZURE_OPENAI_API_KEY", path="/openai/v1"),
    Preset("ollama", "Ollama", "ollama", "http://127.0.0.1:11434", locality="local"),
    Preset("llamacpp", "llama.cpp", "openai-chat", "http://127.0.0.1:8080/v1", locality="local"),
    Preset("lmstudio", "LM Studio", "openai-chat", "http://127.0.0.1:1234/v1", locality="local"),
    Preset("vllm", "vLLM", "openai-chat", "http://127.0.0.1:8000/v1", locality="local"),
)
PRESETS = {preset.name: preset for preset in _PRESETS}


def find_preset(name: str) -> Preset | None:
    """By its name or title, whatever the letter case and punctuation."""
    wanted = _letters(name)
    return next((preset for preset in _PRESETS if wanted in (preset.name, _letters(preset.title))), None)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
