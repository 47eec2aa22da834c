"""The RPCs of leaderboards, and the novelty of the Atlas's findings."""

import asyncio
from dataclasses import dataclass

from terret.foundation.db import Pool, page_size
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.research.leaderboards import reading, store
from terret.research.novelty.assessor import Assessor
from terret.research.novelty.overlap import key_words
from terret.research.privacy import why_private
from terret.v1 import leaderboards_pb2 as pb
from terret.v1.atlas_gate_parts_pb2 import FindingNovelty
from terret.v1.research_parts_pb2 import INDEX_STATE_ANSWERED


@dataclass(frozen=True)
class LeaderboardHandlers:
    pool: Pool
    assessor: Assessor

    def table(self) -> Handlers:
        return {
            pb.ImportLeaderboardRequest: self.import_one,
            pb.ListLeaderboardsRequest: self.list_all,
            pb.ListLeaderboardResultsRequest: self.list_results,
            pb.DeleteLeaderboardRequest: self.delete,
            pb.AssessPriorArtRequest: self.assess,
        }

    async def import_one(self, request: pb.ImportLeaderboardRequest, caller: Caller) -> pb.Leaderboard:
        return await store.add(self.pool, *await asyncio.to_thread(reading.read, request))

    async def list_all(self, request: pb.ListLeaderboardsRequest, caller: Caller) -> pb.ListLeaderboardsResponse:
        limit = page_size(request.limit)
        found = await store.page(self.pool, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.leaderboard_id)
        return pb.ListLeaderboardsResponse(leaderboards=found[:limit], next_cursor=next_cursor)

    async def list_results(
        self, request: pb.ListLeaderboardResultsRequest, caller: Caller
    ) -> pb.ListLeaderboardResultsResponse:
        limit = page_size(request.limit)
        found = await store.results(self.pool, request.leaderboard_id, request.search, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.result_id)
        return pb.ListLeaderboardResultsResponse(results=found[:limit], next_cursor=next_cursor)

    async def delete(self, request: pb.DeleteLeaderboardRequest, caller: Caller) -> pb.DeleteLeaderboardResponse:
        await store.delete(self.pool, request.leaderboard_id)
        return pb.DeleteLeaderboardResponse()

    async def assess(self, request: pb.AssessPriorArtRequest, caller: Caller) -> pb.PriorArt:
        terms = self.assessor.terms
        mark = f"{await store.mark(self.pool)} {terms.lexical_weight}"
        if mark == request.unless_mark:
            return pb.PriorArt(mark=mark)
        barred = why_private(request.text) if request.outside else "No one has asked for that."
        made = await self.assessor.assess(caller.owner, request.text, key_words(request.text), barred, to_publish=True)
        novelty = FindingNovelty(
            verdict=made.verdict,
            overlap=made.score,
            gaps=made.gaps,
            searched=[status.index for status in made.statuses if status.state == INDEX_STATE_ANSWERED],
            compared=made.compared,
            checked_at=made.created_at,
        )
        for near in made.nearest[:1]:
            novelty.lexical, novelty.semantic = near.lexical, near.semantic
            novelty.nearest = "" if near.passage.text_id else near.work.title
        return pb.PriorArt(mark=mark, novelty=novelty)
