"""Settings for providers, and for choosing among and paying for their models."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    model_validator,
)

from terret.foundation import patterns
from terret.foundation.presets import PRESETS, DialectName, find_preset
from terret.foundation.settings.values import HttpUrl, Price, Section, VariableName, absolute, url


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,200}", name):
            raise ValueError("a header's name has only letters, digits, hyphens, dots and underscores")
        if name.lower() in ("content-length", "transfer-encoding", "connection"):
            raise ValueError(f"{name} is set by the connection itself")
        if not re.fullmatch(r"[ -~]{0,8192}", value):
            raise ValueError(f"the value of {name} must be one line of at most 8,192 plain ASCII characters")
    return headers


def _pattern(value: str) -> str:
    if patterns.matcher((value,))(""):
        raise ValueError("matches empty text, and so every message. Use privacy.local_only for that")
    return value


class ProviderModel(Section):
    id: str = Field(min_length=1)
    context: int | None = Field(None, ge=512)
    tools: bool | None = None
    input_price: Price | None = None
    output_price: Price | None = None
    cached_price: Price | None = None
    cache_write_price: Price | None = None
    images: bool | None = None
    schemas: bool | None = None
    max_output: int | None = Field(None, ge=1)
    # How capable it is, from 0 to 1. It replaces the router's own guess, and outcomes then correct it.
    strength: float | None = Field(None, ge=0, le=1)
    # Run the <tool_call> blocks that this model prints as text.
    text_calls: bool = False


class Provider(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    dialect: DialectName
    base_url: HttpUrl
    api_key_env: VariableName | None = None
    locality: Literal["local", "cloud"] = "cloud"
    # Who the provider is, for its quirks and prices. It is never guessed from the URL or the name.
    preset: str | None = None
    # Sent with every request. ${NAME} in a value stands for that variable.
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field({}, repr=False, max_length=100)
    # Replaces the proxy variables. Empty is no proxy.
    proxy: Annotated[str, url("http", "https", or_empty=True)] | None = Field(None, repr=False)
    # Certificates to trust besides the system's.
    ca_file: Annotated[str, AfterValidator(absolute)] | None = None
    # Added to each request for a reply, where Terret does not set the field itself.
    extra_body: dict[str, Any] = Field({})
    # The longest silence that is waited out.
    timeout_seconds: float = Field(600, gt=0)
    # Without it, its models' measured traits stay in shadow.
    overlay: bool = True
    models: list[ProviderModel] = Field([])

    @model_validator(mode="wrap")
    @classmethod
    def _with_preset(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict) or not isinstance(name := given.get("preset"), str):
            return validate(given)
        if not (preset := find_preset(name)):
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}")
        provider = validate(preset.fill(given) | {"preset": preset.name})
        provider.model_fields_set.intersection_update(given)
        return provider

    @property
    def needs_key(self) -> bool:
        """A preset's own variable may be unset for another address, where a gateway may hold the key."""
        if self.preset and "api_key_env" not in self.model_fields_set:
            return bool(self.api_key_env) and PRESETS[self.preset].url(self.dialect) in ("", self.base_url.rstrip("/"))
        return bool(self.api_key_env)


class Local(Section):
    model: str | None = Field(
        None, min_length=1, title="Local model", description="Terret runs this model on an Ollama of its own."
    )


class Budget(Section):
    daily_usd: Price | None = Field(
        None, title="Daily budget", description="For all users' calls in a UTC day. Runs pause at the limit."
    )
    user_daily_usd: Price | None = Field(
        None, title="Daily budget for each user", description="For one user's calls in a UTC day."
    )
    run_usd: Price | None = Field(
        None, title="Budget for each run", description="Resuming a run that has spent it grants the same again."
    )
    # By name, since a provider that was added or found has no table of its own.
    provider_daily_usd: dict[str, Price] = Field(
        {}, title="Daily budgets of providers", description="For one provider's calls in a UTC day."
    )


class Routing(Section):
    model: str = Field(
        "auto",
        min_length=1,
        title="Default model",
        description="Used where a run names none. `auto` picks one for each turn.",
    )
    preference: Literal["cheapest", "balanced", "best"] = Field(
        "balanced", title="Preference", description="How quality is traded against cost and latency."
    )
    prefer_local: bool = Field(
        False, title="Prefer local models", description="A cloud model must be clearly better to win."
    )
    free_cloud_models: bool = Field(
        False, title="Use free cloud models", description="Lets cloud models priced at zero serve as a last resort."
    )
    exploration_daily_usd: Price = Field(
        0.25,
        title="Exploration budget",
        description="What trying little-known models may cost in a day. 0 turns it off.",
    )


class Privacy(Section):
    local_only: bool = Field(
        False, title="Keep everything local", description="No cloud provider gets a request of any kind."
    )
    workspaces: list[Annotated[str, AfterValidator(absolute)]] = Field(
        [], title="Local-only folders", description="Sessions in these folders, or under them, are local-only."
    )
    patterns: list[Annotated[str, AfterValidator(_pattern)]] = Field(
        [],
        max_length=1000,
        title="Local-only patterns",
        description="Regular expressions. A match in any message or tool result makes its session local-only.",
    )
