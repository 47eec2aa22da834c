"""One provider's models and health.

A provider is first asked for its list when a model is wanted, and an old list is renewed in the background. One whose
settings state every model's window, and in the cloud its prices, is not asked, unless it is an Ollama. An Ollama can
pass calls on to its cloud, so it is asked about the model before every local-only call.
"""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import aiohttp
import orjson
from yarl import URL

from terret.foundation.settings.models import Provider
from terret.router.circuits import PROVIDER, Circuits
from terret.router.dialects import DIALECTS
from terret.router.dialects.base import MISSHAPEN, Dialect, Listed
from terret.router.endpoint import Endpoint
from terret.router.entries import Entry, make_entry
from terret.router.failures import Cause, Failure
from terret.router.hot import Hot
from terret.v1.catalog_pb2 import PROVIDER_ORIGIN_FOUND, PROVIDER_ORIGIN_SETTINGS, ProviderOrigin

_LISTING_SECONDS = 300
# After a failure, and after one that is quick to check and often soon put right.
_RETRY_SECONDS = 60
_QUICK_RETRY_SECONDS = 5
_ASK_SECONDS = 5
# Where a request for the list fails so, a call would too. A key may be allowed to chat and not to list.
_DOWN = (Cause.UNREACHABLE, Cause.SILENT, Cause.UNTRUSTED, Cause.BAD_KEY, Cause.NO_KEY, Cause.BAD_SETTING)


@dataclass(frozen=True)
class Declared:
    """All that a source is made from. While it stays equal, the source and its state are kept."""

    provider: Provider
    origin: ProviderOrigin = PROVIDER_ORIGIN_SETTINGS
    # An added provider's row, key and admin, and why its secrets cannot be read.
    added_id: str = ""
    key: str | None = field(default=None, repr=False)
    added_by: str = ""
    locked: str = ""
    # The id of the model that goes first.
    preferred: str = ""
    # Without it, its models are used only when named, or when a run must stay local.
    by_default: bool = True


