"""Every provider's models, kept in step with the settings, the stored keys and the added providers."""

import asyncio
import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import aiohttp

from terret.foundation import live_settings, paths, wiring
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import find_providers
from terret.foundation.settings.models import Provider
from terret.router.added import Added, AddedProviders
from terret.router.circuits import PROVIDER
from terret.router.entries import Entry
from terret.router.hot import Hot
from terret.router.source import Declared, Source
from terret.v1 import catalog_pb2
from terret.v1.system_pb2 import Presence


@dataclass(frozen=True)
class Offer:
    # Every model that is known, cloud ones too. It is the same object until the catalog changes.
    entries: tuple[Entry, ...]
    # Why it is unlikely to answer now, by the name of a provider or a model.
    problems: Mapping[str, str]


class Catalog:
    """With `local_only`, or under privacy.local_only, no method sends a cloud provider a request of any kind."""

    def __init__(self, pool: Pool, hot: Hot, session: aiohttp.ClientSession) -> None:
        self.added = AddedProviders(pool)
        self._hot = hot
        self._session = session
        self._sources: dict[str, Source] = {}
        self._made_from: tuple[object, ...] = ()
        self._arranging = asyncio.Lock()
        self._may_find = False
        self._found: dict[str, Provider] | None = None
        self._keys_stamp = 0
        self._parts: list[tuple[Entry, ...]] = []
        self._entries: tuple[Entry, ...] = ()

    async def start(self) -> None:
        # Unlike the providers, [local] applies only at a start.
        self._may_find = not live_settings.current().local.model
        self._keys_stamp = _keys_stamp()
        await self.sources(local_only=False)

    async def offer(self, local_only: bool) -> Offer:
        sources = await self.load(local_only)
        if not any(source.entries for source in sources):
            # Nothing could answer, so it is worth waiting to see whether that is still so.
            sources = await self.load(local_only, afresh=True)
        problems = await self.problems(sources)
        parts = []
        for source in list(self._sources.values()):
            await source.recall()
            parts.append(source.entries)
        if list(map(id, parts)) != list(map(id, self._parts)):
            self._parts, self._entries = parts, tuple(entry for part in parts for entry in part)
        return Offer(self._entries, problems)

    async def sources(self, local_only: bool, *, search: bool = False) -> list[Source]:
        """In order: configured or found, added, managed. With `search`, providers are looked for again."""
        local_only = stays_local(local_only)
        made_from = (live_settings.current(), await self.added.current(), _keys_stamp())
        if search or made_from != self._made_from:
            async with self._arranging:
                await self._arrange(local_only, search)
        else:
            # Settings that were saved again are equal, and slow to compare until they are the same object.
            self._made_from = made_from
        return [source for source in self._sources.values() if source.local or not local_only]

    async def all_sources(self) -> list[Source]:
        """Those that may not be asked too."""
        await self.sources(local_only=False)
        return list(self._sources.values())

    async def load(self, local_only: bool, *, afresh: bool = False) -> list[Source]:
        sources = await self.sources(local_only, search=afresh)
        if due := [source for source in sources if afresh or source.due]:
            await asyncio.gather(*(source.load(afresh=afresh) for source in due))
        return sources

    async def problems(self, sources: Sequence[Source]) -> dict[str, str]:
        if stale := [source.circuits for source in sources if source.circuits.stale]:
            for circuits, stored in zip(stale, await self._hot.tables([each.key for each in stale]), strict=True):
                circuits.absorb(stored)
        return {name: text for source in sources for name, text in source.problems().items()}

    async def report(self, presence: Presence) -> None:
        """It asks no provider, and does not look for any."""
        sources = list(self._sources.values())
        presence.failing.extend(sorted({*await self.problems(sources), *(s.name for s in sources if s.problem)}))

    def source_of(self, entry: Entry) -> Source:
        source = self._sources.get(entry.model.provider)
        if source and source.endpoint is entry.endpoint:
            return source
        # Its provider was changed or removed just now, and the call ends as it began.
        return self.make_source(Declared(entry.endpoint.provider))

    def make_source(self, declared: Declared) -> Source:
        return Source(declared, self._session, self._hot)

    async def find(self, name: str, local_only: bool, *, mid_run: bool = False) -> Entry:
        """Takes a full name, or a bare id that only one provider has. `mid_run` says that a call to it follows."""
        local_only = stays_local(local_only)
        provider, slash, model_id = name.partition("/")
        # Another replica may have found an Ollama that started after this one looked.
        await self.sources(local_only, search=bool(slash) and provider == "ollama" and provider not in self._sources)
        source = self._sources.get(provider) if slash else None
        entry = None
        if source:
            if local_only and not source.local:
                raise not_local(name)
            had_list = source.loaded
            if not (mid_run and had_list):
                await source.load()
            if not source.find(model_id) and (had_list or not source.problem):
                await source.load(afresh=True)
            entry = source.find(model_id)
            if not entry and source.problem:
                raise TerretError(Kind.PROVIDER, source.problem)
        entry = entry or await self._find_bare(name, local_only)
        if local_only and not entry.model.local:
            raise not_local(entry.model.name)
        if mid_run:
            self.source_of(entry).circuits.calling(entry.id)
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
        for source in [source for source in self._sources.values() if source not in sources]:
            await source.recall()
            if source.find(model_id):
                raise not_local(f"{source.name}/{model_id}")
        raise _unknown(model_id, sources, local_only)

    async def _arrange(self, local_only: bool, search: bool) -> None:
        settings, added, stamp = live_settings.current(), await self.added.current(), _keys_stamp()
        keys_changed, self._keys_stamp = stamp != self._keys_stamp, stamp
        if settings.providers or not self._may_find:
            self._found = None
        elif search or keys_changed or self._found is None:
            # An Ollama that was found is still the user's while it is down.
            kept = {name: provider for name, provider in (self._found or {}).items() if not provider.api_key_env}
            self._found = {provider.name: provider for provider in await find_providers(local_only)} | kept
        sources: dict[str, Source] = {}
        for declared in _declare(settings.providers, list((self._found or {}).values()), added):
            old = self._sources.get(name := declared.provider.name)
            rekeyed = keys_changed and declared.provider.api_key_env
            sources[name] = old if old and old.declared == declared and not rekeyed else self.make_source(declared)
            if rekeyed:
                sources[name].circuits.close(PROVIDER)
        self._sources, self._made_from = sources, (settings, added, stamp)


