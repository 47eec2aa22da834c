"""Semantic Scholar, which also ties a preprint to its published form, and lists what a paper cites."""

from collections.abc import Sequence
from typing import Any

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.research.sources.api import Call, Service, json_complaint, segment
from terret.research.sources.indexes.base import Index, PaperId, Search, found, page
from terret.research.sources.words import telling, tidy
from terret.v1.research_parts_pb2 import Work
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

_PAPER = "/graph/v1/paper"
_FIELDS = {"fields": "title,abstract,authors,year,publicationDate,venue,journal,externalIds,openAccessPdf"}
# A search gives no more than this many in all.
_DEPTH = 1000


def references(paper: PaperId, limit: int, offset: int) -> Call:
    query = _FIELDS | {"offset": str(offset), "limit": str(limit)}
    return Call(f"{_PAPER}/{segment(_name(paper))}/references", query, _read_references, single=True)


def _search(search: Search) -> Call:
    text = " ".join(telling(list(search.words)))
    query = {"query": text, "offset": str(search.offset), "limit": str(min(search.limit, _DEPTH - search.offset))}
    return Call(f"{_PAPER}/search", query | _FIELDS, _read_search, asked=text)


def _look_up(ids: Sequence[PaperId]) -> list[Call]:
    if len(ids) == 1:
        return [Call(f"{_PAPER}/{segment(_name(ids[0]))}", _FIELDS, _read_one, single=True)]
    return [Call(f"{_PAPER}/batch", _FIELDS, _read_batch, {"ids": [*map(_name, ids)]})]


def _by_title(words: Sequence[str]) -> Call:
    return Call(f"{_PAPER}/search/match", {"query": " ".join(words)} | _FIELDS, _read_search, single=True)


def _name(paper: PaperId) -> str:
    return f"DOI:{paper.doi}" if paper.doi else f"ARXIV:{paper.arxiv_id}"


def _read_one(body: bytes) -> FoundSources:
    return page([_record(orjson.loads(body))])


def _read_batch(body: bytes) -> FoundSources:
    return page(_record(each) for each in orjson.loads(body)[:] if each is not None)


def _read_search(body: bytes) -> FoundSources:
    said = orjson.loads(body)
    # With no match, it leaves the list out.
    records = () if said.get("total") == 0 else said["data"]
    return page(map(_record, records), said.get("next") if said.get("next", 0) < _DEPTH else "")


def _read_references(body: bytes) -> FoundSources:
    said = orjson.loads(body)
    if said["data"] is None:
        raise TerretError(Kind.PROVIDER, "may not give this paper's references, at its publisher's wish")
    return page((_record(each["citedPaper"]) for each in said["data"]), said.get("next"))


def _record(said: dict[str, Any]) -> FoundSource:
    ids = said.get("externalIds") or {}
    work = Work(
        title=tidy(said.get("title")),
        authors=[each.get("name") or "" for each in said.get("authors") or ()],
        published=said.get("publicationDate") or str(said.get("year") or ""),
        venue=tidy((said.get("journal") or {}).get("name") or said.get("venue")),
        doi=ids.get("DOI"),
        arxiv_id=ids.get("ArXiv"),
        url=f"https://www.semanticscholar.org/paper/{said['paperId']}" if said["paperId"] else "",
        abstract=tidy(said.get("abstract")),
    )
    return found("semanticscholar", work, (said.get("openAccessPdf") or {}).get("url"))


INDEX = Index(
    Service("semanticscholar", "Semantic Scholar", 1, key_header="x-api-key", complaint=json_complaint),
    _look_up,
    _search,
    _by_title,
)
