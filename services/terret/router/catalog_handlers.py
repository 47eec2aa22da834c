"""The RPCs that show and change the catalog."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from terret.foundation import live_settings, policy
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import clean_key
from terret.foundation.presets import PRESETS
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.telemetry import log
from terret.router.adding import read_provider, try_out
from terret.router.catalog import Catalog, stays_local
from terret.router.dialects import DIALECTS
from terret.router.entries import Entry
from terret.router.exchange import PRINTED_CALL_ADVICE
from terret.router.ledger import Ledger, Tally
from terret.router.overlay.bearing import Overlay, adapt
from terret.router.source import Declared, Source
from terret.v1 import catalog_pb2
from terret.v1.catalog_pb2 import (
    AddProviderRequest,
    AddProviderResponse,
    ListModelsRequest,
    ListModelsResponse,
    ListPresetsRequest,
    ListPresetsResponse,
    ModelDetails,
    ProviderInfo,
    RemoveProviderRequest,
    ShowModelRequest,
)
from terret.v1.models_pb2 import Model

_MAX_SEARCH = 500
_NOT_ADDED = {
    catalog_pb2.PROVIDER_ORIGIN_SETTINGS: "is in config.toml. Remove it there, which needs no restart",
    catalog_pb2.PROVIDER_ORIGIN_FOUND: "was found, not added. With providers in config.toml, none is looked for",
    catalog_pb2.PROVIDER_ORIGIN_MANAGED: "is the Ollama that Terret runs for pulled models, and cannot be removed",
}


@dataclass(frozen=True)
class CatalogHandlers:
    catalog: Catalog
    ledger: Ledger
    overlay: Overlay

    def table(self) -> Handlers:
        return {
            ListModelsRequest: self.list_models,
            ShowModelRequest: self.show_model,
            ListPresetsRequest: self.list_presets,
            AddProviderRequest: self.add_provider,
            RemoveProviderRequest: self.remove_provider,
        }

    async def list_models(self, request: ListModelsRequest, caller: Caller) -> ListModelsResponse:
        if len(request.search) > _MAX_SEARCH:
            raise TerretError(Kind.INVALID, f"A search has at most {_MAX_SEARCH} characters.")
        local_only, words = stays_local(request.local_only), request.search.lower().split()
        sources = await self.catalog.sources(local_only, search=not request.cached)
        if request.provider:
            sources = [_named(request.provider, sources, "local provider" if local_only else "provider")]
        await asyncio.gather(*(source.load(afresh=not request.cached) for source in sources))
        problems, tallies = await asyncio.gather(self.catalog.problems(sources), self.ledger.tallies(caller.owner))
        response = ListModelsResponse(warnings=await self._not_in_use(), local_only=local_only)
        allowed = policy.model_patterns()
        for source in sources:
            response.providers.append(_info(source))
            if source.problem:
                response.problems.add(provider=source.name, problem=source.problem)
            for model_id, circuit in source.circuits.opened().items():
                response.circuits.add(
                    provider=source.name,
                    model=model_id and f"{source.name}/{model_id}",
                    cause=circuit.cause,
                    failures=circuit.failures,
                ).until.FromSeconds(math.ceil(circuit.open_until))
            for entry in source.entries:
                if (entry.model.local or not local_only) and all(word in entry.model.name.lower() for word in words):
                    if policy.allows_model(entry.model.name, allowed):
                        response.models.append(self._model(entry, problems, tallies, caller))
                    else:
                        response.barred += 1
        return response

    async def show_model(self, request: ShowModelRequest, caller: Caller) -> ModelDetails:
        if not request.name.strip():
            raise TerretError(Kind.INVALID, "Name a model. `terret models list` shows them.")
        entry = await self.catalog.find(request.name.strip(), request.local_only)
        source, prices, window = self.catalog.source_of(entry), entry.prices, entry.model.context
        problems, tallies = await asyncio.gather(self.catalog.problems([source]), self.ledger.tallies(caller.owner))
        details = ModelDetails(
            model=self._model(entry, problems, tallies, caller),
            provider=_info(source),
            description=entry.listed.description,
            schemas=entry.schemas,
            origins=entry.origins,
            by_default=entry.by_default,
        )
        if details.model.context < window:
            details.origins["context"] = "atlas"
        if details.model.tools != entry.model.tools:
            details.origins["tools"] = "atlas"
        barred = not policy.allows_model(entry.model.name, policy.model_patterns())
        details.model.problem = policy.BARRED if barred else details.model.problem or source.problem
        if prices:
            details.cached_price, details.cache_write_price = prices.cached, prices.cache_write
            flat = window * (max(prices.input, prices.cached, prices.cache_write) + prices.output) / 1e6
            details.price_varies = prices.most(window, window) > flat * 1.001
        return details

    async def list_presets(self, _request: ListPresetsRequest, _caller: Caller) -> ListPresetsResponse:
        response = ListPresetsResponse(dialects=DIALECTS)
        for each in PRESETS.values():
            response.presets.add(
                name=each.name,
                title=each.title,
                dialect=each.dialect,
                url=each.base_url,
                needs_key=bool(each.variable),
                local=each.locality == "local",
            )
        return response

    async def add_provider(self, request: AddProviderRequest, caller: Caller) -> AddProviderResponse:
        provider = read_provider(request, await self.catalog.all_sources())
        if provider.locality != "local" and stays_local(False):
            raise TerretError(
                Kind.FORBIDDEN,
                "This server is local-only (privacy.local_only), so it asks no cloud provider. "
                "If this one runs on your own hardware, say so with --local.",
            )
        key = clean_key(request.api_key) if request.api_key else ""
        warnings = await try_out(self.catalog.make_source(Declared(provider, key=key)))
        await self.catalog.added.put(caller.owner, provider, key, replace=request.replace)
        log.info("provider added", provider=provider.name, owner=caller.owner)
        source = _named(provider.name, await self.catalog.all_sources())
        await source.load()
        if not source.entries:
            warnings.append(source.problem or "It has no chat model yet. Those that it gets will be used.")
        return AddProviderResponse(provider=_info(source), models=[e.model for e in source.entries], warnings=warnings)

    async def remove_provider(self, request: RemoveProviderRequest, caller: Caller) -> ProviderInfo:
        sources = await self.catalog.all_sources()
        # The settings may have taken its name, so it need not be among the sources.
        added = {each.provider.name: each for each in await self.catalog.added.current()}
        name = request.name if request.name in added else _named(request.name, sources).name
        if name not in added:
            raise TerretError(Kind.CONFLICT, f"{name} {_NOT_ADDED[_named(name, sources).declared.origin]}.")
        await self.catalog.added.remove(name)
        log.info("provider removed", provider=name, owner=caller.owner)
        declared = Declared(added[name].provider, catalog_pb2.PROVIDER_ORIGIN_ADDED, added_by=added[name].owner)
        return _info(self.catalog.make_source(declared))

    def _model(self, entry: Entry, problems: Mapping[str, str], tallies: Mapping[str, Tally], caller: Caller) -> Model:
        model = Model(effects=self.overlay.effects(entry, None, public=caller.agent))
        model.MergeFrom(entry.model)
        adapt(model, model.effects)
        model.problem = problems.get(model.provider) or problems.get(model.name, "")
        if tally := tallies.get(model.name):
            model.calls, model.spent_usd = tally.calls, tally.spent_usd
            # The advice is for the first such call, long before a trait could act on it.
            if tally.printed_calls and model.tools and not entry.text_calls:
                printed = f"It printed a tool call as text in {tally.printed_calls} of your calls."
                model.warning = f"{model.warning} {printed} {PRINTED_CALL_ADVICE}".lstrip()
        return model

    async def _not_in_use(self) -> list[str]:
        configured = {provider.name for provider in live_settings.current().providers}
        hidden = [
            f"The added provider {name} is not used, since config.toml has one of that name. "
            f"`terret models remove {name}` removes the added one."
            for each in await self.catalog.added.current()
            if (name := each.provider.name) in configured
        ]
        return [*filter(None, [live_settings.problem()]), *hidden]


def _named(name: str, sources: Sequence[Source], noun: str = "provider") -> Source:
    matches = [source for source in sources if source.name.lower() == name.strip().lower()]
    if not matches:
        known = f"There are: {', '.join(source.name for source in sources)}." if sources else "There is none at all."
        raise TerretError(Kind.NOT_FOUND, f"There is no {noun} {name[:200]!r}. {known}")
    return min(matches, key=lambda source: source.name != name)


def _info(source: Source) -> ProviderInfo:
    provider = source.declared.provider
    return ProviderInfo(
        name=source.name,
        origin=source.declared.origin,
        dialect=provider.dialect,
        preset=provider.preset,
        address=source.endpoint.address,
        local=source.local,
        added_by=source.declared.added_by,
    )
