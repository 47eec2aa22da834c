"""A person's requests about named agents."""

import asyncio
from dataclasses import dataclass

from terret.agent_runtime import trust
from terret.agent_runtime.agents import library, records
from terret.agent_runtime.agents.definition import parse, slug
from terret.agent_runtime.browsing.access import open_workspace
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import agents_pb2 as pb
from terret.v1.agent_parts_pb2 import NamedAgent


@dataclass(frozen=True)
class AgentHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListAgentsRequest: self.list_agents,
            pb.GetAgentRequest: self.get,
            pb.AddAgentRequest: self.add,
            pb.RemoveAgentRequest: self.remove,
            pb.TrustAgentModelsRequest: self.trust_models,
        }

    async def _available(self, caller: Caller, workspace_id: str, problems: list[str]) -> list[NamedAgent]:
        if not workspace_id:
            return await library.own(self.pool, caller.owner)
        access = await open_workspace(self.pool, self.peers, caller, workspace_id)
        return await library.for_request(self.pool, access, problems)

    async def list_agents(self, request: pb.ListAgentsRequest, caller: Caller) -> pb.ListAgentsResponse:
        size, problems = page_size(request.limit), list[str]()
        agents = await self._available(caller, request.workspace_id, problems)
        later = [agent for agent in agents if agent.name > request.cursor]
        for agent in later:
            agent.ClearField("instructions")
        return pb.ListAgentsResponse(
            agents=later[:size],
            next_cursor=cursor_after(later, size, lambda last: last.name),
            problems=problems,
            models_digest=library.models_digest(agents),
        )

    async def get(self, request: pb.GetAgentRequest, caller: Caller) -> NamedAgent:
        return library.named(await self._available(caller, request.workspace_id, []), request.name)

    async def add(self, request: pb.AddAgentRequest, caller: Caller) -> NamedAgent:
        agent = await asyncio.to_thread(parse, request.text, request.file_name)
        others = "SELECT count(*) FROM agents WHERE owner = $1 AND name <> $2"
        if await self.pool.fetchval(others, caller.owner, agent.name) >= library.MAX_AGENTS:
            raise TerretError(Kind.TOO_LARGE, f"You have {library.MAX_AGENTS} agents, which is the limit.")
        if not await self.pool.fetchval(
            """
            INSERT INTO agents VALUES ($1, $2, $3) ON CONFLICT (owner, name)
            DO UPDATE SET definition = $3 WHERE $4 OR agents.definition = $3 RETURNING true
            """,
            *(caller.owner, agent.name, agent.SerializeToString(), request.replace),
        ):
            raise TerretError(Kind.CONFLICT, f"You have another agent named {agent.name}. Use --replace to replace it.")
        await records.add_to(self.pool, caller.owner, [agent])
        return agent

    async def remove(self, request: pb.RemoveAgentRequest, caller: Caller) -> pb.RemoveAgentResponse:
        if not await self.pool.fetchval(
            """
            WITH record AS (DELETE FROM agent_records WHERE owner = $1 AND name = $2 AND workspace_id IS NULL)
            DELETE FROM agents WHERE owner = $1 AND name = $2 RETURNING true
            """,
            *(caller.owner, slug(request.name)),
        ):
            raise TerretError(
                Kind.NOT_FOUND, f"You have no agent {request.name[:64]}. A workspace's goes when its file is deleted."
            )
        return pb.RemoveAgentResponse()

    async def trust_models(self, request: pb.TrustAgentModelsRequest, caller: Caller) -> pb.TrustAgentModelsResponse:
        workspace_id, kind = request.workspace_id, library.TRUST_KIND
        # This also shows that the workspace is the caller's.
        await open_workspace(self.pool, self.peers, caller, workspace_id)
        if request.revoke:
            await trust.revoke(self.pool, workspace_id, kind)
        elif current := library.models_digest(await self._available(caller, workspace_id, [])):
            await trust.grant(self.pool, caller, workspace_id, kind, shown=request.digest, current=current)
        else:
            raise TerretError(
                Kind.CONFLICT, "No agent of this workspace prefers a model, so there is nothing to trust."
            )
        return pb.TrustAgentModelsResponse()
