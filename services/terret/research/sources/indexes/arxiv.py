"""arXiv, whose terms allow one request in three seconds, on one connection, from all of an installation's machines."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, fromstring

from terret.foundation.errors import Kind, TerretError
from terret.research.sources.api import Call, Service
from terret.research.sources.indexes.base import Index, PaperId, Search, found, page
from terret.research.sources.words import telling, tidy
from terret.v1.research_parts_pb2 import Work, WorkNotice
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

_NAMES = {
    "": "http://www.w3.org/2005/Atom",
    "arxiv": "http://arxiv.org/schemas/atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
}
# A withdrawal has no field. It is a new version whose comment says so.
_WITHDRAWN = re.compile(r"^withdrawn\b|\b(paper|article|submission|manuscript) (has been|is|was) withdrawn\b", re.I)
_DEPTH = 10_000


def _search(search: Search) -> Call:
    terms = (f"all:{word}" for word in telling(list(search.words)))
    return _query((" OR " if search.any_word else " AND ").join(terms), search.offset, search.limit)


def _query(text: str, start: int, limit: int) -> Call:
    query = {"search_query": text, "sortBy": "relevance", "start": str(start), "max_results": str(limit)}
    return Call("/api/query", query, _read, asked=text)


def _look_up(ids: Sequence[PaperId]) -> list[Call]:
    own = [each.arxiv_id for each in ids if each.arxiv_id]
    return [Call("/api/query", {"id_list": ",".join(own), "max_results": len(own)}, _read)] if own else []


def _read(body: bytes) -> FoundSources:
    feed = fromstring(body)
    total, start = int(_text(feed, "search:totalResults")), int(_text(feed, "search:startIndex"))
    entries = feed.findall("entry", _NAMES)
    if entries and "/api/errors" in _text(entries[0], "id"):
        raise TerretError(Kind.PROVIDER, f"refuses the request ({_complaint(body)[:200]})")
    if not entries and start < total:
        raise TerretError(Kind.PROVIDER, "sent an empty page, though it says that there are results")
    end = start + len(entries)
    return page(map(_record, entries), end if end < min(total, _DEPTH) else "")


def _record(entry: Element) -> FoundSource:
    pdf = entry.find("link[@title='pdf']", _NAMES)
    withdrawn = _WITHDRAWN.search(_text(entry, "arxiv:comment"))
    work = Work(
        title=_text(entry, "title"),
        authors=[_text(author, "name") for author in entry.findall("author", _NAMES)],
        published=_text(entry, "published"),
        venue=_text(entry, "arxiv:journal_ref") or "arXiv",
        # Its own comes first, before those of any errata.
        doi=_text(entry, "arxiv:doi").partition(" ")[0],
        arxiv_id=_text(entry, "id"),
        abstract=_text(entry, "summary"),
        notices=[WorkNotice(kind="withdrawal", index="arxiv")] if withdrawn else [],
    )
    return found("arxiv", work, "" if pdf is None else pdf.get("href"))


def _text(parent: Element, path: str) -> str:
    return tidy(parent.findtext(path, "", _NAMES))


def _complaint(body: bytes) -> str:
    return _text(fromstring(body), "entry/summary")


INDEX = Index(
    Service("arxiv", "arXiv", 3, one_at_a_time=True, complaint=_complaint),
    _look_up,
    _search,
    by_title=lambda words: _query(" AND ".join(f"ti:{word}" for word in telling(list(words))), 0, 5),
)