class Source:
    """Nothing is asked of the provider until one of its models is wanted."""

    def __init__(self, declared: Declared, session: aiohttp.ClientSession, hot: Hot) -> None:
        provider = declared.provider
        self.declared = declared
        self.name = provider.name
        self.local = provider.locality == "local"
        self.endpoint = Endpoint(provider, session, declared.key)
        self.dialect = DIALECTS[provider.dialect]
        self.entries: tuple[Entry, ...] = ()
        # What it last said of its models, and how the latest request for that failed.
        self.listing: list[Listed] = []
        self.failure: Failure | None = None
        self._by_id: dict[str, Entry] = {}
        self._configured = {model.id: model for model in provider.models}
        # The models of a found provider are suggestions, to which its list adds.
        self._lists = declared.origin == PROVIDER_ORIGIN_FOUND or not provider.models
        self._needs_list = self._lists or self.dialect.describes_models
        self._describer = (self.dialect, self.endpoint) if self.dialect.describes_models else None
        if provider.preset == "ollama" and not self._describer:
            self._describer = DIALECTS["ollama"], Endpoint(_ollamas_own_api(provider), session, declared.key)
        self._hot = hot
        # Installs that share a Redis may use one name for different providers.
        settings = f"{self._lists} {declared.added_id} {provider.model_dump_json()}"
        identity = hashlib.sha256(settings.encode()).hexdigest()[:24]
        self._listing_key = f"terret:router:listing:{identity}"
        self.circuits = Circuits(hot, f"terret:router:circuits:{identity}")
        self._built = False
        self._building = asyncio.Lock()
        self._loaded_at: float | None = None
        self._loading: asyncio.Task[None] | None = None
        # A call has worked, whatever became of the list.
        self._answered = False

    @property
    def loaded(self) -> bool:
        return self._loaded_at is not None

    @property
    def problem(self) -> str:
        """Why it could not be asked for its models, the last time."""
        failure = self.failure
        if not failure or not (self._needs_list or failure.cause in _DOWN):
            return self.declared.locked
        problem = self.endpoint.explain(failure)
        if failure.cause is Cause.WRONG_ADDRESS and not self._configured and not self.declared.added_id:
            problem += " If it only cannot list its models, give each a [[providers.models]] `id`."
        return problem

    def problems(self) -> dict[str, str]:
        """Why it or one of its models is unlikely to answer now, by name."""
        problems = {f"{self.name}/{name}" if name else self.name: why for name, why in self.circuits.problems().items()}
        down = self.failure and self.failure.cause in _DOWN and self._needs_list and not self._answered
        if problem := self._key_problem() or ((down or not self.entries) and self.problem):
            problems[self.name] = problem
        return problems

    @property
    def due(self) -> bool:
        """Whether `load` has anything to do."""
        lasts = _QUICK_RETRY_SECONDS if self._soon_again else _RETRY_SECONDS if self.failure else _LISTING_SECONDS
        return self._loaded_at is None or time.monotonic() - self._loaded_at > lasts

    @property
    def _soon_again(self) -> bool:
        return self.failure.cause is Cause.UNREACHABLE if self.failure else not self.entries

    async def load(self, *, afresh: bool = False) -> None:
        """Waits only for the first list, or with `afresh` for a new one. An old one is renewed in the background."""
        if self._loaded_at is not None and not afresh:
            if self.due:
                self._begin_loading(afresh=self._soon_again or bool(self.failure))
            return
        # A provider that hung the last time is not waited out again.
        hung = self.failure and self.failure.cause is Cause.SILENT
        done, _ = await asyncio.wait([self._begin_loading(afresh=afresh)], timeout=0.5 if hung else None)
        for task in done:
            task.result()

    async def recall(self) -> None:
        """Makes sure of the entries that need no request."""
        if not self._built:
            await self._build()

    def find(self, model_id: str) -> Entry | None:
        """As in Ollama, letter case does not matter and a name without a tag means `:latest`."""
        spellings = (model_id.lower(), f"{model_id.lower()}:latest")
        return self._by_id.get(model_id) or next((e for e in self.entries if e.id.lower() in spellings), None)

    async def runs_elsewhere(self, entry: Entry) -> bool:
        """Asks now, since a name can be given to a cloud model at any time. Raises Failure where it cannot tell."""
        return any(listed.remote for listed in await self._describe([entry.id]))

    def failed(self, entry: Entry, failure: Failure) -> None:
        """Called for each attempt that fails."""
        self.circuits.failed(entry.id, failure, self.endpoint.explain(failure, entry.id))

    def succeeded(self, entry: Entry) -> None:
        self._answered = True
        self.circuits.close(PROVIDER, entry.id)

    async def ask(self) -> list[Listed]:
        """Raises Failure."""
        only = [] if self._lists else list(self._configured)
        listing = await _ask(self.dialect, self.endpoint, only)
        listing = [item for item in listing if self._lists or item.id in self._configured]
        if self._describer and not self.dialect.describes_models:
            # The check before each local-only call does not rest on this.
            with suppress(Failure):
                listing = await self._describe(only or [item.id for item in listing])
        return listing

    def _key_problem(self) -> str:
        try:
            self.endpoint.key()
        except Failure as failure:
            return self.endpoint.explain(failure)
        return self.declared.locked

    def _begin_loading(self, *, afresh: bool) -> asyncio.Task[None]:
        """Those who come meanwhile share the answer."""
        if not self._loading or self._loading.done():
            self._loading = asyncio.create_task(self._load(afresh))
        return self._loading

    async def _load(self, afresh: bool) -> None:
        listing = None
        incomplete = any(
            model.context is None or (not self.local and None in (model.input_price, model.output_price))
            for model in self._configured.values()
        )
        if (self._lists or self._describer or incomplete) and not self.declared.locked:
            try:
                # The preferred model may have been pulled just now, after the shared listing was made.
                listing = None if afresh or self.declared.preferred else await self._shared_listing()
                if listing is None:
                    listing = await self.ask()
                    self._hot.put(self._listing_key, orjson.dumps(listing), _LISTING_SECONDS)
                self.failure = None
            except Failure as failure:
                # It keeps the models that it had.
                self.failure = failure
                self._answered = self._answered and failure.cause is not Cause.UNREACHABLE
        await self._build(listing)
        self._loaded_at = time.monotonic()

    async def _shared_listing(self) -> list[Listed] | None:
        [stored] = await self._hot.get([self._listing_key])
        # Another version of Terret may have written it.
        with suppress(*MISSHAPEN):
            return [Listed(**item) for item in orjson.loads(stored or b"")] or None
        return None

    async def _describe(self, model_ids: Sequence[str]) -> list[Listed]:
        if not (self._describer and model_ids):
            return []
        # Failures are explained by this endpoint, which has to know the key to blank it.
        self.endpoint.key()
        return await _ask(*self._describer, model_ids)

    async def _build(self, listing: list[Listed] | None = None) -> None:
        async with self._building:
            same = listing is None or orjson.dumps(listing) == orjson.dumps(self.listing)
            listing = self.listing if listing is None else listing
            # Loading the published prices would hold up other calls.
            slow = self.endpoint.profile.price_list
            entries = await asyncio.to_thread(self._entries, listing) if slow else self._entries(listing)
            # Time alone can end a model or change its price.
            if not same or [entry.model for entry in entries] != [entry.model for entry in self.entries]:
                self.listing, self.entries, self._by_id = listing, entries, {entry.id: entry for entry in entries}
            self._built = True

    def _entries(self, listing: list[Listed]) -> tuple[Entry, ...]:
        declared, now = self.declared, time.time()
        if declared.locked:
            return ()
        known = {model_id: Listed(model_id) for model_id in self._configured} | {item.id: item for item in listing}
        first = (declared.preferred.lower(), f"{declared.preferred.lower()}:latest")
        entries = [
            replace(
                make_entry(self.endpoint, self.dialect, item, self._configured.get(item.id)),
                by_default=declared.by_default,
                preferred=item.id.lower() in first,
            )
            for item in known.values()
            if (item.chat or item.id in self._configured) and not (item.expires and item.expires <= now)
        ]
        return tuple(sorted(entries, key=lambda entry: not entry.preferred))


async def _ask(dialect: Dialect, endpoint: Endpoint, only: Sequence[str]) -> list[Listed]:
    try:
        async with asyncio.timeout(_ASK_SECONDS):
            listing = await dialect.list_models(endpoint, only)
        return [listed for listed in listing if listed.id and listed.id.isprintable()]
    except TimeoutError:
        raise Failure(Cause.SILENT, f"no list of models within {_ASK_SECONDS} s") from None
    except MISSHAPEN:
        raise Failure(Cause.WRONG_ADDRESS, "its answer is not a list of models") from None


def _ollamas_own_api(provider: Provider) -> Provider:
    url = URL(provider.base_url)
    root = url.with_path(url.path.rstrip("/").removesuffix("/v1"), keep_query=True)
    return provider.model_copy(update={"dialect": "ollama", "base_url": str(root)})
