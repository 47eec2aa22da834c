"""The RPCs with which people see, correct, import and share their memories."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from asyncpg import Record

from terret.foundation.codec import enum_name
from terret.foundation.db import Connection, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.shares import Shareable, ShareStore, granted_to, read_only
from terret.research.memory import statements
from terret.research.memory.keeper import Change, Keeper, Placed, as_new, change_for, place
from terret.research.memory.shelf import FACT, PREFERENCE, Entry, Shelf, no_memory
from terret.research.memory.shelves import COLUMNS, Shelves
from terret.v1 import memory_pb2 as pb
from terret.v1.sessions_pb2 import GetSessionRequest, Session
from terret.v1.sharing_pb2 import SHARED_KIND_MEMORY

_QUERY_CHARACTERS = 2000
_SHAREABLE = Shareable(
    "SELECT id, owner, left(text, 200) AS title, local_only, '' AS parent_id FROM memories", no_memory
)
_SHARED = f"""
SELECT owner, {", ".join(COLUMNS)} FROM memories
WHERE id = $2 AND EXISTS (SELECT FROM shares WHERE subject_id = $2 AND {granted_to("$1")})
"""


@dataclass(frozen=True)
class MemoryHandlers:
    shelves: Shelves
    keeper: Keeper

    def table(self) -> Handlers:
        shares = ShareStore(self.shelves.pool, self.shelves.bus, {SHARED_KIND_MEMORY: _SHAREABLE})
        return {
            pb.ListMemoriesRequest: self.list_memories,
            pb.SearchMemoriesRequest: self.search,
            pb.GetMemoryRequest: self.get,
            pb.AddMemoryRequest: self.add,
            pb.CorrectMemoryRequest: self.correct,
            pb.RestoreMemoryRequest: self.restore,
            pb.DeleteMemoryRequest: self.delete,
            pb.ImportMemoriesRequest: self.import_file,
            pb.TakeMemoryRequest: self.take,
            pb.KeepMemorySharesRequest: lambda request, caller: shares.keep(request.change, caller),
            pb.ListMemorySharedRequest: lambda request, caller: shares.page(request.query, caller),
        }

    async def list_memories(self, request: pb.ListMemoriesRequest, caller: Caller) -> pb.ListMemoriesResponse:
        size, kind = page_size(request.limit), _kind(request.kind)
        shelf = await self.shelves.for_reader(caller.owner, not caller.agent)
        views = [shelf.view(request.workspace_id or None, local_only) for local_only in _labels(caller)]
        found = {entry.id: entry for view in views for entry in view.entries if kind in ("", entry.kind)}
        ids = sorted((key for key in found if key < (request.cursor or "~")), reverse=True)
        return pb.ListMemoriesResponse(
            memories=_described(shelf, (found[key] for key in ids[:size]), caller),
            next_cursor=ids[size - 1] if ids[size:] else "",
            total=len(found),
        )

    async def search(self, request: pb.SearchMemoriesRequest, caller: Caller) -> pb.SearchMemoriesResponse:
        size, kind = page_size(request.limit), _kind(request.kind)
        if not request.query.strip() or len(request.query) > _QUERY_CHARACTERS:
            raise TerretError(Kind.INVALID, f"Give something to look for, in up to {_QUERY_CHARACTERS:,} characters.")
        shelf = await self.shelves.for_reader(caller.owner, not caller.agent)
        views = [shelf.view(request.workspace_id or None, local_only) for local_only in _labels(caller)]
        scores: dict[Entry, float] = {}
        for view in views:
            scores |= dict(await self.shelves.search(shelf, view, request.query))
        # Someone who is still typing has only a part of a word.
        piece = statements.gist(request.query)
        holding = [e for view in views for e in view.entries if piece and piece in shelf.features[e.id].gist]
        ranked = dict.fromkeys([*sorted(scores, key=lambda entry: -scores[entry]), *holding])
        found = [entry for entry in ranked if kind in ("", entry.kind)]
        return pb.SearchMemoriesResponse(
            memories=_described(shelf, found[:size], caller),
            total=len(found),
            problem=self.shelves.embedder.problem if shelf.entries else "",
        )

    async def get(self, request: pb.GetMemoryRequest, caller: Caller) -> pb.MemoryDetail:
        shelf = await self.shelves.of(caller.owner)
        if shared := await self._shared(request.memory_id, caller):
            theirs = Entry(*list(shared)[1:])
            memory = replace(theirs, workspace_id="", source="", session_id="", run_id="").describe()
            memory.shared_by = shared["owner"]
            copies = (entry.id for entry in shelf.entries if entry.copy_of == theirs.id)
            return pb.MemoryDetail(memory=memory, copy_id=next(copies, ""))
        entry = shelf.get(request.memory_id)
        return pb.MemoryDetail(memory=shelf.describe(entry), history=map(shelf.describe, shelf.history(entry)))

    async def add(self, request: pb.AddMemoryRequest, caller: Caller) -> pb.StoredMemory:
        text, subject = statements.checked(request.text), statements.checked_subject(request.subject)
        draft = await self._draft(caller, request.workspace_id, request.local_only)
        draft = replace(draft, text=text, subject=subject, kind=_kind(request.kind))
        if caller.agent:
            return await self._add_for_agent(request, caller, draft)
        if request.session_id:
            session = await self.shelves.peers.call(GetSessionRequest(session_id=request.session_id), Session, caller)
            if session.shared_by:
                raise read_only(session.shared_by, "session")
            closed = draft.local_only or session.local_only
            draft = replace(draft, local_only=closed, session_id=session.session_id, run_id=session.last_run_id)
        return (await self.keeper.put(caller.owner, draft)).describe()

    async def _add_for_agent(self, request: pb.AddMemoryRequest, caller: Caller, draft: Entry) -> pb.StoredMemory:
        """Nobody is asked, so it reaches no further than what a model may store unasked, and hides no person's word."""
        if draft.kind == PREFERENCE or request.session_id or not draft.workspace_id:
            raise TerretError(
                Kind.FORBIDDEN, "An agent's token can store only a fact for one workspace. Give `workspace_id`."
            )
        if draft.local_only:
            raise TerretError(Kind.FORBIDDEN, "An agent's token cannot store a local-only memory.")
        draft = replace(draft, origin="agent")

        def work_out(shelf: Shelf) -> tuple[Change, Placed]:
            placed = place(shelf, draft)
            if (old := placed.replaced) and old.origin != "agent":
                raise TerretError(
                    Kind.FORBIDDEN, f"That would supersede {old.id}, which only a person can correct: {old.text}"
                )
            return change_for([placed]), placed

        await self.shelves.for_reader(caller.owner, False)
        return (await self.keeper.change(caller.owner, work_out)).describe()

    async def correct(self, request: pb.CorrectMemoryRequest, caller: Caller) -> pb.StoredMemory:
        await self._refuse_shared(request.memory_id, caller)
        text, kind = request.text and statements.checked(request.text), _kind(request.kind)
        return (await self.keeper.correct(caller.owner, request.memory_id, text, kind)).describe()

    async def restore(self, request: pb.RestoreMemoryRequest, caller: Caller) -> pb.Memory:
        await self._refuse_shared(request.memory_id, caller)
        return (await self.keeper.restore(caller.owner, request.memory_id, request.keep_both)).describe()

    async def delete(self, request: pb.DeleteMemoryRequest, caller: Caller) -> pb.DeleteMemoryResponse:
        await self._refuse_shared(request.memory_id, caller)
        versions = await self.keeper.delete(caller.owner, request.memory_id, request.only_version)
        return pb.DeleteMemoryResponse(versions=versions)

    async def import_file(self, request: pb.ImportMemoriesRequest, caller: Caller) -> pb.ImportMemoriesResponse:
        from terret.research.memory.memory_file import read_files

        base = replace(await self._draft(caller, request.workspace_id, request.local_only), origin="import")
        topics = {topic.path: topic.text for topic in request.topics}
        read = await asyncio.to_thread(read_files, request.name or "MEMORY.md", request.text, topics)
        drafts = {
            statements.gist(note.text): replace(
                base, text=note.text, kind=PREFERENCE if note.preference else FACT, source=note.file
            )
            for note in read.notes
        }

        def work_out(shelf: Shelf) -> tuple[Change, list[Placed]]:
            # Superseded versions count too, or an old file would undo a correction.
            versions = shelf.view(base.workspace_id, base.local_only).versions
            stored = {shelf.features[key].gist: entry for key, entry in versions.items()}
            # What stands in one file together holds together.
            spared = {stored[gist].thread for gist in drafts if gist in stored}
            placed = []
            for gist, draft in drafts.items():
                each = Placed(stored[gist], known=True) if gist in stored else place(shelf, draft)
                if each.replaced and each.replaced.thread in spared:
                    each = as_new(draft)
                spared.add(each.entry.thread)
                placed.append(each)
            return change_for(placed, request.local_only), placed

        placed = await self.keeper.change(caller.owner, work_out, preview=request.preview)
        return pb.ImportMemoriesResponse(
            added=[each.entry.describe() for each in placed if not each.known],
            superseding=sum(bool(each.replaced) for each in placed),
            known=sum(each.known for each in placed),
            skipped=read.skipped,
            missing=read.missing,
        )

    async def take(self, request: pb.TakeMemoryRequest, caller: Caller) -> pb.StoredMemory:
        if shared := await self._shared(request.memory_id, caller):
            await self.shelves.vet(shared["owner"], [Entry(*list(shared)[1:])])
        if not (shared := await self._shared(request.memory_id, caller)):
            raise no_memory(request.memory_id)
        draft = replace(
            await self._draft(caller, request.workspace_id, shared["local_only"]),
            **{name: shared[name] for name in ("text", "kind", "subject")},
            origin="taken",
            source=shared["owner"],
            copy_of=shared["id"],
        )

        async def check_label(connection: Connection) -> None:
            """One that came in between would miss this copy."""
            query = "SELECT local_only FROM memories WHERE id = $1 FOR SHARE"
            if await connection.fetchval(query, draft.copy_of) and not draft.local_only:
                raise TerretError(Kind.CONFLICT, "The memory has just become local-only. Take it again.")

        def work_out(shelf: Shelf) -> tuple[Change, Placed]:
            # Another's word never hides one's own.
            placed = place(shelf, draft, superseding=False)
            return Change() if placed.known else Change([placed.entry], also=check_label), placed

        return (await self.keeper.change(caller.owner, work_out)).describe()

    async def _draft(self, caller: Caller, workspace_id: str, local_only: bool) -> Entry:
        origin = await self.shelves.workspace(caller.owner, workspace_id)
        local_only |= origin.local_only
        return Entry("", local_only=local_only, workspace_id=workspace_id, workspace_name=origin.workspace_name)

    async def _shared(self, memory_id: str, caller: Caller) -> Record | None:
        return await self.shelves.pool.fetchrow(_SHARED, caller.owner, as_text(memory_id))

    async def _refuse_shared(self, memory_id: str, caller: Caller) -> None:
        if shared := await self._shared(memory_id, caller):
            raise read_only(shared["owner"], "memory", f"`terret memory take {memory_id}` gives you a copy.")


def _kind(number: pb.MemoryKind) -> str:
    if number not in pb.MemoryKind.values():
        raise TerretError(Kind.INVALID, f"There is no kind number {number}.")
    return enum_name(pb.MemoryKind, number) if number else ""


def _labels(caller: Caller) -> list[bool]:
    """A person sees what either kind of session would use."""
    return [False] if caller.agent else [False, True]


def _described(shelf: Shelf, entries: Iterable[Entry], caller: Caller) -> list[pb.Memory]:
    """An agent does not learn that a local-only version exists."""
    return [entry.describe() if caller.agent else shelf.describe(entry) for entry in entries]
