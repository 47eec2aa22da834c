"""Finds the skills that suit a request.

Each skill's relevance is multiplied by its reliability factor, after it has been decided whether the skill is close. A
query that is exactly a skill's name gives that skill first.
"""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from itertools import islice
from operator import mul

from terret.foundation.db import Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.serving import Servers
from terret.foundation.vectors import keywords
from terret.foundation.vectors.points import Dense, Query, Sparse
from terret.skill.library.library import Library, Offered, Shelf, Viewer
from terret.skill.reliability.reliability import Reliability
from terret.skill.retrieval import reading
from terret.skill.retrieval.history import History
from terret.skill.retrieval.indexer import Backlog, Indexer
from terret.skill.retrieval.relevance import Evidence, weigh
from terret.skill.retrieval.skill_points import SkillPoints, seen_by

# From each kind of search, beyond those asked for.
_SPARE_CANDIDATES = 30
# A run waits this long for skills that were just added, and for embeddings only where they are this few.
_RUN_SECONDS, _RUN_EMBEDDINGS = 1.5, 50
_PATIENT_SECONDS = 8
# For Qdrant, which may have to be filled first. With either wait, this is within an RPC's time.
_INDEX_SECONDS = 6
_EMBEDDED_ON_THE_SPOT = 10
_CALLED_BY_NAME = 0.5
_RIVAL_SHARE = 0.85
_SAME_SKILL = 0.85
_KEPT_SHELVES = 16


@dataclass(frozen=True)
class Match:
    skill: Offered
    # It is about the request by itself, and not merely the nearest there is.
    close: bool
    # Before reliability.
    relevance: float


@dataclass(frozen=True)
class Found:
    # Best first. Empty with a problem means that there was no search.
    matches: list[Match]
    # For the user, where the search was poorer than it should be.
    problem: str = ""


@dataclass(frozen=True)
class Nearest:
    skill: Offered
    # So near that the two are likely to be one skill.
    same: bool