def stays_local(local_only: bool) -> bool:
    return local_only or live_settings.current().privacy.local_only


def _keys_stamp() -> int:
    """Changes when `terret key` stores one."""
    try:
        return os.stat(f"{paths.home()}/keys").st_mtime_ns
    except OSError:
        return 0


def _declare(configured: Sequence[Provider], found: Sequence[Provider], added: Sequence[Added]) -> Iterator[Declared]:
    """Where two have one name, the settings win over an added provider, and that over a found one."""
    yield from map(Declared, configured)
    added = [each for each in added if all(each.provider.name != provider.name for provider in configured)]
    taken = {provider.name for provider in (*configured, *(each.provider for each in added))}
    yield from (Declared(each, catalog_pb2.PROVIDER_ORIGIN_FOUND) for each in found if each.name not in taken)
    for each in added:
        yield Declared(each.provider, catalog_pb2.PROVIDER_ORIGIN_ADDED, each.id, each.key, each.owner, each.problem)
    if url := os.environ.get(wiring.OLLAMA_URL):
        # The settings may have given the name to another provider before a model was pulled.
        name = "local"
        while name in taken:
            name += "-ollama"
        # Without a GPU, Ollama can be silent for long while it reads a prompt or writes a tool call.
        managed = Provider(name=name, dialect="ollama", base_url=url, locality="local", timeout_seconds=1800)
        default = os.environ.get(wiring.OLLAMA_MODEL, "")
        preferred = default or os.environ.get(wiring.OLLAMA_PULLED, "")
        yield Declared(managed, catalog_pb2.PROVIDER_ORIGIN_MANAGED, preferred=preferred, by_default=bool(default))


def not_local(name: str) -> TerretError:
    if live_settings.current().privacy.local_only:
        return TerretError(
            Kind.FORBIDDEN,
            f"This server is local-only (privacy.local_only), and {name[:200]} runs in the cloud. "
            "Choose a local model.",
        )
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
