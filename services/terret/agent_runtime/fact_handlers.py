"""Gives other services the facts about runs."""

from dataclasses import dataclass

from terret.agent_runtime.store import facts
from terret.foundation.db import Pool
from terret.foundation.rpc import Caller, Handlers
from terret.v1.facts_pb2 import ListRunFactsRequest, ListRunFactsResponse


@dataclass(frozen=True)
class FactHandlers:
    pool: Pool

    def table(self) -> Handlers:
        return {ListRunFactsRequest: self.list_facts}

    async def list_facts(self, request: ListRunFactsRequest, _caller: Caller) -> ListRunFactsResponse:
        return ListRunFactsResponse(facts=await facts.after(self.pool, request.after_position))
