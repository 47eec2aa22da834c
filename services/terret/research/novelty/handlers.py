"""The RPCs of novelty."""

from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.research.novelty import store
from terret.research.novelty.assessor import Assessor
from terret.research.novelty.overlap import key_words
from terret.research.privacy import why_private
from terret.v1 import novelty_pb2 as pb

_MAX_CHARACTERS = 10_000


class NoveltyHandlers:
    def __init__(self, pool: Pool, assessor: Assessor) -> None:
        self._pool, self._assessor = pool, assessor

    def table(self) -> Handlers:
        return {
            pb.AssessNoveltyRequest: self.assess,
            pb.GetAssessmentRequest: self.get,
            pb.ListAssessmentsRequest: self.list_all,
            pb.DeleteAssessmentRequest: self.delete,
        }

    async def assess(self, request: pb.AssessNoveltyRequest, caller: Caller) -> pb.NoveltyAssessment:
        text, key = request.text.replace("\r\n", "\n").strip("\ufeff \t\n"), request.idempotency_key
        if len(text) > _MAX_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"Give a claim or an abstract of at most {_MAX_CHARACTERS:,} characters.")
        if not (words := key_words(text)):
            raise TerretError(Kind.INVALID, "The claim has no word to search for.")
        barred = "The check is local-only." if request.local_only else why_private(text)
        while not (earlier := await store.with_key(self._pool, caller.owner, key)):
            made = await self._assessor.assess(caller.owner, text, words, barred)
            if await store.add(self._pool, caller.owner, key, made):
                return made
        if earlier.text != text or (request.local_only and not earlier.local_only):
            raise TerretError(Kind.CONFLICT, "That idempotency_key was used for another check.")
        return await self._assessor.with_passages(caller.owner, earlier)

    async def get(self, request: pb.GetAssessmentRequest, caller: Caller) -> pb.NoveltyAssessment:
        stored = await store.get(self._pool, caller.owner, request.assessment_id)
        return await self._assessor.with_passages(caller.owner, stored)

    async def list_all(self, request: pb.ListAssessmentsRequest, caller: Caller) -> pb.ListAssessmentsResponse:
        limit = page_size(request.limit)
        found = await store.summaries(self._pool, caller.owner, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.assessment_id)
        return pb.ListAssessmentsResponse(assessments=found[:limit], next_cursor=next_cursor)

    async def delete(self, request: pb.DeleteAssessmentRequest, caller: Caller) -> pb.DeleteAssessmentResponse:
        await store.delete(self._pool, caller.owner, request.assessment_id)
        return pb.DeleteAssessmentResponse()
