"""Zenodo, which is asked only about its own DOIs. Crossref does not have those."""

import re
from collections.abc import Sequence

import orjson

from terret.research.sources.api import Call, Service, json_complaint
from terret.research.sources.indexes.base import Index, PaperId, found, page
from terret.research.sources.words import tidy, without_markup
from terret.v1.research_parts_pb2 import Work
from terret.v1.research_sources_pb2 import FoundSources


def _look_up(ids: Sequence[PaperId]) -> list[Call]:
    own = filter(None, (re.fullmatch(r"10\.5281/zenodo\.([0-9]+)", each.doi) for each in ids))
    return [Call(f"/api/records/{record[1]}", {}, _read, single=True) for record in own]


def _read(body: bytes) -> FoundSources:
    said = orjson.loads(body)
    about = said["metadata"]
    work = Work(
        title=tidy(about["title"]),
        authors=[each["name"] for each in about.get("creators", ())],
        # It may be a range of dates.
        published=about.get("publication_date", "").partition("/")[0],
        venue=tidy(about.get("journal", {}).get("title")) or "Zenodo",
        doi=said["doi"],
        abstract=without_markup(about.get("description")),
    )
    return page([found("zenodo", work, said["links"].get("self_html") if about.get("access_right") == "open" else "")])


INDEX = Index(Service("zenodo", "Zenodo", 1, complaint=json_complaint), _look_up)
