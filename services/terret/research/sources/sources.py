"""Asks the indexes and the web, and says how each responded."""

import asyncio
import base64
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import orjson

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.foundation.research_sources import checked_url, why_closed
from terret.research.sources import getter
from terret.research.sources.api import Api, Call, Service, retry_after
from terret.research.sources.engines import ENGINES
from terret.research.sources.indexes import arxiv, crossref, openalex, semanticscholar, zenodo
from terret.research.sources.indexes.base import ARXIV_DOI, Index, PaperId, Search, offset_of
from terret.research.sources.merging import add_notices, merge
from terret.research.sources.pace import Pace
from terret.research.sources.words import words_of
from terret.v1.research_parts_pb2 import INDEX_STATE_ANSWERED, INDEX_STATE_SKIPPED, INDEX_STATE_UNAVAILABLE, IndexStatus
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

_ALL = openalex.INDEX, crossref.INDEX, semanticscholar.INDEX, arxiv.INDEX, zenodo.INDEX
INDEXES = {index.service.name: index for index in _ALL}
SEARCHABLE = [name for name, index in INDEXES.items() if index.search]

# In one request, so that its address stays short.
_NOTICES_AT_ONCE = 50
_NOTICES_SECONDS = 8


@dataclass
class Answer:
    status: IndexStatus
    found: list[FoundSource] = field(default_factory=list)
    position: str = ""


