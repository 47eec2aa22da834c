"""Every provider's models: finding one by name, and choosing one for a run."""

import asyncio
import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import aiohttp

from terret.foundation import live_settings, wiring
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import find_providers
from terret.foundation.settings import Provider, Settings
from terret.router.endpoint import Endpoint
from terret.router.entries import Entry
from terret.router.failures import Failure
from terret.router.hot import Hot
from terret.router.source import Source
from terret.v1.choice_pb2 import Choice
from terret.v1.models_pb2 import Route


@dataclass(frozen=True)
class Offer:
    # Every model that is known, cloud ones too. It is the same object until the catalog changes.
    entries: tuple[Entry, ...]
    # Why it is unlikely to answer now, by the name of a provider or a model.
    problems: Mapping[str, str]


class Catalog:
    """With `local_only`, no method sends a cloud provider a request of any kind."""

    def __init__(self, pool: Pool, hot: Hot, session: aiohttp.ClientSession) -> None:
        self._sources: dict[str, Source] = {}
        self._hot = hot
        self._session = session

    async def start(self) -> None:
        found = await _sources(live_settings.current(), self._session, self._hot)
        self._sources = {source.name: source for source in found}

    async def offer(self, local_only: bool) -> Offer:
        sources = await self.load(local_only)
        problems = {source.name: source.problem for source in sources if source.down} | await self.health(sources)
        return Offer(tuple(entry for source in self._sources.values() for entry in source.entries), problems)

    def source_of(self, entry: Entry) -> Source:
        return self._sources[entry.model.provider]

    async def load(self, local_only: bool, *, afresh: bool = False) -> list[Source]:
        sources = self._allowed(local_only)
        await asyncio.gather(*(source.load(afresh=afresh) for source in sources))
        return sources

    async def health(self, sources: Sequence[Source]) -> dict[str, str]:
        """Why each provider is unlikely to answer now, for those that are."""
        stored = await self._hot.get([source.health_key for source in sources])
        problems = {source.name: text.decode() for source, text in zip(sources, stored, strict=True) if text}
        for source in sources:
            try:
                source.endpoint.key()
            except Failure as failure:
                problems[source.name] = source.endpoint.explain(failure)
        return problems

    async def choose(self, named: str, previous: str, local_only: bool) -> Route:
        named = named or ("" if previous else live_settings.current().routing.model)
        if named.strip().lower() not in ("", "auto"):
            model = (await self.find(named.strip(), local_only)).model
            return Route(model=model, choice=Choice(model=model.name, reason="You named it.", named=True))
        passed_over = ""
        if previous:
            try:
                model = (await self.find(previous, local_only)).model
                return Route(model=model, choice=Choice(model=model.name, reason="The session used it last."))
            except TerretError as error:
                # An outage must not move a conversation to another provider unasked.
                if error.kind is Kind.PROVIDER:
                    raise
                why = "is not local" if error.kind is Kind.FORBIDDEN else "is no longer offered"
                passed_over = f" The session's last model, {previous}, {why}."
        entry, failing = await self._first_usable(local_only)
        if failing:
            passed_over += f" Passed over because of a problem: {', '.join(failing)}."
        return Route(
            model=entry.model,
            choice=Choice(model=entry.model.name, reason=f"It is the first usable model.{passed_over}"),
            warning=passed_over and f"Using {entry.model.name}.{passed_over}",
        )

    async def find(self, name: str, local_only: bool, *, mid_run: bool = False) -> Entry:
        """Takes a full name, or a bare id that only one provider has. A run keeps the entry that it began with."""
        provider, slash, model_id = name.partition("/")
        source = self._sources.get(provider) if slash else None
        entry = None
        if source:
            if local_only and not source.local:
                raise not_local(name)
            if not (mid_run and source.find(model_id)):
                await source.load()
            if not source.find(model_id) and not source.problem:
                await source.load(afresh=True)
            entry = source.find(model_id)
            if not entry and source.problem:
                raise TerretError(Kind.PROVIDER, source.problem)
        entry = entry or await self._find_bare(name, local_only)
        if local_only and not entry.model.local:
            raise not_local(entry.model.name)
        return entry

    async def _find_bare(self, model_id: str, local_only: bool) -> Entry:
        for afresh in False, True:
            sources = await self.load(local_only, afresh=afresh)
            matches = [entry for source in sources if (entry := source.find(model_id))]
            if len(matches) == 1:
                return matches[0]
            if matches:
                names = ", ".join(entry.model.name for entry in matches)
                raise TerretError(Kind.INVALID, f"Several providers have {model_id!r}. Name one of: {names}.")
            if all(source.problem for source in sources):
                break
        for source in self._sources.values():
            if source not in sources and source.may_have(model_id):
                raise not_local(f"{source.name}/{model_id}")
        raise _unknown(model_id, sources, local_only)

    async def _first_usable(self, local_only: bool) -> tuple[Entry, list[str]]:
        """Providers with a recent problem come last. Also gives those that were passed over."""
        sources = [source for source in self._allowed(local_only) if source.by_default or local_only]
        sick = await self.health(sources) if len(sources) > 1 else {}
        fallback = None
        for source in sorted(sources, key=lambda source: source.name in sick):
            # A provider that had no models may have been given one since.
            entries = await source.load(afresh=source.loaded and not source.entries)
            failing = [other for other in sources[: sources.index(source)] if other.problem or other.name in sick]
            # What was meant for a local provider never goes to the cloud because that one is failing.
            stay_local = local_only or any(other.local for other in failing)
            entry = next((entry for entry in entries if entry.model.local or not stay_local), None)
            if entry and not source.down and source.name not in sick:
                return entry, [other.name for other in failing]
            fallback = fallback or entry
        if fallback:
            return fallback, []
        if problems := " ".join(source.problem for source in sources if source.problem):
            raise TerretError(Kind.PROVIDER, f"No {'local ' if local_only else ''}model can be used. {problems}")
        if local_only:
            raise TerretError(
                Kind.FORBIDDEN,
                "This session is local-only, and there is no local model. Get one with `terret models pull`, "
                'or set `locality = "local"` for a provider that runs on your own hardware.',
            )
        if any(not source.by_default for source in self._sources.values()):
            raise TerretError(Kind.NOT_FOUND, "No model is set as the default. Name one from `terret models list`.")
        raise TerretError(
            Kind.NOT_FOUND,
            "There is no chat model. Get one with `terret models pull`, or add a provider to the settings.",
        )

    def _allowed(self, local_only: bool) -> list[Source]:
        return [source for source in self._sources.values() if source.local or not local_only]


