"""The RPCs of the library."""

from collections import defaultdict
from dataclasses import dataclass

from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import time_of
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.research.library import identifiers
from terret.research.library.library import Library
from terret.research.library.model import Reader
from terret.v1 import library_pb2 as pb
from terret.v1.research_parts_pb2 import Work

_DEFAULT_HITS = 10
_WAIT_SECONDS = 1
_MAX_READ, _MAX_CONTEXT = 200_000, 20_000
_MAX_SEARCH_WORDS = 50
_VISIBLE = "d.owner = $1 AND ($2 OR NOT d.local_only)"
# By words, kind, source_id, the DOI or arXiv id that the source_id spells, and folder.
_FILTERED = """
    NOT EXISTS (SELECT FROM unnest($3::text[]) word WHERE strpos(names, word) = 0)
    AND ($4 = 0 OR d.id IN (SELECT document_id FROM origins o JOIN texts ON texts.id = o.text_id
                            WHERE o.owner = $1 AND texts.kind = $4))
    AND ($5 = '' OR d.id IN (SELECT document_id FROM origins WHERE source_id = $5)
         OR $6 <> '' AND $6 = ANY (string_to_array(names, chr(10))))
    AND ($7 = '' OR d.id IN (SELECT document_id FROM origins WHERE owner = $1 AND place = $7))
"""


