"""Checks what a person wrote for an Atlas: that each citation is of a work held here, and each figure has evidence."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from terret.foundation.db import as_text
from terret.foundation.rpc import Caller, Handlers
from terret.research.grounding.claims import Statement, split
from terret.research.grounding.evidence import Material, examine
from terret.research.grounding.figures import Figure, bears_out, figures_in
from terret.research.grounding.source_text import QuoteFault
from terret.research.leaderboards import store as leaderboards
from terret.research.library import identifiers
from terret.research.library.library import Library
from terret.research.library.model import Reader
from terret.v1 import grounding_parts_pb2 as parts
from terret.v1 import leaderboards_pb2 as pb
from terret.v1.atlas_gate_parts_pb2 import ManuscriptCitation
from terret.v1.research_parts_pb2 import Passage, Work

_FALSE = (parts.FAULT_KIND_UNKNOWN_SOURCE, parts.FAULT_KIND_ALTERED_QUOTE)
_LEVEL = re.compile(r"95 ?% (?=(?:confidence |credible )?(?:intervals?|CI)\b)", re.I)
_SENTENCE_START = re.compile(r"[.!?]\s+[a-z]")
_RANGE = re.compile(r"\b(?:interval|CI|between|at least|at most|range)\b", re.I)


@dataclass(frozen=True)
class ManuscriptHandlers:
    library: Library

    def table(self) -> Handlers:
        return {pb.CheckManuscriptRequest: self.check}

    async def check(self, request: pb.CheckManuscriptRequest, caller: Caller) -> pb.ManuscriptCheck:
        front = request.front
        held = {name: await self._find(caller.owner, name) for name in {each.source for each in front.citations}}
        checked = await asyncio.to_thread(check_written, request, held)
        checked.results.extend(
            await leaderboards.named(self.library.pool, (each.result_id for each in front.comparisons))
        )
        return checked

    async def _find(self, owner: str, name: str) -> Passage | None:
        """What is local-only cannot be cited."""
        name = as_text(name.strip())
        if board := await leaderboards.get(self.library.pool, name):
            return Passage(work=Work(title=board.source), text=board.source)
        text_id = await self.library.pool.fetchval(
            """SELECT text_id FROM documents d WHERE owner = $1 AND NOT local_only AND $2 <> ''
               AND (id = $2 OR id IN (SELECT document_id FROM origins WHERE source_id = $2)
                    OR $3 = ANY (string_to_array(names, chr(10)))) ORDER BY id LIMIT 1""",
            *(owner, name, identifiers.arxiv_id(name) or identifiers.doi(name) or name.casefold()),
        )
        return (await self.library.texts.whole(Reader(owner), [text_id])).get(text_id) if text_id else None


def check_written(request: pb.CheckManuscriptRequest, held: Mapping[str, Passage | None]) -> pb.ManuscriptCheck:
    """`held` has what each citation's source names."""
    checked = pb.ManuscriptCheck()
    materials = {name: Material([passage]) for name, passage in held.items() if passage}
    sources = {}
    for number, citation in enumerate(request.front.citations, 1):
        if passage := held[citation.source]:
            sources[number] = materials[citation.source]
            problem = _falsity(citation, passage, sources[number])
        else:
            problem = f"is of {citation.source!r}, which is neither in the library nor an imported leaderboard"
        if problem:
            checked.false_citations.append(f"[{number}] {problem}.")

    facts, front = _Facts(request.facts), request.front
    # As headings, the title and the captions are claims only where they give a measure.
    leads = [f"# {' '.join(text.split())}" for text in (front.title, *(figure.caption for figure in front.figures))]
    texts = [*leads, facts.with_capitals(front.summary)]
    for statement in (statement for text in texts for statement in split(text).statements):
        examined = examine(statement, sources, None)
        if false := [fault.text for fault in examined.claim.faults if fault.kind in _FALSE]:
            checked.false_citations.extend(false)
        quoted = [citation.passage.text for citation in examined.claim.citations if citation.verified]
        claimed = list(facts.weigh(statement, [figure for text in quoted for figure in figures_in(text)]))
        if statement.listed or not (claimed or statement.cited or facts.is_about(statement.text)):
            continue
        checked.claims += 1
        wrong = [figure for figure, borne_out in claimed if not borne_out]
        # A bare number in a sentence about no model, such as a day of the month, contradicts nothing.
        if not false and (about := [f.written for f in wrong if f.unit or quoted or facts.is_about(statement.text)]):
            checked.mismatches.append(f'The evidence does not give {", ".join(about)}, in "{statement.text[:200]}"')
        if wrong or false or not (claimed or quoted):
            checked.unsupported.append(statement.text[:200])
    return checked