def not_local(name: str) -> TerretError:
    return TerretError(
        Kind.FORBIDDEN,
        f"This session is local-only, and {name[:200]} runs in the cloud. "
        "Choose a local model, or start another session.",
    )


def _unknown(name: str, sources: Sequence[Source], local_only: bool) -> TerretError:
    entries = [entry for source in sources for entry in source.entries if entry.model.local or not local_only]
    wanted = name[:200].lower()
    spellings = {spelling.lower(): entry.model.name for entry in entries for spelling in (entry.id, entry.model.name)}
    close = difflib.get_close_matches(wanted, spellings, n=5) + [text for text in spellings if wanted in text]
    near = list(dict.fromkeys(spellings[text] for text in close))[:5]
    message = f"There is no {'local ' if local_only else ''}chat model {name[:200]!r}."
    if near:
        message += f" Near matches: {', '.join(near)}."
    elif 0 < len(entries) <= 5:
        message += f" The models are: {', '.join(entry.model.name for entry in entries)}."
    problems = "".join(f" {source.problem}" for source in sources if source.problem)
    return TerretError(Kind.NOT_FOUND, f"{message} `terret models list` shows them all.{problems}")


async def _sources(settings: Settings, session: aiohttp.ClientSession, hot: Hot) -> list[Source]:
    """In the order in which they are chosen."""
    found = [Source(Endpoint(provider, session), hot) for provider in settings.providers]
    if not settings.providers and not settings.local.model:
        found = [Source(Endpoint(provider, session), hot, open_ended=True) for provider in await find_providers()]
    if url := os.environ.get(wiring.OLLAMA_URL):
        # The settings may have given the name to another provider before a model was pulled.
        name = "local"
        while any(source.name == name for source in found):
            name += "-ollama"
        # Without a GPU, Ollama can be silent for long while it reads a prompt or writes a tool call.
        managed = Provider(name=name, dialect="ollama", base_url=url, locality="local", timeout_seconds=1800)
        preferred = os.environ.get(wiring.OLLAMA_MODEL, "")
        found.append(Source(Endpoint(managed, session), hot, preferred=preferred, by_default=bool(preferred)))
    return found
