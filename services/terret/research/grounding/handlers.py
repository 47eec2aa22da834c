"""The grounding RPCs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.usage import add_usage
from terret.research.grounding.check import Check, read_answer
from terret.research.grounding.evidence import Material
from terret.research.grounding.judge import Item, Judge
from terret.research.library.model import Reader
from terret.research.library.texts import Texts
from terret.v1 import grounding_pb2 as pb
from terret.v1.common_pb2 import Usage
from terret.v1.models_pb2 import ChooseModelRequest, GenerateRequest, Route
from terret.v1.research_parts_pb2 import Passage

MAX_JUDGED = 100
# A little under what the gateway waits for a public request.
_PUBLIC_SECONDS = 80


@dataclass(frozen=True)
class GroundingHandlers:
    texts: Texts
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.CheckAnswerRequest: self.check_answer,
            pb.CheckTextRequest: self.check_text,
            pb.JudgeClaimsRequest: self.judge_claims,
        }

    async def check_answer(self, request: pb.CheckAnswerRequest, caller: Caller) -> AsyncGenerator[pb.CheckProgress]:
        answer = await read_answer(request.answer)
        numbers = {cited.number for statement in answer.statements for cited in statement.cited}
        cited = [source for source in request.sources if source.number in numbers]
        reader = Reader(caller.owner, request.local_only, request.session_id)
        texts = await self.texts.whole(reader, [source.text_id for source in cited])
        sources = {source.number: Material([texts[source.text_id]]) for source in cited if source.text_id in texts}
        read = Material([_passage(reading) for reading in request.readings]) if request.use_readings else None
        check = await asyncio.to_thread(Check, answer, sources, read)
        terms = GenerateRequest(local_only=request.local_only, spender=request.spender)
        terms.model = await self._usual_model(request.local_only, caller) or request.named_model
        judge, problem = Judge(self.peers, caller, terms, request.question), ""
        try:
            async with aclosing(check.judge(judge)) as used:
                async for usage in used:
                    yield pb.CheckProgress(usage=usage)
        except TerretError as error:
            if error.kind is Kind.OVER_BUDGET or error.kind.retryable:
                raise
            problem = f"The judge failed. {error.message}"
        yield pb.CheckProgress(grounding=check.result(judge.model, problem))

    async def check_text(self, request: pb.CheckTextRequest, caller: Caller) -> pb.CheckTextResponse:
        if not request.text.strip():
            raise TerretError(Kind.INVALID, "There is no text to check.")
        sources = {number: Material([_passage(source)]) for number, source in enumerate(request.sources, 1)}
        check = await asyncio.to_thread(Check, await read_answer(request.text), sources, None)
        if request.without_judge:
            return pb.CheckTextResponse(grounding=check.result("", "No model was asked to judge."))
        judge = await self._judge_for(request, caller)
        usage, problem = await _in_time(check.judge(judge))
        return pb.CheckTextResponse(grounding=check.result(judge.model, problem), usage=usage)

    async def judge_claims(self, request: pb.JudgeClaimsRequest, caller: Caller) -> pb.JudgeClaimsResponse:
        if not 0 < len(request.claims) <= MAX_JUDGED:
            raise TerretError(Kind.INVALID, f"Give from 1 to {MAX_JUDGED} claims.")
        items = [Item(one.claim, [one.evidence]) for one in request.claims]
        judge = await self._judge_for(request, caller)
        usage, problem = await _in_time(judge.judge(items))
        verdicts = [item.verdict for item in items]
        return pb.JudgeClaimsResponse(verdicts=verdicts, judge=judge.model, usage=usage, problem=problem)

    async def _judge_for(self, request: pb.CheckTextRequest | pb.JudgeClaimsRequest, caller: Caller) -> Judge:
        model = request.model or await self._usual_model(request.local_only, caller)
        return Judge(self.peers, caller, GenerateRequest(model=model, local_only=request.local_only))

    async def _usual_model(self, local_only: bool, caller: Caller) -> str:
        """Where grounding.judge names a cloud model, local-only work gets a local one instead."""
        name = live_settings.current().grounding.judge or ""
        if not (name and local_only):
            return name
        with suppress(TerretError):
            await self.peers.call(ChooseModelRequest(model=name, local_only=True), Route, caller)
            return name
        return ""


def _passage(source: pb.GivenSource) -> Passage:
    return Passage(source_id=source.name, text=source.text)


async def _in_time(judging: AsyncGenerator[Usage]) -> tuple[Usage, str]:
    """What was used, and why the judge stopped early. A model that cannot be asked at all is the caller's error."""
    total = Usage()
    try:
        async with asyncio.timeout(_PUBLIC_SECONDS), aclosing(judging):
            async for usage in judging:
                add_usage(total, usage)
    except TimeoutError:
        return total, f"The judge took over {_PUBLIC_SECONDS} s."
    except TerretError as error:
        if error.kind in (Kind.NOT_FOUND, Kind.FORBIDDEN):
            raise
        return total, f"The judge failed. {error.message}"
    return total, ""
