"""The tools that find and read sources. Each text that they give is numbered, so that the model can cite it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote_plus

from pydantic import Field

from terret.agent_runtime.research import wording
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Research, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted, one_line
from terret.foundation.errors import Kind, TerretError
from terret.foundation.research_sources import MAX_URL_CHARACTERS, checked_url
from terret.v1 import research_parts_pb2 as parts
from terret.v1.approvals_pb2 import ACCESS_READ, Intent
from terret.v1.events_pb2 import Event, Searched
from terret.v1.library_pb2 import ReadTextForRunRequest, SearchForRunRequest, SearchLibraryResponse, StoredText
from terret.v1.research_sources_pb2 import (
    FetchPageRequest,
    FetchPageResponse,
    FoundSources,
    SearchPapersRequest,
    SearchWebRequest,
)

LIBRARY, PAPERS, WEB, READ, FETCH = "search_library", "search_papers", "search_web", "read_source", "fetch_page"
SEARCHES = (LIBRARY, PAPERS, WEB)
OUTSIDE = (PAPERS, WEB, FETCH)
MAX_QUERY_CHARACTERS = 500

_RESULTS = 8
_PER_INDEX = 5
_READ_BYTES = 12_000
# For what a result says besides its texts.
_REMARK_BYTES = 700
_LIBRARY_SECONDS = 20
_OUTSIDE_SECONDS = 60
_PLACES = {LIBRARY: "the library", PAPERS: "the scholarly indexes", WEB: "the web"}

Found = tuple[Sequence[parts.Passage], Sequence[parts.IndexStatus]]


class Search(Arguments):
    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARACTERS)


class ReadSource(Arguments):
    number: int
    offset: int = Field(0, ge=0, le=10**9)


class FetchPage(Arguments):
    url: str = Field(min_length=1, max_length=MAX_URL_CHARACTERS)


async def _check_going_out(ctx: ToolContext, text: str) -> None:
    """Comes both before a person is asked and before the words leave."""
    if ctx.research:
        await ctx.research.screen(f"{text}\n{' '.join(unquote_plus(text).split())}")
    if ctx.research.local_only if ctx.research else ctx.workspace.local_only:
        raise TerretError(Kind.FORBIDDEN, "This session is local-only, so nothing was sent. It has the library alone.")


async def _in_library(research: Research, query: str) -> Found:
    request = SearchForRunRequest(query=query, limit=_RESULTS, local_only=research.local_only)
    found = await research.call(request, SearchLibraryResponse, _LIBRARY_SECONDS)
    state = parts.INDEX_STATE_ANSWERED
    return found.hits, [parts.IndexStatus(index="library", state=state, found=len(found.hits), problem=found.problem)]


async def _outside(
    kind: type[SearchPapersRequest | SearchWebRequest], limit: int, research: Research, query: str
) -> Found:
    request = kind(query=query, limit=limit, session_id=research.session_id)
    found = await research.call(request, FoundSources, _OUTSIDE_SECONDS)
    return [each.passage for each in found.found if each.passage.text_id], found.statuses


def _search_tool(name: str, description: str, find: Callable[[Research, str], Awaitable[Found]]) -> Tool[Search]:
    async def plan(arguments: Search, ctx: ToolContext) -> Plan:
        if not (query := " ".join(arguments.query.split())):
            raise TerretError(Kind.INVALID, "The query is empty.")
        if outside := name in OUTSIDE:
            await _check_going_out(ctx, query)

        async def run() -> Outcome:
            assert ctx.research
            if outside:
                await _check_going_out(ctx, query)
            try:
                passages, statuses = await find(ctx.research, query)
                return await _results(ctx, Searched(tool=name, query=query, statuses=statuses), passages)
            except TerretError as error:
                if error.kind is Kind.INVALID:
                    raise
                index, state = name.removeprefix("search_"), parts.INDEX_STATE_UNAVAILABLE
                down = parts.IndexStatus(index=index, state=state, problem=error.message)
                return await _results(ctx, Searched(tool=name, query=query, statuses=[down]), [])

        # A person approves all of the words that go out.
        return Plan(Intent(access=ACCESS_READ, outside=outside, summary=f"Search {_PLACES[name]} for: {query}"), run)

    return Tool(name, description, Search, plan)


async def _results(ctx: ToolContext, searched: Searched, passages: Sequence[parts.Passage]) -> Outcome:
    assert ctx.research
    shown = _fitting(passages[:_RESULTS], ctx.max_result_bytes - _REMARK_BYTES)
    numbers = await ctx.research.number(shown)
    lines = [wording.source(numbers[passage.text_id], passage) for passage in shown]
    down, asked = wording.unavailable(searched.statuses), wording.answered(searched.statuses)
    if shown:
        more = f" The best {len(shown)} of {len(passages)} results: search in other words for others."
        lines.append(f"[{wording.HOW_TO_CITE}{more * (len(shown) < len(passages))}]")
    elif asked:
        lines.append(f"Nothing found in {', '.join(asked)}.")
    elif not down:
        lines.append(f"Nothing was searched. {wording.problems(searched.statuses)}")
    if down:
        lines.append(f"Source unavailable, so what it has is unknown. {wording.problems(down)}")
    lines += [status.problem for status in searched.statuses if status.index in asked and status.problem]
    summary = [
        counted(len({passage.text_id for passage in shown}), "source") if shown else "nothing found" * bool(asked)
    ]
    summary += _warnings(shown) + [f"{status.index} unavailable" for status in down]
    return Outcome(
        "\n".join(lines),
        ", ".join(filter(None, summary)) or "not searched",
        failed=not (asked or shown),
        owner_only=searched.tool == LIBRARY,
        events=[Event(searched=searched)],
    )


def _fitting(passages: Sequence[parts.Passage], room: int) -> Sequence[parts.Passage]:
    """Whole passages, and at least one."""
    for count, passage in enumerate(passages):
        if (room := room - len(wording.source(1000, passage).encode())) < 0:
            return passages[: max(count, 1)]
    return passages


def _warnings(passages: Sequence[parts.Passage]) -> list[str]:
    kinds = [kind for passage in passages for kind in {notice.kind for notice in passage.work.notices}]
    return [counted(kinds.count(kind), f"{kind} notice") for kind in dict.fromkeys(kinds)]


async def _read(ctx: ToolContext, text_id: str, offset: int) -> Outcome:
    research = ctx.research
    assert research
    room = max(min(ctx.max_result_bytes - 2 * _REMARK_BYTES, _READ_BYTES), 500)
    request = ReadTextForRunRequest(
        text_id=text_id, start=offset, end=offset + room, local_only=research.local_only, session_id=research.session_id
    )
    stored = await research.call(request, StoredText, _LIBRARY_SECONDS)
    if offset >= stored.characters:
        raise TerretError(Kind.INVALID, f"The source ends at offset {stored.characters}.")
    passage = stored.passage
    passage.text = passage.text.encode()[:room].decode(errors="ignore")
    number, end = (await research.number([passage]))[text_id], offset + len(passage.text)
    rest = f"It has {stored.characters:,} characters: {READ} with number {number} and offset {end} gives more."
    remark = rest if end < stored.characters else "It ends here."
    return Outcome(
        f"{wording.source(number, passage)}\n[{remark} {wording.HOW_TO_CITE}]",
        ", ".join([*_warnings([passage]), f"[{number}] {one_line(passage.work.title or passage.source_id)}"]),
        owner_only=bool(passage.document_id),
    )


async def _plan_read(arguments: ReadSource, ctx: ToolContext) -> Plan:
    assert ctx.research
    if not (source := ctx.research.sources.get(arguments.number)):
        known = f"They go from 1 to {len(ctx.research.sources)}." if ctx.research.sources else "Search first."
        raise TerretError(Kind.NOT_FOUND, f"There is no source with that number. {known}")
    intent = Intent(access=ACCESS_READ, summary=f"Read source {source.number}")
    return Plan(intent, partial(_read, ctx, source.text_id, arguments.offset))


async def _plan_fetch(arguments: FetchPage, ctx: ToolContext) -> Plan:
    url = checked_url(arguments.url)
    await _check_going_out(ctx, str(url))

    async def run() -> Outcome:
        assert ctx.research
        await _check_going_out(ctx, str(url))
        request = FetchPageRequest(url=str(url), session_id=ctx.research.session_id)
        page = await ctx.research.call(request, FetchPageResponse, _OUTSIDE_SECONDS)
        if page.redirected_to:
            text = f"The page leads to another host, which was not contacted. To go on, call {FETCH} with: "
            return Outcome(text + page.redirected_to, f"leads to {one_line(page.redirected_to)}")
        return await _read(ctx, page.passage.text_id, 0)

    return Plan(Intent(access=ACCESS_READ, outside=True, host=url.host_port_subcomponent, summary=f"Fetch {url}"), run)


TOOLS: list[Tool[Any]] = [
    _search_tool(LIBRARY, "Search the user's library of documents.", _in_library),
    _search_tool(PAPERS, "Search scholarly indexes for papers.", partial(_outside, SearchPapersRequest, _PER_INDEX)),
    _search_tool(WEB, "Search the web.", partial(_outside, SearchWebRequest, _RESULTS)),
    Tool(READ, "Read more of a numbered source.", ReadSource, _plan_read),
    Tool(FETCH, "Read a web page or PDF.", FetchPage, _plan_fetch),
]
