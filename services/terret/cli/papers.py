"""`terret research papers` and `web`, and adding what they find."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence

from google.protobuf.message import Message

from terret.cli.connection import start_and_connect
from terret.cli.listing import print_json, remark
from terret.cli.text import one_line, shorten
from terret.foundation.errors import Kind, TerretError
from terret.v1 import research_parts_pb2 as parts
from terret.v1 import research_sources_pb2 as pb

_PAPER = re.compile(
    r"(doi:|arxiv:|(https?://)?(\w+\.)?(doi\.org|arxiv\.org)/|10\.\d{4,9}/)\S+|(\d{4}\.\d{4,5}|[a-z-]+/\d{7})(v\d+)?",
    re.IGNORECASE,
)
_NAMED_AUTHORS = 3


def is_outside(argument: str) -> bool:
    """A DOI, an arXiv id or a URL, unless a file has that name."""
    return bool(_PAPER.fullmatch(argument) or re.match("(?i)https?://", argument)) and not os.path.lexists(argument)


async def papers(
    words: list[str], limit: int, indexes: list[str], cursor: str, title: bool, references: bool, as_json: bool
) -> int:
    query = " ".join(words)
    request: Message = pb.SearchPapersRequest(query=query, limit=limit, indexes=indexes, cursor=cursor)
    if references:
        request = pb.ListPaperReferencesRequest(paper=query, limit=limit, cursor=cursor)
    elif title or all(map(_PAPER.fullmatch, words)):
        if indexes or cursor:
            raise TerretError(Kind.INVALID, "--index and --cursor are for a search. A look-up asks every index once.")
        request = pb.LookUpPapersRequest(papers=[query] if title else words)
    return await _show(request, as_json)


async def web(words: list[str], limit: int, as_json: bool) -> int:
    return await _show(pb.SearchWebRequest(query=" ".join(words), limit=limit), as_json)


async def add(source: str, local_only: bool, as_json: bool) -> None:
    async with await start_and_connect() as client:
        added = await client.call(pb.AddSourceRequest(source=source, local_only=local_only), pb.AddedSource)
    if as_json:
        print_json(added)
        return
    work = added.work
    part = "" if added.kind != parts.DOCUMENT_KIND_PAPER else " (abstract)" if work.abstract else " (title only)"
    print(f"{'Already there' if added.known else 'Added'}: {one_line(work.title or work.url)}{part}")
    for notice in map(worded, work.notices):
        print(f"  {notice}")
    tell_of_problems(added.statuses)


def describe(work: parts.Work) -> list[str]:
    """The lines under a work's title."""
    authors = ", ".join(work.authors[:_NAMED_AUTHORS]) + " et al." * (len(work.authors) > _NAMED_AUTHORS)
    about = " · ".join(filter(None, (authors, work.venue, work.published[:4])))
    return [one_line(line) for line in (*map(worded, work.notices), about, work.url) if line]


def worded(notice: parts.WorkNotice) -> str:
    return one_line(f"{notice.kind.upper()}, says {notice.index}" + f": {notice.doi}" * bool(notice.doi))


def tell_of_problems(statuses: Iterable[parts.IndexStatus]) -> None:
    for status in statuses:
        if status.problem and status.state != parts.INDEX_STATE_SKIPPED:
            remark(status.problem)


def summary(statuses: Sequence[parts.IndexStatus]) -> str:
    states = {parts.INDEX_STATE_UNAVAILABLE: "unavailable", parts.INDEX_STATE_SKIPPED: "not asked"}
    return ", ".join(f"{each.index} {states.get(each.state, each.found)}" for each in statuses)


async def _show(request: Message, as_json: bool) -> int:
    async with await start_and_connect() as client:
        result = await client.call(request, pb.FoundSources)
    states = {status.state for status in result.statuses}
    failed = not result.found and (parts.INDEX_STATE_UNAVAILABLE in states or parts.INDEX_STATE_ANSWERED not in states)
    if as_json:
        print_json(result)
        return int(failed)
    for number, each in enumerate(result.found, 1):
        _print_found(number, each)
    if states == {parts.INDEX_STATE_SKIPPED}:
        remark("\n".join(["Nothing was asked.", *dict.fromkeys(status.problem for status in result.statuses)]))
        return 1
    lead = (
        "Found" if result.found else "A source is unavailable, so there may be results" if failed else "Nothing found"
    )
    remark(f"{lead}: {summary(result.statuses)}.")
    tell_of_problems(result.statuses)
    if result.next_cursor:
        remark(f"There are more. Add --cursor {result.next_cursor} for the next ones.")
    return int(failed)


def _print_found(number: int, found: pb.FoundSource) -> None:
    work, lines = found.work, describe(found.work)
    if work.abstract:
        lines.append(shorten(one_line(work.abstract), max(shutil.get_terminal_size((160, 24)).columns - 6, 40)))
    if found.indexes != ["web"]:
        notices = "no notice found" if found.notices_checked else "notices not checked"
        free = f"free at {found.open_access_url}" * bool(found.open_access_url)
        lines.append(one_line(" · ".join(filter(None, (", ".join(found.indexes), notices * (not work.notices), free)))))
    print(f"{number:>3}. {one_line(work.title) or '(no title)'}", *lines, sep="\n     ", end="\n\n")
