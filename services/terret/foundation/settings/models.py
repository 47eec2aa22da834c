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
    """What is stated here comes before the provider's own list, and that before the preset's offline data."""

    id: str = Field(min_length=1, description="The provider's name for the model. Terret knows it as `provider/id`.")
    context: int | None = Field(
        None,
        ge=512,
        description="Its window, in tokens. Where nothing says, 32,768 for a local model and 128,000 for a cloud one.",
    )
    tools: bool | None = Field(
        None, description="Whether it has native tool calls, which is assumed where nothing says."
    )
    input_price: Price | None = Field(
        None,
        description="US dollars for a million tokens. Where nothing says, a local model is free and a cloud model's "
        "price is unknown.",
    )
    output_price: Price | None = Field(None, description="US dollars for a million tokens of output.")
    cached_price: Price | None = Field(
        None, description="For input that is read from the provider's cache. By default, the input price."
    )
    cache_write_price: Price | None = Field(
        None, description="For input that is written to that cache. By default, the input price."
    )
    images: bool | None = Field(
        None,
        description="Whether it takes images, which is assumed with the presets `openai`, `azure`, `anthropic` and "
        "`gemini`. Where it is unknown, the router prefers a model that is known to, but sends them to "
        "one that you name.",
    )
    schemas: bool | None = Field(None, description="Whether it can be held to a JSON Schema.")
    max_output: int | None = Field(None, ge=1, description="The most tokens in one reply.")
    strength: float | None = Field(
        None,
        ge=0,
        le=1,
        description="How capable it is. This replaces the router's own guess, and outcomes then correct it.",
    )
    text_calls: bool = Field(False, description="Run the `<tool_call>` blocks that this model prints as text.")


class Provider(Section):
    """A server that has models. With any of these or a `local.model`, Terret looks for no provider by itself."""

    name: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$",
        description="Begins the names of its models. With a preset, no other key is needed.",
    )
    dialect: DialectName = Field(description="Its wire format. A preset gives it.")
    base_url: HttpUrl = Field(description="Its API's address. A preset gives it.")
    api_key_env: VariableName | None = Field(
        None,
        description="The variable that holds the key, as it was at `terret up`. Where that is not set, a key stored "
        "by `terret key` is used.",
    )
    locality: Literal["local", "cloud"] = Field(
        "cloud",
        description="Only a local provider serves local-only work. A loopback address does not imply it, since that "
        "may be a proxy.",
    )
    preset: str | None = Field(
        None,
        description="Who the provider is, which gives its URL, dialect, quirks and published prices. It is never "
        "guessed from the URL or the name.",
    )
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field(
        {},
        repr=False,
        max_length=100,
        description="Sent with every request, in place of the dialect's own of those names. `${NAME}` in a value is "
        "that variable, as it was at `terret up`.",
    )
    proxy: Annotated[str, url("http", "https", or_empty=True)] | None = Field(
        None,
        repr=False,
        description="An HTTP or HTTPS proxy, with a user and password if it needs them, in place of the proxy "
        "variables. Empty is no proxy. SOCKS is not supported.",
    )
    ca_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, description="A PEM file that is trusted besides the system's."
    )
    extra_body: dict[str, Any] = Field(
        {},
        description="Fields to add to each request for a reply, such as `{ provider = { zdr = true } }`. Terret's "
        "own fields win.",
    )
    timeout_seconds: float = Field(
        600, gt=0, description="The longest silence that is waited out. The managed Ollama gets 1,800."
    )
    overlay: bool = Field(True, description="With `false`, its models' measured traits stay in shadow.")
    models: list[ProviderModel] = Field(
        [],
        description="The only models to offer. Without any, all the chat models in the provider's list that have "
        "not expired.",
    )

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
    """The Ollama that Terret manages, which is the provider `local`."""

    model: str | None = Field(
        None, min_length=1, title="Local model", description="Terret runs this model on an Ollama of its own."
    )


class Budget(Section):
    """Limits on spending, in US dollars. None is set by default."""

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
    """How a model is chosen for each turn."""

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
    """What is kept to local models."""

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
