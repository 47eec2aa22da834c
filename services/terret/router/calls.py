"""The Generate RPC."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from opentelemetry.trace import SpanKind, StatusCode

from terret.foundation import live_settings, telemetry
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.router.budgets import Budgets
from terret.router.catalog import Catalog
from terret.router.generation import generate
from terret.router.ledger import Ledger
from terret.v1.models_pb2 import GenerateRequest, Generation


@dataclass(frozen=True)
class Calls:
    catalog: Catalog
    budgets: Budgets
    ledger: Ledger

    def table(self) -> Handlers:
        return {GenerateRequest: self.generate}

    async def generate(self, request: GenerateRequest, caller: Caller) -> AsyncGenerator[Generation]:
        request.local_only |= live_settings.current().privacy.local_only
        entry = await self.catalog.find(request.model, request.local_only, mid_run=True)
        attributes = {
            telemetry.OPERATION: "chat",
            telemetry.PROVIDER: entry.endpoint.provider.preset or entry.model.provider,
            telemetry.REQUEST_MODEL: entry.id,
            telemetry.CONVERSATION: request.session_id,
        }
        span = telemetry.tracer.start_span(f"chat {entry.id}", kind=SpanKind.CLIENT, attributes=attributes)
        source = self.catalog.source_of(entry)
        reserver = self.budgets.reserver(caller.owner, request, entry)
        try:
            async with aclosing(generate(request, entry, source, reserver, self.ledger, span)) as parts:
                async for part in parts:
                    yield part
        except TerretError as error:
            span.set_attribute(telemetry.ERROR_TYPE, error.kind.name.lower())
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()
