"""The RPCs that show and change the catalog."""

import asyncio
from dataclasses import dataclass

from terret.foundation.rpc import Caller, Handlers
from terret.router.catalog import Catalog
from terret.router.exchange import PRINTED_CALL_ADVICE
from terret.router.ledger import Ledger
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse


@dataclass(frozen=True)
class CatalogHandlers:
    catalog: Catalog
    ledger: Ledger

    def table(self) -> Handlers:
        return {ListModelsRequest: self.list_models}

    async def list_models(self, request: ListModelsRequest, caller: Caller) -> ListModelsResponse:
        sources = await self.catalog.load(request.local_only, afresh=True)
        health, tallies = await asyncio.gather(self.catalog.health(sources), self.ledger.tallies(caller.owner))
        response = ListModelsResponse()
        for source in sources:
            if source.problem:
                response.problems.add(provider=source.name, problem=source.problem)
            for entry in source.entries:
                if request.local_only and not entry.model.local:
                    continue
                response.models.append(entry.model)
                model = response.models[-1]
                model.problem = "" if source.problem else health.get(source.name, "")
                if tally := tallies.get(model.name):
                    model.calls, model.spent_usd = tally.calls, tally.spent_usd
                    if tally.printed_calls and model.tools and not entry.text_calls:
                        printed = f"It printed a tool call as text in {tally.printed_calls} of your calls."
                        model.warning = f"{model.warning} {printed} {PRINTED_CALL_ADVICE}".lstrip()
        return response