def _falsity(citation: ManuscriptCitation, passage: Passage, material: Material) -> str:
    own = passage.work.title or passage.source_id
    if citation.title and _letters(citation.title) != _letters(own):
        return f"gives the title {citation.title!r} to a work that has another"
    if citation.quote:
        try:
            material.index.find(citation.quote)
        except QuoteFault as fault:
            return f"has a quote that {fault}"
    return ""


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _any_of(names: Sequence[str]) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![\w/-])(?:{longest_first})(?![\w/-]|[.:]\w)", re.I)


class _Facts:
    """A figure is held to the model and the trait that it stands with, so that another's value does not pass."""

    def __init__(self, facts: Sequence[pb.ManuscriptFact]) -> None:
        self._facts = facts
        self._by_name: dict[str, set[str]] = {}
        for model in {fact.model for fact in facts} - {""}:
            for name in (model, model.partition("/")[2], model.rpartition("/")[2]):
                self._by_name.setdefault(name.casefold(), set()).add(model)
        self._models = _any_of([name for name in self._by_name if name])
        self._traits = _any_of([*{name for fact in facts for name in fact.names}])
        self._read: dict[str, list[Figure]] = {}

    def with_capitals(self, text: str) -> str:
        """A sentence that begins with a model's name would otherwise be read as part of the one before."""
        return _SENTENCE_START.sub(lambda at: at[0].upper() if self._models.match(text, at.end() - 1) else at[0], text)

    def is_about(self, text: str) -> bool:
        return bool(self._models.search(text) or self._traits.search(text))

    def weigh(self, statement: Statement, quoted: Sequence[Figure]) -> Iterator[tuple[Figure, bool]]:
        text = _LEVEL.sub("", statement.text)
        for models, clause in self._clauses(text, statement.context):
            named = {name.casefold() for name in self._traits.findall(clause) or self._traits.findall(text)}
            claimed = self._figures(clause)
            given = list(quoted)
            for fact in self._facts:
                if fact.model and models and fact.model not in models:
                    continue
                if fact.model and named and not named & {name.casefold() for name in fact.names}:
                    continue
                own = [figure for written in fact.figures for figure in self._figures(written)]
                given += own
                if _RANGE.search(clause) or any(bears_out(value, one) for value in own[:1] for one in claimed):
                    given += [figure for written in fact.bounds for figure in self._figures(written)]
            yield from ((figure, any(bears_out(one, figure) for one in given)) for figure in claimed)

    def _figures(self, text: str) -> list[Figure]:
        if text not in self._read:
            # The digits in a name are no figure.
            unnamed = self._traits.sub("it", self._models.sub("it", text))
            self._read[text] = [figure for figure in figures_in(unnamed) if not figure.loose]
        return self._read[text]

    def _named(self, text: str) -> set[str]:
        return {model for name in self._models.findall(text) for model in self._by_name.get(name.casefold(), ())}

    def _clauses(self, text: str, context: str) -> Iterator[tuple[set[str], str]]:
        """As in "a has 1 and b has 2", or else in "1 for a and 2 for b"."""
        mentions = list(self._models.finditer(text))
        if len(mentions) < 2:
            yield self._named(text) or self._named(context), text
            return
        before = bool(self._figures(text[: mentions[0].start()]))
        cuts = [each.end() for each in mentions[:-1]] if before else [each.start() for each in mentions[1:]]
        start = 0
        for cut in [*cuts, len(text)]:
            if self._figures(clause := text[start:cut]):
                yield self._named(clause), clause
                start = cut