class Finder:
    def __init__(self, pool: Pool, servers: Servers, library: Library, reliability: Reliability) -> None:
        self._library, self._reliability = library, reliability
        self.embedder = Embedder(reading.MAX_TOKENS)
        self.skills = SkillPoints(pool, servers, self.embedder)
        self.history = History(pool, servers, self.embedder)
        self.indexer = Indexer(self.embedder, self.skills, self.history)
        # By the shelf's identity, which lasts as long as the shelf is kept here.
        self._withheld: dict[int, tuple[Shelf, list[str]]] = {}

    async def search(
        self,
        viewer: Viewer,
        query: str,
        limit: int,
        model: str = "",
        *,
        patient: bool = False,
        shelf: Shelf | None = None,
    ) -> Found:
        """Gives `limit` skills, however weak. A `patient` caller waits longer for those that were just added."""
        shelf = shelf or await self._library.shelf(viewer)
        if not shelf.by_id:
            return Found([])
        query = reading.shortened(query.strip())
        # The embedding is the slowest part and has a thread of its own, so all that can be done meanwhile is.
        embedding = asyncio.create_task(self._embed(query))
        waits = (_PATIENT_SECONDS,) if patient else (_RUN_SECONDS, _RUN_EMBEDDINGS)
        backlog = await self.indexer.wait(viewer.owner, *waits)
        words = keywords.of_query(query)
        by_words = Query(words, limit + _SPARE_CANDIDATES, seen_by(viewer))
        try:
            async with asyncio.timeout(_INDEX_SECONDS):
                evidence = await self._gather(viewer, shelf, by_words, embedding, backlog)
        except TimeoutError:
            return Found([], "Skills could not be searched: the index is still loading, or does not answer.")
        except TerretError as error:
            return Found([], f"Skills could not be searched. {error.message}")
        if named := shelf.by_name.get(query):
            best = max((each.relevance for each in evidence.values()), default=0)
            evidence[named.skill_id] = Evidence(best + _CALLED_BY_NAME, close=True, close_if_described=True)
        matches = [_match(shelf.by_id[key], each, words) for key, each in evidence.items()]
        factors = await self._reliability.factors(viewer, model, [match.skill for match in matches])
        matches = _ranked(matches, factors)[:limit]
        rest = (Match(skill, False, 0) for skill in shelf.by_name.values() if skill.skill_id not in evidence)
        return Found([*matches, *islice(rest, limit - len(matches))], self._problem(backlog))

    async def nearest(self, viewer: Viewer, name: str, description: str, body: str) -> Nearest | None:
        """The offered skill that is most like a draft, where embeddings can tell. UNAVAILABLE means to ask again."""
        shelf = await self._library.shelf(viewer)
        if not (shelf.by_id and reading.is_readable(description) and (embedder := await self.embedder.name())):
            return None
        backlog = await self.indexer.wait(viewer.owner, _PATIENT_SECONDS)
        if backlog.unread or backlog.skills:
            raise TerretError(Kind.UNAVAILABLE, "Skills are still being indexed.")
        vector = await reading.skill_meaning(self.embedder, name, description, body)
        labels = seen_by(viewer) | {"embedder": [embedder]}
        (hits,) = await self.skills.index.search([Query(vector, 5, labels, None, await self._off(shelf, viewer))])
        found = ((shelf.by_id[key], hit.score) for key, hit in hits.items() if key in shelf.by_id)
        return next((Nearest(skill, score >= _SAME_SKILL) for skill, score in found), None)

    async def _embed(self, query: str) -> list[Dense]:
        """The whole, and then its passages where it has several."""
        if not (await self.embedder.name() and reading.is_readable(query)):
            return []
        parts = await reading.passages(self.embedder, query)
        return [reading.mean(parts), *parts] if len(parts) > 1 else parts

    async def _gather(
        self, viewer: Viewer, shelf: Shelf, by_words: Query, embedding: Awaitable[list[Dense]], backlog: Backlog
    ) -> dict[str, Evidence]:
        """Each kind of search names candidates, and then each scores those that only the others named."""
        index, words, withheld = self.skills.index, by_words.vector, await self._off(shelf, viewer)
        assert isinstance(words, Sparse)
        queries = [replace(by_words, without=withheld)]
        found = await index.search(queries)
        await self.history.index.catch_up()
        past: dict[str, list[float]] = {}
        if vectors := await embedding:
            embedder = await self.embedder.name()
            labels = {**by_words.labels, "embedder": [embedder]} if backlog.skills else by_words.labels
            queries += [Query(vector, by_words.limit, labels, without=withheld) for vector in vectors]
            found += await index.search(queries[1:], follow_up=True)
            past = await self.history.nearest(viewer, vectors[0], embedder)
        if not (candidates := set(past).union(*found) & shelf.by_id.keys()):
            return {}
        lacking = [(hits, each, candidates - hits.keys()) for hits, each in zip(found, queries, strict=True)]
        rest = [(hits, replace(each, limit=len(keys), among=keys, without=())) for hits, each, keys in lacking if keys]
        for (hits, _), more in zip(rest, await index.search([each for _, each in rest], follow_up=True), strict=True):
            hits.update(more)
        bm25, *dense = found
        cosines = {key: [hits[key].score for hits in dense if key in hits] for key in candidates}
        if vectors:
            # The likeliest of the skills that wait for their embeddings are judged by their descriptions meanwhile.
            for key in [key for key in [*bm25, *past] if cosines.get(key) == []][:_EMBEDDED_ON_THE_SPOT]:
                skill = shelf.by_id[key]
                meaning = await reading.skill_meaning(self.embedder, skill.name, skill.description, "")
                cosines[key] = [sum(map(mul, meaning, vector)) for vector in vectors]
        skills = len(shelf.by_id) + len(withheld)
        return {
            key: weigh(
                own or [0] * len(vectors), past.get(key, ()), bm25[key].score if key in bm25 else 0, words, skills
            )
            for key, own in cosines.items()
        }

    async def _off(self, shelf: Shelf, viewer: Viewer) -> list[str]:
        """The skills that the viewer sees and is not offered. Among the hits, they could crowd out all the others."""
        if not (kept := self._withheld.pop(id(shelf), None)):
            seen = (await self._library.holdings(viewer.owner)).seen_by(viewer)
            kept = shelf, [entry.skill_id for entry in seen if entry.digest and entry.skill_id not in shelf.by_id]
        self._withheld[id(shelf)] = kept
        if len(self._withheld) > _KEPT_SHELVES:
            del self._withheld[next(iter(self._withheld))]
        return kept[1]

    def _problem(self, backlog: Backlog) -> str:
        problems = {
            f"Skills were searched by keyword only. {self.embedder.problem}": self.embedder.problem,
            f"Skills that are still being indexed were left out ({backlog.unread:,}).": backlog.unread,
            f"Some new skills were searched by keyword only ({backlog.skills:,}).": backlog.skills,
            f"Past uses that are still being indexed were left out ({backlog.uses:,}).": backlog.uses,
        }
        return " ".join(problem for problem, applies in problems.items() if applies)


def _match(skill: Offered, evidence: Evidence, words: Sparse) -> Match:
    close = evidence.close or (
        evidence.close_if_described
        and not {*words.indices}.isdisjoint(keywords.of_query(f"{skill.name} {skill.description}").indices)
    )
    return Match(skill, close, evidence.relevance)


def _ranked(matches: list[Match], factors: list[float]) -> list[Match]:
    """A failing skill sinks among its rivals, and not below those that are about something else."""
    rivals = _RIVAL_SHARE * min((match.relevance for match in matches if match.close), default=0)
    places = [
        (match.relevance < rivals, -match.relevance * factor, match.skill.name)
        for match, factor in zip(matches, factors, strict=True)
    ]
    return [match for _, match in sorted(zip(places, matches, strict=True))]
