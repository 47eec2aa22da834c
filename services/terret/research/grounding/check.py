"""One check of one answer, from its text to the gate's decision."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.research.grounding.claims import Answer, split
from terret.research.grounding.decision import decide
from terret.research.grounding.evidence import Examined, Material, examine, missing_quote
from terret.research.grounding.judge import Item, Judge
from terret.v1 import grounding_parts_pb2 as pb
from terret.v1.common_pb2 import Usage

MAX_ANSWER_CHARACTERS = 400_000
MAX_CLAIMS = 2000
MAX_CLAIM_CHARACTERS = 4000
MAX_CITATIONS_OF_CLAIM = 50


class Check:
    """Making one does all that needs no model, which is work for a thread."""

    def __init__(self, answer: Answer, sources: Mapping[int, Material], read: Material | None) -> None:
        examined = [(statement, examine(statement, sources, read)) for statement in answer.statements]
        self._examined = [one for statement, one in examined if one.claim.faults or not statement.listed]
        self._admits, self._needs_claims = answer.admits, read is None
        self._items = [
            (one, Item(one.claim.text, list(one.passages()), one.context))
            for one in self._examined
            if not one.claim.faults
        ]

    async def judge(self, judge: Judge) -> AsyncGenerator[Usage]:
        """What could not be read is asked once more."""
        for _ in range(2):
            async with aclosing(judge.judge([item for _, item in self._items if not item.verdict])) as used:
                async for usage in used:
                    yield usage

    def result(self, judge: str, problem: str) -> pb.Grounding:
        for examined, item in self._items:
            _settle(examined, item.verdict)
        grounding = pb.Grounding(claims=[one.claim for one in self._examined], judge=judge)
        if not all(item.verdict for _, item in self._items):
            grounding.problem = problem or f"The verdicts of the judge, {judge}, could not be read."
        decide(grounding, self._admits, self._needs_claims, live_settings.current().grounding)
        return grounding


async def read_answer(text: str) -> Answer:
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"At most {MAX_ANSWER_CHARACTERS:,} characters can be checked at once.")
    answer = await asyncio.to_thread(split, text)
    if len(answer.statements) > MAX_CLAIMS:
        raise TerretError(Kind.TOO_LARGE, f"At most {MAX_CLAIMS:,} claims can be checked at once.")
    if any(len(statement.text) > MAX_CLAIM_CHARACTERS for statement in answer.statements):
        raise TerretError(Kind.TOO_LARGE, f"A sentence can have at most {MAX_CLAIM_CHARACTERS:,} characters.")
    if any(len(statement.cited) > MAX_CITATIONS_OF_CLAIM for statement in answer.statements):
        raise TerretError(Kind.TOO_LARGE, f"A claim can have at most {MAX_CITATIONS_OF_CLAIM} citations.")
    return answer


def _settle(examined: Examined, verdict: pb.ClaimVerdict) -> None:
    if verdict == pb.CLAIM_VERDICT_UNSPECIFIED:
        examined.fault(pb.FAULT_KIND_UNJUDGED, "It was not judged.")
        return
    examined.claim.verdict = verdict
    if verdict == pb.CLAIM_VERDICT_SUPPORTED:
        examined.take_offers()
    elif verdict == pb.CLAIM_VERDICT_CONTRADICTED:
        against = " ".join(" ".join(examined.passages()).split())
        against = against if len(against) <= 500 else f"{against[:500]}…"
        examined.fault(pb.FAULT_KIND_CONTRADICTED, f'The evidence says otherwise: "{against}"')
    elif bare := [citation.number for citation, _, _ in examined.offers if citation.number]:
        for number in bare:
            examined.fault(pb.FAULT_KIND_MISSING_QUOTE, missing_quote(number), number)
    else:
        what = "The quoted passage" if examined.claim.citations else "What was read"
        examined.fault(pb.FAULT_KIND_UNSUPPORTED, f"{what} does not bear out all of it.")
