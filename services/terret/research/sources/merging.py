"""Makes one list of several indexes' results.

Records that share a DOI or an arXiv id become one result, and the best placed across the indexes come first.
"""

from collections.abc import Iterable, Sequence

from terret.research.sources.indexes.base import ARXIV_DOI
from terret.v1.research_parts_pb2 import Work
from terret.v1.research_sources_pb2 import FoundSource

# Whose word counts first: those with whom the work was deposited, then those who collect.
_TRUST = ("crossref", "zenodo", "arxiv", "openalex", "semanticscholar")
_KNOW_OF_NOTICES = {"crossref", "openalex"}
# The usual constant of reciprocal rank fusion.
_DAMPING = 60


def merge(lists: Iterable[Sequence[FoundSource]]) -> list[FoundSource]:
    """Records that share a DOI or an arXiv id become one, also by way of a third. The best placed come first."""
    ranked = [(rank, record) for each in lists for rank, record in enumerate(each)]
    leader = list(range(len(ranked)))

    def lead(at: int) -> int:
        while leader[at] != at:
            at = leader[at]
        return at

    first_with: dict[str, int] = {}
    for at, (_, record) in enumerate(ranked):
        for name in filter(None, (record.work.doi, record.work.arxiv_id)):
            leader[lead(at)] = lead(first_with.setdefault(name, at))
    groups: dict[int, list[tuple[int, FoundSource]]] = {}
    for at, each in enumerate(ranked):
        groups.setdefault(lead(at), []).append(each)
    best_first = sorted(groups.values(), key=lambda group: -_standing(group))
    return [_combine([record for _, record in group]) for group in best_first]


def _standing(group: list[tuple[int, FoundSource]]) -> float:
    best = {record.indexes[0]: rank for rank, record in reversed(group)}
    return sum(1 / (_DAMPING + rank) for rank in best.values())


def _combine(records: list[FoundSource]) -> FoundSource:
    records.sort(key=lambda record: (not _is_published(record.work), _TRUST.index(record.indexes[0])))
    whole = FoundSource(indexes=sorted({index for record in records for index in record.indexes}))
    for name in ("title", "published", "venue", "doi", "arxiv_id", "url", "abstract"):
        setattr(whole.work, name, next(filter(None, (getattr(record.work, name) for record in records)), ""))
    whole.work.authors[:] = next((record.work.authors for record in records if record.work.authors), ())
    whole.open_access_url = next(filter(None, (record.open_access_url for record in records)), "")
    for record in records:
        add_notices(whole, record)
    return whole


def add_notices(whole: FoundSource, record: FoundSource) -> None:
    whole.notices_checked |= not _KNOW_OF_NOTICES.isdisjoint(record.indexes)
    for notice in record.work.notices:
        if not any(notice.kind == known.kind and notice.doi in ("", known.doi) for known in whole.work.notices):
            whole.work.notices.append(notice)


def _is_published(work: Work) -> bool:
    return bool(work.doi) and not work.doi.startswith(ARXIV_DOI)
