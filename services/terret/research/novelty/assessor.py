"""Gathers the evidence on a claim.

It scores the first ten results of each source, and records the queries as they were sent, each source's status, the ten
nearest works and the terms that were used. An index that is turned off leaves no gap, unless all are.
"""

import asyncio
from collections.abc import Sequence

from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.research.leaderboards import store as leaderboards
from terret.research.library.library import Library
from terret.research.library.model import Reader
from terret.research.novelty import overlap
from terret.research.sources.indexes.base import Search
from terret.research.sources.sources import SEARCHABLE, Answer, Sources, search_call
from terret.v1 import novelty_pb2 as pb
from terret.v1 import research_parts_pb2 as parts

_FROM_EACH = 10
_KEPT = 10
# The others rank by how many of the words match. Semantic Scholar has no OR, and finds little for a long query, so it
# is asked for fewer words, and then for fewer still.
_WORDS = 16
_WORDS_BY_INDEX = {"semanticscholar": (6, 3)}


class Assessor:
    def __init__(self, sources: Sources, library: Library) -> None:
        self._sources, self._library = sources, library
        self.terms = overlap.terms()

    async def assess(
        self, owner: str, text: str, words: list[str], barred: str, *, to_publish: bool = False
    ) -> pb.NoveltyAssessment:
        """`barred` says why the text must stay on this machine, if it must. Without an owner there is no library."""
        made = pb.NoveltyAssessment(assessment_id=new_id("nov"), text=text, local_only=bool(barred), terms=self.terms)
        made.created_at.GetCurrentTime()
        answers, works = await asyncio.gather(
            asyncio.gather(*(self._search(name, words, barred, made) for name in SEARCHABLE)),
            self._search_library(Reader(owner, local_only=made.local_only and not to_publish), made),
        )
        if (results := await leaderboards.nearest(self._library.pool, text, _FROM_EACH)) is not None:
            made.statuses.add(index="leaderboards", state=parts.INDEX_STATE_ANSWERED, found=len(results))
            works += [pb.NearWork(work=work, indexes=["leaderboards"]) for work in results]
        outside = await self._sources.combine(answers)
        works += [pb.NearWork(work=each.work, indexes=each.indexes) for each in outside.found]
        made.statuses.extend(outside.statuses)
        made.queries.sort(key=lambda query: query.index)
        made.gaps.extend(_gaps(made.statuses))
        # A finding that has nothing to be compared with is no reason to load the model.
        if works or owner:
            embedder = self._library.embedder
            made.embedder = await embedder.name()
            if not made.embedder:
                made.gaps.append(f"Meanings could not be compared. {embedder.problem}")
            await score(text, works, embedder, made.terms)
        nearest = _distinct(sorted(works, key=lambda work: -work.score))
        made.compared, made.score = len(nearest), nearest[0].score if nearest else 0
        made.nearest.extend(nearest[:_KEPT])
        made.verdict = overlap.verdict(made.score, made.gaps, made.terms)
        return made

    async def with_passages(self, owner: str, stored: pb.NoveltyAssessment) -> pb.NoveltyAssessment:
        """Reads again what the store leaves to the library, where that still has it."""
        reader = Reader(owner, local_only=True)
        for near in (near for near in stored.nearest if near.passage.text_id):
            hit = near.passage
            try:
                found = (await self._library.texts.read(reader, hit.text_id, hit.start, hit.end)).passage
            except TerretError as error:
                if error.kind is not Kind.NOT_FOUND:
                    raise
            else:
                hit.text = found.text
                near.work.abstract = hit.work.abstract = found.work.abstract
        return stored

    async def _search(self, name: str, words: list[str], barred: str, made: pb.NoveltyAssessment) -> Answer:
        for count in dict.fromkeys(min(count, len(words)) for count in _WORDS_BY_INDEX.get(name, (_WORDS,))):
            call = search_call(name, Search(words[:count], _FROM_EACH, any_word=True))
            answer = await self._sources.ask(name, [call], barred)
            if answer.status.state != parts.INDEX_STATE_SKIPPED:
                made.queries.add(index=name, query=call.asked)
            if answer.found or answer.status.state != parts.INDEX_STATE_ANSWERED:
                break
        return answer

    async def _search_library(self, reader: Reader, made: pb.NoveltyAssessment) -> list[pb.NearWork]:
        if not reader.owner:
            return []
        made.queries.add(index="library", query=made.text)
        try:
            found = await self._library.finder.search(reader, made.text, _FROM_EACH)
        except TerretError as error:
            made.statuses.add(index="library", state=parts.INDEX_STATE_UNAVAILABLE, problem=error.message)
            return []
        made.statuses.add(
            index="library", state=parts.INDEX_STATE_ANSWERED, found=len(found.hits), problem=found.problem
        )
        return [pb.NearWork(work=hit.work, indexes=["library"], passage=hit) for hit in found.hits]


async def score(text: str, works: Sequence[pb.NearWork], embedder: Embedder, terms: pb.NoveltyTerms) -> None:
    """Fills in each one's scores. Without a model, meaning counts for nothing, so a score is the least it could be."""
    stems, vector = overlap.stems(text), await embedder.embed(text)
    for each in works:
        theirs = each.passage.text or f"{each.work.title}\n{each.work.abstract}"
        each.lexical = round(overlap.lexical(stems, overlap.stems(theirs)), 4)
        if vector is not None and (other := await embedder.embed(theirs)) is not None:
            each.semantic = round(min(max(float(vector @ other), 0), 1), 4)
        each.score = overlap.blend(each.lexical, each.semantic, terms)


def _gaps(statuses: Sequence[parts.IndexStatus]) -> list[str]:
    """An index that is turned off is no gap, unless all are."""
    gaps = [each.problem for each in statuses if each.problem and each.state != parts.INDEX_STATE_SKIPPED]
    outside = [each for each in statuses if each.index not in ("library", "leaderboards")]
    if all(each.state == parts.INDEX_STATE_SKIPPED for each in outside):
        gaps.append(f"No index was asked. {outside[0].problem}")
    return gaps


def _distinct(nearest_first: Sequence[pb.NearWork]) -> list[pb.NearWork]:
    """A document's best passage stands for it, and a work that an index has too is listed once."""
    kept: list[pb.NearWork] = []
    by_name: dict[str, pb.NearWork] = {}
    for each in nearest_first:
        names = [*filter(None, (each.passage.document_id, each.work.doi, each.work.arxiv_id))]
        first = next((by_name[name] for name in names if name in by_name), each)
        if first is each:
            kept.append(each)
        else:
            first.indexes.extend([index for index in each.indexes if index not in first.indexes])
            first.work.notices.extend([notice for notice in each.work.notices if notice not in first.work.notices])
        by_name |= dict.fromkeys(names, first)
    return kept
