"""Gives other services the facts about runs."""

from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.privacy import by_workspace
from terret.agent_runtime.store import facts
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.rpc import Caller, Handlers
from terret.v1.facts_pb2 import CheckPlacesRequest, CheckPlacesResponse, ListRunFactsRequest, ListRunFactsResponse


@dataclass(frozen=True)
class FactHandlers:
    pool: Pool

    def table(self) -> Handlers:
        return {ListRunFactsRequest: self.list_facts, CheckPlacesRequest: self.check_places}

    async def list_facts(self, request: ListRunFactsRequest, _caller: Caller) -> ListRunFactsResponse:
        return await facts.after(self.pool, request.after_position)

    async def check_places(self, request: CheckPlacesRequest, caller: Caller) -> CheckPlacesResponse:
        query = "SELECT path FROM workspaces WHERE id = ANY ($1) AND owner = $2"
        for row in await self.pool.fetch(query, list(request.workspace_ids), caller.owner):
            if await by_workspace(Workspace(Path(row["path"]), {}, local_only=False)):
                return CheckPlacesResponse(local_only=True)
        return CheckPlacesResponse()
