"""The RPCs that look back at a run."""

import asyncio
from dataclasses import dataclass

from terret.agent_runtime.commands.expansion import expand
from terret.agent_runtime.review.again import same_request
from terret.agent_runtime.review.artifacts import Artifacts
from terret.agent_runtime.review.sent import sent
from terret.agent_runtime.skills import naming
from terret.agent_runtime.store import runs, starts
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import run_review_pb2 as pb
from terret.v1.events_pb2 import RUN_KIND_TURN
from terret.v1.runs_pb2 import Run


@dataclass(frozen=True)
class ReviewHandlers:
    pool: Pool
    bus: Bus
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.RunAgainRequest: self.run_again,
            pb.GetSentRequest: self.get_sent,
            pb.ListArtifactsRequest: self.list_artifacts,
            pb.ReadArtifactRequest: self.read_artifact,
            pb.ReadPatchRequest: self.read_patch,
        }

    async def run_again(self, wish: pb.RunAgainRequest, caller: Caller) -> Run:
        request, pictures = await same_request(self.pool, caller.owner, wish)
        if request.skills:
            await naming.resolve(self.pool, self.peers, caller, request)
        expanded = await expand(self.pool, self.peers, caller, request)
        run, posted = await starts.start(
            self.pool, caller, request, RUN_KIND_TURN, pictures, may_steer=False, expanded=expanded
        )
        if posted:
            await posted.announce(self.bus)
        return run

    async def get_sent(self, request: pb.GetSentRequest, caller: Caller) -> pb.Sent:
        return await sent(self.pool, await runs.get(self.pool, caller.owner, request.run_id), request.step)

    async def list_artifacts(self, request: pb.ListArtifactsRequest, caller: Caller) -> pb.ListArtifactsResponse:
        artifacts = await self._artifacts(caller, request.run_id)
        return await asyncio.to_thread(artifacts.page, request.limit, request.cursor)

    async def read_artifact(self, request: pb.ReadArtifactRequest, caller: Caller) -> pb.ReadArtifactResponse:
        if not request.path:
            raise TerretError(Kind.INVALID, "Give the file's path.")
        artifacts = await self._artifacts(caller, request.run_id, request.offset)
        return await asyncio.to_thread(artifacts.read, request.path, request.offset)

    async def read_patch(self, request: pb.ReadPatchRequest, caller: Caller) -> pb.ReadPatchResponse:
        artifacts = await self._artifacts(caller, request.run_id, request.offset)
        return await asyncio.to_thread(artifacts.patch, request.offset)

    async def _artifacts(self, caller: Caller, run_id: str, offset: int = 0) -> Artifacts:
        if offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        return await Artifacts.of(self.pool, await runs.get(self.pool, caller.owner, run_id))
