"""/memory, /remember and /forget."""

from terret.cli import memory
from terret.cli.slash.desk import Desk
from terret.cli.text import one_line, plain, shorten
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import memory_pb2 as pb

_LISTED = 30


async def show(desk: Desk, words: str) -> None:
    client, session_id = desk.conversation.client, desk.conversation.session_id
    held = pb.SessionMemory()
    if session_id:
        held = await client.call(pb.GetSessionMemoryRequest(session_id=session_id), pb.SessionMemory)
    if held.scratchpad and not words:
        desk.transcript.note("Scratchpad", "bold")
        desk.transcript.note(plain(held.scratchpad), "")
    found = await _find(desk, words, _LISTED)
    if not found.memories:
        desk.transcript.note("No memory matches." if words else memory.NONE)
        return
    given = {each.memory_id for each in held.memories}
    desk.transcript.note("Memories that hold here" + ". The model has those marked *" * bool(given), "bold")
    rows = {
        each.memory_id + " *" * (each.memory_id in given): "(preference) " * (each.kind == pb.MEMORY_KIND_PREFERENCE)
        + "(local-only) " * each.local_only
        + shorten(one_line(each.text), 200)
        for each in found.memories
    }
    desk.transcript.show(desk.columns(rows))
    if more := found.total - len(found.memories):
        desk.transcript.note(f"And {more:,} more. Search with /memory WORDS, or see `terret memory list`.")


async def remember(desk: Desk, text: str) -> None:
    if not text:
        raise TerretError(Kind.INVALID, "Say what to remember: /remember The tests run with `make test`.")
    conversation = desk.conversation
    choices = {
        "fact": "A fact about this workspace, recalled where it is relevant",
        "here": "A preference, for every session in this workspace",
        "everywhere": "A preference, for every session",
    }
    if not (choice := await desk.pick("Remember it as", choices, "fact")):
        return
    request = pb.AddMemoryRequest(
        text=text,
        kind=pb.MEMORY_KIND_FACT if choice == "fact" else pb.MEMORY_KIND_PREFERENCE,
        workspace_id="" if choice == "everywhere" else conversation.workspace.workspace_id,
        local_only=conversation.local_only,
        session_id=conversation.session_id,
    )
    desk.transcript.note(memory.outcome(await conversation.client.call(request, pb.StoredMemory)))


async def forget(desk: Desk, words: str) -> None:
    client = desk.conversation.client
    if is_id(words):
        found = [(await client.call(pb.GetMemoryRequest(memory_id=words), pb.MemoryDetail)).memory]
    elif not (found := list((await _find(desk, words, 8)).memories)):
        desk.transcript.note("No memory matches.")
        return
    texts = {each.memory_id: shorten(one_line(each.text), 200) for each in found}
    if (chosen := await desk.pick("Delete for good", {"none": "None of them", **texts}, "none")) in texts:
        await client.call(pb.DeleteMemoryRequest(memory_id=chosen), pb.DeleteMemoryResponse)
        desk.transcript.note(f"Forgot: {texts[chosen]}")


async def _find(desk: Desk, words: str, limit: int) -> pb.SearchMemoriesResponse | pb.ListMemoriesResponse:
    client, workspace_id = desk.conversation.client, desk.conversation.workspace.workspace_id
    if words:
        request = pb.SearchMemoriesRequest(query=words, workspace_id=workspace_id, limit=limit)
        return await client.call(request, pb.SearchMemoriesResponse)
    return await client.call(pb.ListMemoriesRequest(workspace_id=workspace_id, limit=limit), pb.ListMemoriesResponse)
