"""The router's RPCs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from opentelemetry.trace import SpanKind, StatusCode

from terret.foundation import telemetry
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.settings import Budget
from terret.router.budget import check_budget
from terret.router.catalog import Catalog
from terret.router.generation import PRINTED_CALL_ADVICE, generate
from terret.router.ledger import Ledger
from terret.v1.models_pb2 import (
    ChooseModelRequest,
    GenerateRequest,
    Generation,
    ListModelsRequest,
    ListModelsResponse,
    Route,
)


class Router:
    def __init__(self, catalog: Catalog, ledger: Ledger, budget: Budget) -> None:
        self._budget = budget
        self._catalog = catalog
        self._ledger = ledger

    def handlers(self) -> Handlers:
        return {ListModelsRequest: self.list_models, ChooseModelRequest: self.choose, GenerateRequest: self.generate}

    async def list_models(self, request: ListModelsRequest, caller: Caller) -> ListModelsResponse:
        sources = await self._catalog.load(request.local_only, afresh=True)
        health, tallies = await asyncio.gather(self._catalog.health(sources), self._ledger.tallies(caller.owner))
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

    async def choose(self, request: ChooseModelRequest, _caller: Caller) -> Route:
        return await self._catalog.choose(request.model, request.previous_model, request.local_only)

    async def generate(self, request: GenerateRequest, caller: Caller) -> AsyncGenerator[Generation]:
        entry = await self._catalog.find(request.model, request.local_only, mid_run=True)
        await check_budget(self._budget, self._ledger, entry.model)
        attributes = {
            telemetry.OPERATION: "chat",
            telemetry.PROVIDER: entry.endpoint.provider.preset or entry.model.provider,
            telemetry.REQUEST_MODEL: entry.id,
            telemetry.CONVERSATION: request.session_id,
        }
        span = telemetry.tracer.start_span(f"chat {entry.id}", kind=SpanKind.CLIENT, attributes=attributes)
        source = self._catalog.source_of(entry)
        try:
            async with aclosing(generate(request, caller.owner, entry, source, self._ledger, span)) as parts:
                async for part in parts:
                    yield part
        except TerretError as error:
            span.set_attribute(telemetry.ERROR_TYPE, error.kind.name.lower())
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()
