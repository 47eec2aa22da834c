"""The RPCs of outside sources."""

from collections.abc import Sequence

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.research.intake.reader import Reader as FileReader
from terret.research.library.library import Library
from terret.research.library.model import Incoming, Reader
from terret.research.privacy import why_private
from terret.research.sources.indexes.base import PaperId, paper_id
from terret.research.sources.pages import ACCEPT, read_page
from terret.research.sources.sources import Sources
from terret.research.sources.words import words_of
from terret.v1 import research_parts_pb2 as parts
from terret.v1 import research_sources_pb2 as pb
from terret.v1.sessions_pb2 import GetSessionRequest, Session

_QUERY_CHARACTERS = 500
_LOOK_UPS = 20
_FIRST_CHARACTERS = 8000


class SourceHandlers:
    def __init__(self, sources: Sources, library: Library, reader: FileReader, peers: Peers) -> None:
        self._sources, self._library, self._reader, self._peers = sources, library, reader, peers

    def table(self) -> Handlers:
        return {
            pb.SearchPapersRequest: self.search_papers,
            pb.LookUpPapersRequest: self.look_up,
            pb.ListPaperReferencesRequest: self.references,
            pb.SearchWebRequest: self.search_web,
            pb.FetchPageRequest: self.fetch_page,
            pb.AddSourceRequest: self.add,
        }

    async def search_papers(self, request: pb.SearchPapersRequest, caller: Caller) -> pb.FoundSources:
        words, limit = _words(request.query), _limit(request.limit, 100)
        barred = await self._barred(request.session_id, caller, request.query)
        found = await self._sources.search(words, limit, request.indexes, request.cursor, barred)
        return await self._stored(found, request.session_id, caller)

    async def look_up(self, request: pb.LookUpPapersRequest, caller: Caller) -> pb.FoundSources:
        if not 1 <= len(request.papers) <= _LOOK_UPS:
            raise TerretError(Kind.INVALID, f"Give 1 to {_LOOK_UPS} DOIs or arXiv ids, or one title.")
        barred = await self._barred(request.session_id, caller, *request.papers)
        if len(request.papers) == 1 and not paper_id(request.papers[0]):
            found = await self._sources.by_title(_words(request.papers[0]), barred)
        else:
            found = await self._sources.look_up([*dict.fromkeys(map(_paper, request.papers))], barred)
        return await self._stored(found, request.session_id, caller)

    async def references(self, request: pb.ListPaperReferencesRequest, caller: Caller) -> pb.FoundSources:
        paper, limit = _paper(request.paper), _limit(request.limit, 100)
        barred = await self._barred(request.session_id, caller, request.paper)
        found = await self._sources.references(paper, limit, request.cursor, barred)
        return await self._stored(found, request.session_id, caller)

    async def search_web(self, request: pb.SearchWebRequest, caller: Caller) -> pb.FoundSources:
        _words(request.query)
        limit = _limit(request.limit, 20)
        barred = await self._barred(request.session_id, caller, request.query)
        found = await self._sources.search_web(" ".join(request.query.split()), limit, barred)
        return await self._stored(found, request.session_id, caller, parts.DOCUMENT_KIND_PAGE)

    async def fetch_page(self, request: pb.FetchPageRequest, caller: Caller) -> pb.FetchPageResponse:
        if barred := await self._barred(request.session_id, caller, request.url):
            raise TerretError(Kind.FORBIDDEN, barred)
        got = await self._sources.polite_get(request.url, accept=ACCEPT, stay_on_host=True)
        if got.redirected_to:
            return pb.FetchPageResponse(redirected_to=got.redirected_to)
        reader = Reader(caller.owner, session_id=request.session_id)
        passage = await self._library.texts.store(reader, await read_page(self._reader, got))
        characters, passage.text = len(passage.text), passage.text[:_FIRST_CHARACTERS]
        passage.end = len(passage.text)
        return pb.FetchPageResponse(passage=passage, characters=characters)

    async def add(self, request: pb.AddSourceRequest, caller: Caller) -> pb.AddedSource:
        if barred := why_private(request.source):
            raise TerretError(Kind.FORBIDDEN, barred)
        added = pb.AddedSource()
        is_whole_text = "arxiv.org/pdf/" in request.source or "arxiv.org/html/" in request.source
        if (paper := paper_id(request.source)) and not is_whole_text:
            looked_up = await self._sources.look_up([paper], "")
            if not looked_up.found:
                raise _not_found(looked_up.statuses)
            incoming = _incoming(looked_up.found[0].work, parts.DOCUMENT_KIND_PAPER)
            added.statuses.extend(looked_up.statuses)
        elif "://" in request.source:
            incoming = await read_page(self._reader, await self._sources.polite_get(request.source, accept=ACCEPT))
        else:
            raise TerretError(Kind.INVALID, "Give a DOI, an arXiv id, or a URL that starts with http:// or https://.")
        result = await self._library.add(caller.owner, incoming, request.local_only)
        added.document_id, added.kind = result.document_id, incoming.kind
        added.known = result.outcome in ("unchanged", "merged")
        added.work.CopyFrom(incoming.work)
        return added

    async def _barred(self, session_id: str, caller: Caller, *texts: str) -> str:
        """The label is read where it is kept, at each request. If that fails, so does the request."""
        if (
            session_id
            and (await self._peers.call(GetSessionRequest(session_id=session_id), Session, caller)).local_only
        ):
            return "This session is local-only, so it uses the library alone."
        return why_private(*texts)

    async def _stored(
        self,
        result: pb.FoundSources,
        session_id: str,
        caller: Caller,
        kind: parts.DocumentKind = parts.DOCUMENT_KIND_PAPER,
    ) -> pb.FoundSources:
        for each in result.found if session_id else ():
            stored = await self._library.texts.store(
                Reader(caller.owner, session_id=session_id), _incoming(each.work, kind)
            )
            each.passage.CopyFrom(stored)
        return result


def _incoming(work: parts.Work, kind: parts.DocumentKind) -> Incoming:
    source_id = work.doi or work.arxiv_id or work.url or work.title or "untitled"
    return Incoming(kind, source_id, f"{work.title}\n\n{work.abstract}".strip() or source_id, work)


def _not_found(statuses: Sequence[parts.IndexStatus]) -> TerretError:
    def problems(state: parts.IndexState) -> list[str]:
        return [*dict.fromkeys(each.problem for each in statuses if each.state == state)]

    if down := problems(parts.INDEX_STATE_UNAVAILABLE):
        return TerretError(Kind.PROVIDER, " ".join(["The paper could not be looked up.", *down]))
    if not problems(parts.INDEX_STATE_ANSWERED):
        return TerretError(Kind.CONFLICT, " ".join(["No index could be asked.", *problems(parts.INDEX_STATE_SKIPPED)]))
    return TerretError(Kind.NOT_FOUND, "None of the indexes that are on knows this paper. Check its id.")


def _words(query: str) -> list[str]:
    if len(query) > _QUERY_CHARACTERS:
        raise TerretError(Kind.INVALID, f"A query has at most {_QUERY_CHARACTERS} characters. Give its key words.")
    if not (words := words_of(query)):
        raise TerretError(Kind.INVALID, "The query has no word to search for.")
    return words


def _paper(text: str) -> PaperId:
    if not (paper := paper_id(text)):
        raise TerretError(Kind.INVALID, f"{text[:80]!r} is neither a DOI nor an arXiv id.")
    return paper


def _limit(limit: int, most: int) -> int:
    if not 0 <= limit <= most:
        raise TerretError(Kind.INVALID, f"limit must be between 1 and {most}.")
    return limit or 10
