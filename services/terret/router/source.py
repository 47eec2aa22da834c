"""One provider's models and health."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import orjson

from terret.router.dialects.base import MISSHAPEN, Dialect, Listed
from terret.router.dialects.ollama import Ollama
from terret.router.dialects.openai_chat import OpenAIChat
from terret.router.endpoint import Endpoint
from terret.router.entries import Entry, make_entry
from terret.router.failures import Cause, Failure
from terret.router.hot import Hot

DIALECTS: dict[str, Dialect] = {"openai-chat": OpenAIChat(), "ollama": Ollama()}

_LISTING_SECONDS = 300
_ASK_SECONDS = 5
# How long a failure counts against a provider.
_SICK_SECONDS = 30


class Source:
    """Nothing is asked of the provider until one of its models is wanted."""

    def __init__(
        self, endpoint: Endpoint, hot: Hot, *, open_ended: bool = False, preferred: str = "", by_default: bool = True
    ) -> None:
        """With `open_ended`, the provider's list adds to the configured models. `preferred` goes first.

        Without `by_default`, its models are used only when named, or when a run must stay local.
        """
        provider = endpoint.provider
        self.name = provider.name
        self.local = provider.locality == "local"
        self.endpoint = endpoint
        self.by_default = by_default
        self.entries: list[Entry] = []
        # Why it could not be asked for its models, the last time.
        self.problem = ""
        # That problem would stop a call too. A key may be allowed to chat and not to list.
        self.down = False
        self._dialect = DIALECTS[provider.dialect]
        self._configured = {model.id: model for model in provider.models}
        self._lists = open_ended or not provider.models
        self._preferred = preferred
        self._hot = hot
        # Installs that share a Redis may use one name for different providers.
        identity = hashlib.sha256(f"{self._lists} {provider.model_dump_json()}".encode()).hexdigest()[:24]
        self._listing_key = f"terret:router:listing:{identity}"
        self.health_key = f"terret:router:health:{identity}"
        self._loaded_at = self._well_at = -float("inf")
        self._loading = asyncio.Lock()

    @property
    def loaded(self) -> bool:
        return self._loaded_at > -float("inf")

    async def load(self, *, afresh: bool = False) -> list[Entry]:
        """A provider that cannot be asked keeps the models that it had."""
        wanted_at = time.monotonic()
        age_limit = 0 if afresh or self.problem else _LISTING_SECONDS
        if self._loaded_at < wanted_at - age_limit:
            async with self._loading:
                # Those who waited for the lock share the answer.
                if self._loaded_at < wanted_at - age_limit:
                    await self._load(afresh or bool(self.problem))
                    self._loaded_at = time.monotonic()
        return self.entries

    def find(self, model_id: str) -> Entry | None:
        """As in Ollama, letter case does not matter and a name without a tag means `:latest`."""
        exact = next((entry for entry in self.entries if entry.id == model_id), None)
        spellings = (model_id.lower(), f"{model_id.lower()}:latest")
        return exact or next((entry for entry in self.entries if entry.id.lower() in spellings), None)

    def may_have(self, model_id: str) -> bool:
        """As far as is known without asking."""
        return model_id in self._configured or self.find(model_id) is not None

    async def runs_elsewhere(self, entry: Entry) -> bool:
        """Asks now, since a name can be given to a cloud model at any time. Raises Failure where it cannot tell."""
        return self._dialect.describes_models and any(listed.remote for listed in await self._ask([entry.id]))

    def failed(self, entry: Entry, failure: Failure) -> None:
        """Called for each attempt that fails."""
        if failure.cause.provider_wide:
            self.mark_sick(self.endpoint.explain(failure, entry.id))

    def succeeded(self, entry: Entry) -> None:
        self.mark_well()

    def mark_sick(self, problem: str) -> None:
        self._well_at = -float("inf")
        self._hot.put(self.health_key, problem.encode(), _SICK_SECONDS)

    def mark_well(self) -> None:
        # Another replica may have marked it sick, but that is not worth a trip to Redis on every call.
        if self._well_at < time.monotonic() - 1:
            self._well_at = time.monotonic()
            self._hot.forget(self.health_key)

    async def _load(self, afresh: bool) -> None:
        listing: list[Listed] | None = []
        was_down, self.down, self.problem = self.down, False, ""
        if self._lists or self._dialect.describes_models:
            # The preferred model may have been pulled just now, after the shared listing was made.
            listing = None if afresh or self._preferred else await self._shared_listing()
        if listing is None:
            try:
                listing = await self._ask(() if self._lists else list(self._configured))
                self._hot.put(self._listing_key, orjson.dumps(listing), _LISTING_SECONDS)
                if was_down:
                    self.mark_well()
            except Failure as failure:
                self.problem, self.down = self.endpoint.explain(failure), failure.cause.provider_wide
                if failure.cause is Cause.WRONG_ADDRESS and not self._configured:
                    self.problem += " If it only cannot list its models, give each a [[providers.models]] `id`."
                if self.down:
                    self.mark_sick(self.problem)
                if self.entries:
                    return
        if self.endpoint.profile.price_list:
            # Loading the published prices would hold up other calls.
            self.entries = await asyncio.to_thread(self._entries, listing or [])
        else:
            self.entries = self._entries(listing or [])

    async def _shared_listing(self) -> list[Listed] | None:
        [stored] = await self._hot.get([self._listing_key])
        # Another version of Terret may have written it.
        with suppress(*MISSHAPEN):
            return [Listed(**item) for item in orjson.loads(stored or b"")] or None
        return None

    async def _ask(self, only: Sequence[str]) -> list[Listed]:
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                listing = await self._dialect.list_models(self.endpoint, only)
            return [listed for listed in listing if listed.id and listed.id.isprintable()]
        except TimeoutError:
            raise Failure(Cause.SILENT, f"no list of models within {_ASK_SECONDS} s") from None
        except MISSHAPEN:
            raise Failure(Cause.WRONG_ADDRESS, "its answer is not a list of models") from None

    def _entries(self, listing: list[Listed]) -> list[Entry]:
        known = {model_id: Listed(model_id) for model_id in self._configured} | {item.id: item for item in listing}
        entries = [
            make_entry(self.endpoint, self._dialect, item, self._configured.get(item.id)) for item in known.values()
        ]
        first = (self._preferred.lower(), f"{self._preferred.lower()}:latest")
        marked = [replace(e, by_default=self.by_default, preferred=e.id.lower() in first) for e in entries if e.chat]
        return sorted(marked, key=lambda entry: not entry.preferred)
