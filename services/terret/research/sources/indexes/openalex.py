"""OpenAlex. A search costs ten times what a filter does, and a single record nothing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from terret.research.sources.api import Call, Service, json_complaint, segment
from terret.research.sources.indexes.base import ARXIV_DOI, Index, PaperId, Search, found, page
from terret.research.sources.words import telling, without_markup
from terret.v1.research_parts_pb2 import Work, WorkNotice
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

_FIELDS = (
    "id,doi,title,publication_date,authorships,primary_location,locations,open_access,abstract_inverted_index,"
    "is_retracted"
)


def _search(search: Search) -> Call:
    text = (" OR " if search.any_word else " ").join(telling(list(search.words)))
    query = {"search": text, "per_page": str(search.limit), "cursor": search.position or "*", "select": _FIELDS}
    return Call("/works", query, partial(_read_list, search.limit), asked=text)


def _look_up(ids: Sequence[PaperId]) -> list[Call]:
    paths = (f"/works/doi:{segment(each.doi or ARXIV_DOI + each.arxiv_id)}" for each in ids)
    return [Call(path, {"select": _FIELDS}, _read_one, single=True) for path in paths]


def _filter(text: str, limit: int) -> Call:
    return Call("/works", {"filter": text, "per_page": limit, "select": _FIELDS}, partial(_read_list, limit))


def _read_one(body: bytes) -> FoundSources:
    return page([_record(orjson.loads(body))])


def _read_list(limit: int, body: bytes) -> FoundSources:
    said = orjson.loads(body)
    # The last page has a cursor too.
    more = len(said["results"]) >= limit and said["meta"]["count"] > limit
    return page(map(_record, said["results"]), said["meta"].get("next_cursor") if more else "")


def _record(said: dict[str, Any]) -> FoundSource:
    place = said.get("primary_location") or {}
    links = (each.get("landing_page_url") or "" for each in said.get("locations") or ())
    placed = sorted((at, word) for word, places in (said.get("abstract_inverted_index") or {}).items() for at in places)
    work = Work(
        title=without_markup(said["title"]),
        authors=[
            (each.get("author") or {}).get("display_name") or each.get("raw_author_name") or ""
            for each in said.get("authorships") or ()
        ],
        published=said.get("publication_date"),
        venue=without_markup((place.get("source") or {}).get("display_name") or place.get("raw_source_name")),
        doi=said.get("doi"),
        arxiv_id=next((link for link in links if "://arxiv.org/" in link), ""),
        url=place.get("landing_page_url") or said["id"],
        abstract=without_markup(" ".join(word for _, word in placed)),
        notices=[WorkNotice(kind="retraction", index="openalex")] if said.get("is_retracted") else [],
    )
    return found("openalex", work, (said.get("open_access") or {}).get("oa_url"))


INDEX = Index(
    Service("openalex", "OpenAlex", 0.02, key_parameter="api_key", daily=True, complaint=json_complaint),
    _look_up,
    _search,
    by_title=lambda words: _filter(f"title.search:{' '.join(words)}", 5),
    notices=lambda dois: _filter(f"doi:{'|'.join(dois)}", 100),
)
