"""The web's search engines."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.research.intake.identifiers import date_of, web_address
from terret.research.sources.api import Call, Service, json_complaint
from terret.research.sources.words import tidy
from terret.v1.research_parts_pb2 import Work
from terret.v1.research_sources_pb2 import FoundSource, FoundSources


def _searxng(query: str, limit: int) -> Call:
    # At the start of a word, these choose an engine, a language or a time limit, or send the query elsewhere.
    text = re.sub(r"(?<!\S)[!:<?]+", "", query)
    return Call("/search", {"q": text, "format": "json", "pageno": 1}, _read_searxng)


def _read_searxng(body: bytes) -> FoundSources:
    said = orjson.loads(body)
    page = _page("publishedDate", said)
    if silent := ", ".join(tidy(engine[0]) for engine in said.get("unresponsive_engines", ())):
        if not page.found:
            raise TerretError(Kind.PROVIDER, f"had no answer from {silent}")
        page.statuses.add(problem=f"SearXNG had no answer from {silent}.")
    return page


def _tavily(query: str, limit: int) -> Call:
    return Call("/search", {}, partial(_read, "published_date"), {"query": query, "max_results": limit})


def _read(date: str, body: bytes) -> FoundSources:
    return _page(date, orjson.loads(body))


def _page(date: str, said: dict[str, Any]) -> FoundSources:
    page = FoundSources()
    for each in said["results"]:
        if url := web_address(each.get("url") or ""):
            work = Work(title=tidy(each.get("title")), url=url, abstract=tidy(each.get("content")))
            work.published = date_of(each.get(date) or "")
            page.found.append(FoundSource(work=work, indexes=["web"]))
    return page


ENGINES: dict[str, tuple[Service, Callable[[str, int], Call]]] = {
    "searxng": (Service("searxng", "SearXNG", 0.1), _searxng),
    "tavily": (
        Service("tavily", "Tavily", 0.6, key_header="Authorization", needs_key=True, complaint=json_complaint),
        _tavily,
    ),
}
