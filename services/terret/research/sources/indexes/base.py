"""What the indexes have in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from terret.foundation.errors import Kind, TerretError
from terret.research.intake.identifiers import date_of, doi_of, web_address
from terret.research.library import identifiers
from terret.research.sources.api import Call, Service, segment
from terret.research.sources.words import tidy
from terret.v1.research_parts_pb2 import Work
from terret.v1.research_sources_pb2 import FoundSource, FoundSources

ARXIV_DOI = "10.48550/arxiv."
_ID_CHARACTERS = 300


class PaperId(NamedTuple):
    """One of the two is set."""

    doi: str = ""
    arxiv_id: str = ""


@dataclass(frozen=True)
class Search:
    words: Sequence[str]
    limit: int
    # In the index's own terms. Empty for the first page.
    position: str = ""
    # Works with only some of the words count too.
    any_word: bool = False

    @property
    def offset(self) -> int:
        return offset_of(self.position)


@dataclass(frozen=True)
class Index:
    service: Service
    look_up: Callable[[Sequence[PaperId]], list[Call]]
    search: Callable[[Search], Call] | None = None
    by_title: Callable[[Sequence[str]], Call] | None = None
    # One request for the records of many DOIs, from an index that knows of retractions.
    notices: Callable[[Sequence[str]], Call] | None = None


def offset_of(position: str) -> int:
    if position and not (position.isascii() and position.isdigit() and len(position) < 7):
        raise TerretError(Kind.INVALID, "The cursor is not one that this search gave.")
    return int(position or 0)


def paper_id(text: str) -> PaperId | None:
    if len(text) > _ID_CHARACTERS:
        return None
    if arxiv_id := identifiers.arxiv_id(text):
        return PaperId(arxiv_id=arxiv_id)
    return PaperId(doi=doi) if (doi := doi_of(text)) else None


def found(index: str, work: Work, open_access_url: str | None = "") -> FoundSource:
    """Puts the ids in their one spelling, and links to the work by them where it has any."""
    work.doi = identifiers.doi(work.doi)
    own = identifiers.arxiv_id(work.doi)
    work.arxiv_id = own or identifiers.arxiv_id(work.arxiv_id)
    if work.doi and not own:
        work.url = f"https://doi.org/{segment(work.doi)}"
    else:
        work.url = f"https://arxiv.org/abs/{work.arxiv_id}" if work.arxiv_id else web_address(work.url)
    work.authors[:] = [name for name in map(tidy, work.authors) if name]
    work.published = date_of(work.published)
    return FoundSource(work=work, indexes=[index], open_access_url=web_address(open_access_url or ""))


def page(records: Iterable[FoundSource], position: str | int | None = None) -> FoundSources:
    return FoundSources(found=records, next_cursor=str(position or ""))