class Sources:
    """Where a method takes `barred`, that says why nothing may leave for this request, and is usually empty."""

    def __init__(self, pace: Pace) -> None:
        self._pace, self._api = pace, Api(pace)

    async def search(
        self, words: list[str], limit: int, names: Sequence[str], cursor: str, barred: str
    ) -> FoundSources:
        positions = _read_cursor(cursor) if cursor else dict.fromkeys(names or SEARCHABLE, "")
        calls = {name: [search_call(name, Search(words, limit, at))] for name, at in positions.items()}
        answers = await self._ask_all(calls, barred)
        result = await self.combine(answers)
        if onward := {each.status.index: each.position for each in answers if each.position}:
            # One that failed is asked for the same page again.
            failed = (each.status.index for each in answers if each.status.state == INDEX_STATE_UNAVAILABLE)
            onward |= {name: positions[name] for name in failed}
            result.next_cursor = base64.urlsafe_b64encode(orjson.dumps(onward)).decode()
        return result

    async def look_up(self, ids: Sequence[PaperId], barred: str) -> FoundSources:
        calls = {name: index.look_up(ids) for name, index in INDEXES.items()}
        return await self.combine(await self._ask_all(calls, barred), [each.doi for each in ids])

    async def by_title(self, words: list[str], barred: str) -> FoundSources:
        calls = {name: [index.by_title(words)] for name, index in INDEXES.items() if index.by_title}
        answers = await self._ask_all(calls, barred)
        for answer in answers:
            # An index gives its nearest titles, however far they are.
            answer.found = [each for each in answer.found if set(words) <= set(words_of(each.work.title))]
            answer.status.found = len(answer.found)
        result = await self.combine(answers)
        result.found.sort(key=lambda each: words_of(each.work.title) != words)
        return result

    async def references(self, paper: PaperId, limit: int, cursor: str, barred: str) -> FoundSources:
        answer = await self.ask(
            "semanticscholar", [semanticscholar.references(paper, limit, offset_of(cursor))], barred
        )
        if answer.status.state == INDEX_STATE_ANSWERED and not (answer.found or cursor):
            answer.status.problem = "Semantic Scholar does not know this paper, or none of its references."
        result = await self.combine([answer])
        result.next_cursor = answer.position
        return result

    async def search_web(self, query: str, limit: int, barred: str) -> FoundSources:
        if (engine := live_settings.current().research.web_search) == "off":
            answer = _skipped("web", "No search engine is set up. See research.web_search.")
        else:
            service, search = ENGINES[engine]
            answer = await self._ask("web", service, [search(query, limit)], barred)
        answer.status.found = len(found := answer.found[:limit])
        return FoundSources(found=found, statuses=[answer.status])

    async def polite_get(
        self, url: str, *, etag: str = "", last_modified: str = "", accept: str = "*/*", stay_on_host: bool = False
    ) -> getter.Got:
        """The getter, but a request to arXiv takes its turn with the others."""
        settings, service = live_settings.current(), arxiv.INDEX.service
        target, research = checked_url(url), settings.research

        async def get() -> getter.Got:
            return await getter.get(
                url, etag=etag, last_modified=last_modified, accept=accept, stay_on_host=stay_on_host
            )

        is_arxiv = f".{target.raw_host}".endswith(".arxiv.org") or str(target).startswith(f"{research.arxiv_url}/api/")
        if not is_arxiv or why_closed(settings, str(target)):
            return await get()
        seconds, allowance = research.timeout_seconds, service.allowance(research)
        async with AsyncExitStack() as waiting:
            try:
                await self._pace.check_rest(allowance)
                turn = self._pace.turn(service.lane(research), service.pause, seconds / 2, seconds)
                await waiting.enter_async_context(turn)
            except TerretError as error:
                raise TerretError(error.kind, f"arXiv {error.message}.") from None
            got = await get()
        if got.status in (429, 503) and (wait := retry_after(got.headers)):
            await self._pace.rest(allowance, "has had too many requests", wait)
        return got

    async def ask(self, name: str, calls: Sequence[Call], barred: str) -> Answer:
        if not barred and name not in live_settings.current().research.indexes:
            barred = "It is not in research.indexes."
        return await self._ask(name, INDEXES[name].service, calls, barred)

    async def combine(self, answers: Sequence[Answer], asked_about: Iterable[str] = ()) -> FoundSources:
        """Also asks about retractions, for the works that came from an index that would not know."""
        found, known = merge(each.found for each in answers), set(asked_about)
        unchecked = {
            doi: each
            for each in found
            if (doi := each.work.doi) and not (each.notices_checked or doi in known or doi.startswith(ARXIV_DOI))
            # In a filter, these would start another value.
            if not {",", "|", "+"} & set(doi)
        }
        down = {each.status.index for each in answers if each.status.state == INDEX_STATE_UNAVAILABLE}
        if unchecked:
            with suppress(TimeoutError):
                async with asyncio.timeout(_NOTICES_SECONDS):
                    await self._check_notices(unchecked, [each for name, each in INDEXES.items() if name not in down])
        return FoundSources(found=found, statuses=[each.status for each in answers])

    async def _check_notices(self, unchecked: Mapping[str, FoundSource], indexes: Iterable[Index]) -> None:
        dois = list(unchecked)
        for index in indexes:
            if index.notices:
                calls = [
                    index.notices(dois[at : at + _NOTICES_AT_ONCE]) for at in range(0, len(dois), _NOTICES_AT_ONCE)
                ]
                answer = await self.ask(index.service.name, calls, "")
                for record in answer.found:
                    if record.work.doi in unchecked:
                        add_notices(unchecked[record.work.doi], record)
                if answer.status.state == INDEX_STATE_ANSWERED:
                    return

    async def _ask_all(self, calls: Mapping[str, Sequence[Call]], barred: str) -> list[Answer]:
        return await asyncio.gather(*(self.ask(name, each, barred) for name, each in calls.items() if each))

    async def _ask(self, name: str, service: Service, calls: Sequence[Call], barred: str) -> Answer:
        settings = live_settings.current()
        if reason := barred or why_closed(settings, service.url(settings.research)):
            return _skipped(name, reason)
        answer, seconds = (
            Answer(IndexStatus(index=name, state=INDEX_STATE_UNAVAILABLE)),
            settings.research.timeout_seconds,
        )
        try:
            async with asyncio.timeout(seconds):
                for call in calls:
                    page = await self._api.call(service, call)
                    answer.found += page.found
                    answer.position = page.next_cursor
                    answer.status.problem = " ".join(each.problem for each in page.statuses)
            answer.status.state = INDEX_STATE_ANSWERED
        except TimeoutError:
            answer.status.problem = f"{service.title} took over {seconds:g} seconds."
        except TerretError as error:
            answer.status.problem = f"{service.title} {error.message}."
        answer.status.found = len(answer.found)
        return answer


def search_call(name: str, search: Search) -> Call:
    if not (name in INDEXES and (make := INDEXES[name].search)):
        raise TerretError(Kind.INVALID, f"The indexes that can be searched are {', '.join(SEARCHABLE)}.")
    return make(search)


def _skipped(name: str, reason: str) -> Answer:
    return Answer(IndexStatus(index=name, state=INDEX_STATE_SKIPPED, problem=reason))


def _read_cursor(cursor: str) -> dict[str, str]:
    with suppress(ValueError):
        positions = orjson.loads(base64.urlsafe_b64decode(cursor)) if len(cursor) < 4000 else None
        if positions and isinstance(positions, dict) and all(isinstance(each, str) for each in positions.values()):
            return positions
    raise TerretError(Kind.INVALID, "The cursor is not one that this search gave.")
