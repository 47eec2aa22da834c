"""The settings in `$TERRET_HOME/config.toml`: its tables, and how it is read."""

import difflib
import io
import os
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from terret.foundation import paths, toml_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.atlas import Atlas
from terret.foundation.settings.attention import Attention
from terret.foundation.settings.mcp import Mcp
from terret.foundation.settings.models import Budget, Local, Privacy, Provider, Routing
from terret.foundation.settings.research import GroundingSettings, Memory, Research
from terret.foundation.settings.runs import Agent, Approvals, Sandbox, Skills, Tasks
from terret.foundation.settings.serving import Gateway, Limits, Retention, Servers, Telemetry
from terret.foundation.settings.team import Oidc, Policy, Webhook, Workspaces
from terret.foundation.settings.values import Section

_MAX_FILE_BYTES = 4 << 20
# A change to these applies as soon as the file is saved, and to the rest after a restart.
LIVE_TABLES = (
    "providers",
    "limits",
    "routing",
    "budget",
    "privacy",
    "policy",
    "webhook",
    "attention",
    "skills",
    "tasks",
    "grounding",
    "research",
    "memory",
    "atlas",
    "oidc",
    "sandbox",
    "mcp",
    "workspaces",
)
# What the compose file, the chart or a CI job knows better than the file does. Each variable replaces a setting.
FROM_VARIABLES = {
    "TERRET_PUBLIC_URL": ("gateway", "public_url"),
    "TERRET_TRUSTED_PROXIES": ("gateway", "trusted_proxies"),
    "TERRET_TLS_CERT_FILE": ("gateway", "tls_cert_file"),
    "TERRET_TLS_KEY_FILE": ("gateway", "tls_key_file"),
    "TERRET_QDRANT_URL": ("servers", "qdrant_url"),
    "TERRET_RESEARCH_REACH": ("research", "reach"),
    "TERRET_MCP_WAIT_SECONDS": ("mcp", "wait_seconds"),
}


class Settings(Section):
    gateway: Gateway = Gateway()
    limits: Limits = Limits()
    oidc: Oidc = Oidc()
    servers: Servers = Servers()
    providers: list[Provider] = Field([])
    local: Local = Local()
    agent: Agent = Agent()
    tasks: Tasks = Tasks()
    routing: Routing = Routing()
    budget: Budget = Budget()
    privacy: Privacy = Privacy()
    skills: Skills = Skills()
    research: Research = Research()
    grounding: GroundingSettings = GroundingSettings()
    memory: Memory = Memory()
    atlas: Atlas = Atlas()
    approvals: Approvals = Approvals()
    attention: Attention = Attention()
    policy: Policy = Policy()
    webhook: Webhook = Webhook()
    sandbox: Sandbox = Sandbox()
    mcp: Mcp = Mcp()
    workspaces: Workspaces = Workspaces()
    telemetry: Telemetry = Telemetry()
    retention: Retention = Retention()

    @model_validator(mode="after")
    def _distinct_providers(self) -> Self:
        names = [provider.name for provider in self.providers]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"providers[{index}].name: {name!r} is used twice")
            if name == "local" and self.local.model:
                raise ValueError(f"providers[{index}].name: 'local' is the name of the Ollama that [local] starts")
        return self


def settings_path() -> Path:
    return Path(os.environ.get("TERRET_CONFIG") or paths.home() / "config.toml").expanduser().absolute()


def load_settings() -> Settings:
    return check_settings(read_tables(read_settings_file()))


def read_settings_file() -> bytes:
    try:
        with settings_path().open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{settings_path()} cannot be read: {error.strerror}.") from None
    if len(content) > _MAX_FILE_BYTES:
        raise TerretError(Kind.INVALID, f"{settings_path()} is over {_MAX_FILE_BYTES >> 20} MiB.")
    return content


def read_tables(content: bytes) -> dict[str, Any]:
    try:
        return toml_text.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    except UnicodeDecodeError:
        raise TerretError(Kind.INVALID, f"{settings_path()} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise TerretError(Kind.INVALID, f"{settings_path()} is not valid TOML: {error}") from None


def with_variables(tables: dict[str, Any]) -> dict[str, Any]:
    for variable, (table, key) in FROM_VARIABLES.items():
        if (text := os.environ.get(variable, "").strip()) and isinstance(given := tables.get(table, {}), dict):
            value = text.replace(",", " ").split() if key == "trusted_proxies" else text
            tables = tables | {table: given | {key: value}}
    return tables


def check_settings(tables: dict[str, Any], heading: str = "") -> Settings:
    try:
        return Settings.model_validate(with_variables(tables))
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}" for problem in error.errors())
        raise TerretError(Kind.INVALID, (heading or f"Wrong settings in {settings_path()}:") + problems) from None


def _explain(problem: ErrorDetails) -> str:
    """Names the key and the fault, but never the value, which may be a secret."""
    location = problem["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    for variable, replaced in FROM_VARIABLES.items():
        if location[:2] == replaced and os.environ.get(variable):
            key = f"{key} (from {variable})"
    if problem["type"] == "extra_forbidden":
        known = _keys_at(location[:-1])
        close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
        return f"{key}: no such setting. {hint}"
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: must start with a letter or digit, and hold only those, dots, hyphens and underscores"
    if problem["type"] == "model_type":
        return f"{key}: must be a table"
    if problem["type"] == "list_type":
        return f"{key}: must be a list (a list of tables has double brackets, as in [[providers]])"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    section: Any = Settings
    for part in location:
        section = get_args(section)[0] if isinstance(part, int) else section.model_fields[part].annotation
    return list(section.model_fields)