@dataclass(frozen=True)
class LibraryHandlers:
    library: Library

    def table(self) -> Handlers:
        return {
            pb.SearchLibraryRequest: self.search,
            pb.GetLibraryRequest: self.get_state,
            pb.ListDocumentsRequest: self.list_documents,
            pb.GetDocumentRequest: self.get_document,
            pb.RemoveDocumentRequest: self.remove_document,
            pb.RemoveOriginRequest: self.remove_origin,
            pb.ReadTextRequest: self.read_text,
            pb.KeepTextRequest: self.keep_text,
            pb.SearchForRunRequest: self.search_for_run,
            pb.HasDocumentsRequest: self.has_documents,
            pb.ReadTextForRunRequest: self.read_text_for_run,
            pb.HoldTextsRequest: self.hold_texts,
        }

    async def search(self, request: pb.SearchLibraryRequest, caller: Caller) -> pb.SearchLibraryResponse:
        limit = page_size(request.limit or _DEFAULT_HITS)
        return await self.library.finder.search(Reader.of(caller), request.query, limit)

    async def search_for_run(self, request: pb.SearchForRunRequest, caller: Caller) -> pb.SearchLibraryResponse:
        limit = page_size(request.limit or _DEFAULT_HITS)
        return await self.library.finder.search(Reader(caller.owner, request.local_only), request.query, limit)

    async def has_documents(self, request: pb.HasDocumentsRequest, caller: Caller) -> pb.HasDocumentsResponse:
        # Only the owner's index gives this order. For EXISTS, Postgres would hope for an early hit in the whole table.
        query = """SELECT true FROM documents WHERE owner BETWEEN $1 AND $1 AND ($2 OR NOT local_only)
                   ORDER BY owner LIMIT 1"""
        return pb.HasDocumentsResponse(any=await self.library.pool.fetchval(query, caller.owner, request.local_only))

    async def get_state(self, request: pb.GetLibraryRequest, caller: Caller) -> pb.LibraryState:
        reader = Reader.of(caller)
        counts = await self.library.pool.fetchrow(
            f"""SELECT count(DISTINCT d.id), count(*) FROM documents d JOIN passages p ON p.document_id = d.id
                WHERE {_VISIBLE}""",
            *(reader.owner, reader.local_only),
        )
        if not (counts and counts[0]):
            return pb.LibraryState()
        waiting = await self.library.indexer.wait(reader.owner, _WAIT_SECONDS if request.wait else 0)
        return pb.LibraryState(
            documents=counts[0],
            passages=counts[1],
            waiting_passages=min(waiting, counts[1]),
            problem=self.library.finder.problem(),
        )

    async def list_documents(self, request: pb.ListDocumentsRequest, caller: Caller) -> pb.ListDocumentsResponse:
        limit, words, name = page_size(request.limit), request.search.casefold().split(), request.source_id
        if len(words) > _MAX_SEARCH_WORDS:
            raise TerretError(Kind.INVALID, f"search can have at most {_MAX_SEARCH_WORDS} words.")
        identifier = identifiers.arxiv_id(name) or identifiers.doi(name)
        reader, filters = Reader.of(caller), (words, request.kind, name, identifier, request.origin)
        paged = f"{_FILTERED} AND d.id < $8 ORDER BY d.id DESC LIMIT $9"
        documents = await self._documents(reader, paged, *filters, request.cursor or "~", limit + 1)
        # Without filters, an index alone gives the total.
        chosen, values = (_FILTERED, filters) if any(filters) else ("true", ())
        counted = f"SELECT count(*) FROM documents d WHERE {_VISIBLE} AND {chosen}"
        return pb.ListDocumentsResponse(
            documents=documents[:limit],
            next_cursor=cursor_after(documents, limit, lambda last: last.document_id),
            total=await self.library.pool.fetchval(counted, reader.owner, reader.local_only, *values),
        )

    async def get_document(self, request: pb.GetDocumentRequest, caller: Caller) -> pb.Document:
        if not (found := await self._documents(Reader.of(caller), "d.id = $3", request.document_id)):
            raise TerretError(Kind.NOT_FOUND, f"There is no document {request.document_id}.")
        return found[0]

    async def remove_document(self, request: pb.RemoveDocumentRequest, caller: Caller) -> pb.RemoveDocumentResponse:
        await self.library.remove(caller.owner, request.document_id)
        return pb.RemoveDocumentResponse()

    async def remove_origin(self, request: pb.RemoveOriginRequest, caller: Caller) -> pb.RemoveDocumentResponse:
        left = await self.library.remove(caller.owner, request.document_id, request.origin_id)
        return pb.RemoveDocumentResponse(origins_left=left)

    async def read_text(self, request: pb.ReadTextRequest, caller: Caller) -> pb.StoredText:
        if not 0 <= request.context <= _MAX_CONTEXT:
            raise TerretError(Kind.INVALID, f"context must be between 0 and {_MAX_CONTEXT:,}.")
        furthest = request.start + _MAX_READ
        end = min(request.end or furthest, furthest)
        return await self.library.texts.read(Reader.of(caller), request.text_id, request.start, end, request.context)

    async def read_text_for_run(self, request: pb.ReadTextForRunRequest, caller: Caller) -> pb.StoredText:
        reader = Reader(caller.owner, request.local_only, request.session_id)
        text = await self.library.texts.read(reader, request.text_id, request.start, request.end or None)
        await self.library.texts.hold(reader, [request.text_id])
        return text

    async def hold_texts(self, request: pb.HoldTextsRequest, caller: Caller) -> pb.HoldTextsResponse:
        await self.library.texts.hold(Reader(caller.owner, request.local_only, request.session_id), request.text_ids)
        return pb.HoldTextsResponse()

    async def keep_text(self, request: pb.KeepTextRequest, caller: Caller) -> pb.Document:
        document_id = await self.library.keep(Reader.of(caller), request.text_id)
        return await self.get_document(pb.GetDocumentRequest(document_id=document_id), caller)

    async def _documents(self, reader: Reader, condition: str, *values: object) -> list[pb.Document]:
        rows = await self.library.pool.fetch(
            f"""SELECT d.id, d.text_id, d.local_only, d.work, t.source_id, t.kind, t.characters
                FROM documents d JOIN texts t ON t.id = d.text_id WHERE {_VISIBLE} AND {condition}""",
            *(reader.owner, reader.local_only, *values),
        )
        origins = defaultdict(list)
        for document_id, origin_id, source_id, place, kind, text_id in await self.library.pool.fetch(
            """SELECT document_id, o.id, o.source_id, place, kind, text_id
               FROM origins o JOIN texts t ON t.id = o.text_id WHERE document_id = ANY ($1) ORDER BY o.id""",
            [row["id"] for row in rows],
        ):
            origins[document_id].append(
                pb.DocumentOrigin(origin_id=origin_id, source_id=source_id, origin=place, kind=kind, text_id=text_id)
            )
        return [
            pb.Document(
                **{name: row[name] for name in ("source_id", "kind", "text_id", "characters", "local_only")},
                document_id=row["id"],
                work=Work.FromString(row["work"]),
                added_at=time_of(row["id"]),
                origins=origins[row["id"]],
            )
            for row in rows
        ]
