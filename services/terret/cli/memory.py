"""Lists, adds, corrects and deletes memories."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from terret.cli.confirming import confirmed
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table, remark
from terret.cli.text import one_line, plain, shorten
from terret.client import Client
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.v1 import memory_pb2 as pb

NONE = "Nothing is remembered yet. Ask the model to remember something, or use `terret memory add` or `import`."
_KINDS = {None: pb.MEMORY_KIND_UNSPECIFIED, False: pb.MEMORY_KIND_FACT, True: pb.MEMORY_KIND_PREFERENCE}
_ORIGINS = {
    pb.MEMORY_ORIGIN_PERSON: "Written by hand",
    pb.MEMORY_ORIGIN_MODEL: "Stored by the model",
    pb.MEMORY_ORIGIN_IMPORT: "Imported from",
    pb.MEMORY_ORIGIN_CORRECTIONS: "A repeated correction",
    pb.MEMORY_ORIGIN_TAKEN: "Taken from",
    pb.MEMORY_ORIGIN_AGENT: "Stored by an outside agent",
}


class Place(NamedTuple):
    workspace: str | None
    everywhere: bool

    async def workspace_id(self, client: Client) -> str:
        from terret.cli.conversation import find_workspace

        if self.everywhere and self.workspace:
            raise TerretError(Kind.INVALID, "Give --workspace or --everywhere, not both.")
        return "" if self.everywhere else (await find_workspace(client, self.workspace)).workspace_id


def kind_of(memory: pb.Memory) -> str:
    return codec.enum_name(pb.MemoryKind, memory.kind)


def where(memory: pb.Memory) -> str:
    place = memory.workspace_name or memory.workspace_id or "every workspace"
    return place + " (local-only)" * memory.local_only + " (not local-only)" * bool(memory.superseded_by)


def _print_memories(memories: Sequence[pb.Memory], none: str, next_cursor: str, as_json: bool) -> None:
    rows = [[m.memory_id, kind_of(m), shorten(where(m), 36), shorten(one_line(m.text), 100)] for m in memories]
    print_list(memories, ["ID", "KIND", "HOLDS IN", "TEXT"], rows, none, next_cursor, as_json)


async def list_memories(
    workspace: str | None, preferences: bool | None, limit: int, cursor: str, as_json: bool
) -> None:
    async with connect() as client:
        workspace_id = await Place(workspace, not workspace).workspace_id(client)
        request = pb.ListMemoriesRequest(
            workspace_id=workspace_id, kind=_KINDS[preferences], limit=limit, cursor=cursor
        )
        page = await client.call(request, pb.ListMemoriesResponse)
    none = "No memory matches." if workspace or preferences is not None else NONE
    _print_memories(page.memories, none, page.next_cursor, as_json)


async def search(query: str, workspace: str | None, preferences: bool | None, limit: int, as_json: bool) -> None:
    async with connect() as client:
        workspace_id = await Place(workspace, not workspace).workspace_id(client)
        request = pb.SearchMemoriesRequest(
            query=query, workspace_id=workspace_id, kind=_KINDS[preferences], limit=limit
        )
        found = await client.call(request, pb.SearchMemoriesResponse)
    _print_memories(found.memories, "No memory matches.", "", as_json)
    if more := found.total - len(found.memories):
        remark(f"{more:,} more match. Raise --limit to see them.")
    if found.problem:
        remark(f"Only words were compared. {found.problem}")


async def show(memory_id: str, as_json: bool) -> None:
    async with connect() as client:
        detail = await client.call(pb.GetMemoryRequest(memory_id=memory_id), pb.MemoryDetail)
    if as_json:
        print_json(detail)
        return
    _print_memory(detail.memory)
    if len(detail.history) > 1:
        print("\nIts versions, the one in use first. `terret memory restore ID` puts one back.")
        rows = [
            [each.memory_id, local_time(each.created_at), shorten(one_line(each.text), 100)] for each in detail.history
        ]
        print_table(["ID", "STORED", "TEXT"], rows)


def _print_memory(memory: pb.Memory) -> None:
    print(f"{plain(memory.text)}\n")
    of_a_run = memory.origin in (pb.MEMORY_ORIGIN_MODEL, pb.MEMORY_ORIGIN_CORRECTIONS) and not memory.shared_by
    print_fields(
        {
            "Kind": kind_of(memory),
            "Subject": memory.subject,
            "Shared by": memory.shared_by,
            "Holds in": memory.workspace_name or memory.workspace_id or "every workspace",
            "Local-only": "yes" * memory.local_only,
            "Origin": f"{_ORIGINS[memory.origin]} {memory.source}".strip(),
            "Run": memory.run_id or "its session was deleted" * of_a_run,
            "Stored": local_time(memory.created_at),
            "Superseded by": memory.superseded_by,
        }
    )


def outcome(stored: pb.StoredMemory) -> str:
    memory, old = stored.memory, stored.replaced
    deed = "Already stored" if stored.known else "Stored"
    text = one_line(f"{deed} as {memory.memory_id}: a {kind_of(memory)} for {where(memory)}.")
    if old.memory_id:
        text += f"\nIt supersedes: {shorten(one_line(old.text), 200)}"
        text += f"\nIf both hold: terret memory restore {old.memory_id} --keep-both"
    return text


def _print_stored(stored: pb.StoredMemory, as_json: bool) -> None:
    if as_json:
        print_json(stored)
    else:
        print(outcome(stored))


async def add(text: str, preference: bool | None, subject: str, place: Place, local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        request = pb.AddMemoryRequest(text=text, kind=_KINDS[preference], subject=subject, local_only=local_only)
        request.workspace_id = await place.workspace_id(client)
        _print_stored(await client.call(request, pb.StoredMemory), as_json)


async def correct(memory_id: str, text: str, preference: bool | None, as_json: bool) -> None:
    from terret.cli.editing import edit_proposal, kept_on_error

    request = pb.CorrectMemoryRequest(memory_id=memory_id, text=text, kind=_KINDS[preference])
    async with connect() as client:
        if text or preference is not None:
            stored = await client.call(request, pb.StoredMemory)
        else:
            if not (sys.stdin and sys.stdin.isatty()):
                raise TerretError(Kind.INVALID, "Give the new text, since there is no terminal to edit it at.")
            detail = await client.call(pb.GetMemoryRequest(memory_id=memory_id), pb.MemoryDetail)
            request.text = await edit_proposal(f"{detail.memory.text}\n", "memory.md")
            with kept_on_error(request.text, ".md"):
                stored = await client.call(request, pb.StoredMemory)
    if as_json:
        print_json(stored)
    else:
        print("Nothing changed." if stored.known else f"Corrected. It is now {stored.memory.memory_id}.")


async def restore(memory_id: str, keep_both: bool, as_json: bool) -> None:
    async with connect() as client:
        memory = await client.call(pb.RestoreMemoryRequest(memory_id=memory_id, keep_both=keep_both), pb.Memory)
    if as_json:
        print_json(memory)
    else:
        print(f"In use: {shorten(one_line(memory.text), 200)}")


async def delete(memory_ids: list[str], only_version: bool, yes: bool) -> int:
    async with connect() as client:
        # All are looked up first, so that a mistyped id deletes nothing.
        details = [await client.call(pb.GetMemoryRequest(memory_id=each), pb.MemoryDetail) for each in memory_ids]
        # Two versions of one memory go together.
        going = {(d.memory if only_version or not d.history else d.history[0]).memory_id: d for d in details}
        if not yes:
            for detail in going.values():
                for memory in [detail.memory] if only_version else detail.history:
                    remark(f"  {shorten(one_line(memory.text), 200)}")
            if not await confirmed("Delete for good?", "Deleting"):
                remark("Nothing was deleted.")
                return 1
        for memory_id in going:
            request = pb.DeleteMemoryRequest(memory_id=memory_id, only_version=only_version)
            versions = (await client.call(request, pb.DeleteMemoryResponse)).versions
            print(f"Deleted {memory_id}" + (f", in all its {versions} versions." if versions > 1 else "."))
    return 0


async def take(memory_id: str, place: Place, yes: bool, as_json: bool) -> int:
    async with connect() as client:
        memory = (await client.call(pb.GetMemoryRequest(memory_id=memory_id), pb.MemoryDetail)).memory
        if not memory.shared_by:
            raise TerretError(Kind.CONFLICT, "That memory is yours already.")
        if not yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise TerretError(Kind.INVALID, f"Read it first with `terret memory show {memory_id}`, then add --yes.")
            _print_memory(memory)
            if not await confirmed("Take a copy, which your models will be given?", "Taking"):
                remark("Nothing was taken.")
                return 1
        request = pb.TakeMemoryRequest(memory_id=memory_id, workspace_id=await place.workspace_id(client))
        _print_stored(await client.call(request, pb.StoredMemory), as_json)
    return 0


async def scratchpad(session_id: str, as_json: bool) -> None:
    async with connect() as client:
        held = await client.call(pb.GetSessionMemoryRequest(session_id=session_id), pb.SessionMemory)
    if as_json:
        print_json(held)
    elif held.scratchpad:
        print(plain(held.scratchpad))
    else:
        remark("The scratchpad is empty.")
