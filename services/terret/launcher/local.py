"""Decides whether a home runs the managed Ollama, and with which model."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import find_providers
from terret.foundation.private import private_home, write_private
from terret.foundation.settings import Settings, settings_path
from terret.launcher import ollama, programs
from terret.launcher.models import ensure_model
from terret.launcher.progress import say
from terret.launcher.state import has_added_providers

# 2.5 GB, with native tool calls and no long reasoning before each step, which a CPU could not afford.
DEFAULT_MODEL = "qwen3:4b-instruct"
TOY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOY_WARNING = (
    f"{TOY_MODEL} is a toy: it shows that Terret works, and cannot do real tasks.\n"
    f"For a real model, run `terret models pull {DEFAULT_MODEL}`, or `terret key` to store an API key."
)


@dataclass(frozen=True)
class Choice:
    """What a home remembers, so that a later start neither asks nor downloads again."""

    # The last model that the user pulled, or else the one that the first start settled on.
    model: str = ""
    # Once the user has pulled a model, the managed Ollama runs beside any other provider.
    pulled: bool = False
    # Whether there was no other provider at the time.
    alone: bool = False

    @property
    def preferred_model(self) -> str:
        return self.model if self.alone else ""


def _choice_path() -> Path:
    return paths.home() / "local-model.json"


def read_choice() -> Choice:
    try:
        return Choice(**json.loads(_choice_path().read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return Choice()


def _remember(choice: Choice) -> None:
    private_home()
    write_private(_choice_path(), json.dumps(asdict(choice)))


def _name_is_taken(settings: Settings) -> bool:
    return any(provider.name == "local" for provider in settings.providers)


async def prepare(settings: Settings, offer_key: Callable[[], Awaitable[bool]]) -> str | None:
    """Installs what is needed. Gives the model to prefer, "" for Ollama with no preference, or None for no Ollama."""
    model = await _choose(settings, offer_key)
    if model is not None:
        await programs.ensure(programs.OLLAMA)
    return model


async def _choose(settings: Settings, offer_key: Callable[[], Awaitable[bool]]) -> str | None:
    if settings.local.model:
        try:
            return await ensure_model(settings.local.model, paths.home())
        except TerretError as error:
            raise TerretError(error.kind, f"local.model in {settings_path()}: {error.message}") from None
    choice = read_choice()
    stored = bool(choice.model and ollama.stored_name(choice.model))
    if settings.providers or await find_providers(settings.privacy.local_only):
        return "" if choice.pulled and stored and not _name_is_taken(settings) else None
    if not stored:
        if has_added_providers() or await offer_key():
            return None
        choice = Choice(await _first_model(), alone=True)
        _remember(choice)
    if has_added_providers() and not choice.alone:
        return ""
    if choice.model.startswith(TOY_MODEL):
        say(TOY_WARNING)
    return choice.model


async def _first_model() -> str:
    say("No model provider is configured or found, so Terret will run a model on this machine.")
    await programs.ensure(programs.OLLAMA)
    try:
        return await ensure_model(DEFAULT_MODEL, paths.home())
    except TerretError as error:
        say(f"{error.message}\nUsing {TOY_MODEL} instead.")
    try:
        return await ensure_model(TOY_MODEL, paths.home())
    except TerretError as error:
        raise TerretError(
            error.kind,
            f"{error.message}\nTerret has no model. Store an API key with `terret key`, "
            f"import weights with `terret models pull FOLDER`, or add a provider to {settings_path()}.",
        ) from None


async def pull(settings: Settings, source: str) -> Choice:
    """Adds a model. It becomes the default only where no other provider is configured or found."""
    if _name_is_taken(settings):
        raise TerretError(
            Kind.CONFLICT, f'Pulled models belong to the provider "local". Rename yours in {settings_path()} first.'
        )
    model = await ensure_model(source, Path.cwd(), refresh=True)
    await programs.ensure(programs.OLLAMA)
    others = (
        settings.local.model
        or settings.providers
        or has_added_providers()
        or await find_providers(settings.privacy.local_only)
    )
    choice = Choice(model, pulled=True, alone=not others)
    _remember(choice)
    return choice
