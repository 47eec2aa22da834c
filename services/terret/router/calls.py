"""The Generate RPC."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from terret.foundation import live_settings
from terret.foundation.policy import require_model
from terret.foundation.rpc import Caller, Handlers
from terret.router.budgets import Budgets
from terret.router.call_span import call_span
from terret.router.catalog import Catalog
from terret.router.conversations import Conversations
from terret.router.generation import generate
from terret.router.ledger import Ledger
from terret.router.standing import PausedOwners
from terret.v1.models_pb2 import GenerateRequest, Generation


@dataclass(frozen=True)
class Calls:
    catalog: Catalog
    budgets: Budgets
    ledger: Ledger
    paused: PausedOwners
    conversations: Conversations = field(default_factory=Conversations)

    def table(self) -> Handlers:
        return {GenerateRequest: self.generate}

    async def generate(self, request: GenerateRequest, caller: Caller) -> AsyncGenerator[Generation]:
        if not (conversation := self.conversations.of(caller.owner, request)):
            yield Generation(forgotten=True)
            return
        request.local_only |= live_settings.current().privacy.local_only
        entry = await self.catalog.find(request.model, request.local_only, mid_run=True)
        # Every call to a model passes here, however the model was chosen.
        require_model(entry.model.name)
        await self.paused.refuse(caller.owner)
        source = self.catalog.source_of(entry)
        reserver = self.budgets.reserver(caller.owner, request, entry)
        with call_span(request, conversation.messages, entry) as span:
            async with aclosing(generate(request, conversation, entry, source, reserver, self.ledger, span)) as parts:
                async for part in parts:
                    yield part
