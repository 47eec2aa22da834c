"""Crossref, which has the publishers' own records and their notices."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from terret.research.sources.api import Call, Service, json_complaint, segment
from terret.research.sources.indexes.base import Index, PaperId, Search, found, page
from terret.research.sources.words import tidy, without_markup
from terret.v1.research_parts_pb2 import Work, WorkNotice
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

_LAST_OFFSET = 10_000


def _search(search: Search) -> Call:
    # Its cursors expire within minutes and move on with each use, so a page could be neither cached nor asked again.
    text = " ".join(search.words)
    query = {"query": text, "rows": str(search.limit), "offset": str(search.offset)}
    return Call("/works", query, partial(_read_list, search.offset, search.limit), asked=text)


def _look_up(ids: Sequence[PaperId]) -> list[Call]:
    return [Call(f"/works/{segment(each.doi)}", {}, _read_one, single=True) for each in ids if each.doi]


def _list(name: str, text: str, limit: int) -> Call:
    return Call("/works", {name: text, "rows": limit}, partial(_read_list, 0, limit))


def _read_one(body: bytes) -> FoundSources:
    return page([_record(orjson.loads(body)["message"])])


def _read_list(offset: int, limit: int, body: bytes) -> FoundSources:
    said = orjson.loads(body)["message"]
    end = offset + len(said["items"])
    return page(
        map(_record, said["items"]), end if offset < end < min(said["total-results"], _LAST_OFFSET - limit) else ""
    )


def _record(said: dict[str, Any]) -> FoundSource:
    doi = said["DOI"].lower()
    # A record that updates another is the notice, and is not itself retracted. Some publishers replace it in place.
    updates = [*said.get("updated-by", ()), *(each for each in said.get("update-to", ()) if each["DOI"].lower() == doi)]
    notices = dict.fromkeys((tidy(each["type"]).replace("_", " "), tidy(each.get("DOI")).lower()) for each in updates)
    date = ((said.get("issued") or {}).get("date-parts") or [[]])[0]
    work = Work(
        title=without_markup(_first(said, "title")),
        authors=[
            each.get("name") or f"{each.get('given', '')} {each.get('family', '')}" for each in said.get("author", ())
        ],
        published="-".join(f"{part:02}" for part in date if part),
        venue=without_markup(_first(said, "container-title")),
        doi=doi,
        abstract=without_markup(said.get("abstract")),
        notices=[WorkNotice(kind=kind, doi=notice, index="crossref") for kind, notice in notices],
    )
    return found("crossref", work)


def _first(said: dict[str, Any], name: str) -> str:
    return next(iter(said.get(name) or ()), "")


INDEX = Index(
    Service("crossref", "Crossref", 1, one_at_a_time=True, takes_email=True, complaint=json_complaint),
    _look_up,
    _search,
    by_title=lambda words: _list("query.bibliographic", " ".join(words), 5),
    notices=lambda dois: _list("filter", ",".join(f"doi:{doi}" for doi in dois), 100),
)
