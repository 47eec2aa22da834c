"""The scratchpad, and the tools that store, find and forget what outlives a session."""

from typing import Any

from pydantic import Field

from terret.agent_runtime.memory import wording
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Research, Tool, ToolContext
from terret.agent_runtime.tools.wording import defused, one_line
from terret.foundation.errors import Kind, TerretError
from terret.v1 import memory_pb2 as pb
from terret.v1.approvals_pb2 import ACCESS_READ, MEMORY_CHANGE_FACT, MEMORY_CHANGE_LASTING, Intent
from terret.v1.events_pb2 import Event, MemoriesFound, MemoryChanged, RecalledMemory, ScratchpadWritten

_SCRATCHPAD_BYTES = 8000
_SECONDS = 15


class Scratchpad(Arguments):
    text: str
    append: bool = False


class Remember(Arguments):
    text: str = Field(description="One statement that stands by itself.")
    preference: bool = Field(False, description="How the user wants things done. Given to every session.")
    everywhere: bool = Field(False, description="Not only in this workspace.")
    subject: str = Field("", description="The one thing whose value it gives. Replaces the memory with this subject.")
    replaces: str = Field("", description="The id of a memory to correct.")


class Forget(Arguments):
    memory_id: str


class SearchMemory(Arguments):
    query: str = Field(max_length=2000)


async def _plan_scratchpad(arguments: Scratchpad, ctx: ToolContext) -> Plan:
    async def run() -> Outcome:
        # A summary keeps it whole, so a small window has a small one.
        assert ctx.scratchpad
        limit = min(_SCRATCHPAD_BYTES, ctx.max_result_bytes // 4)
        text = "\n".join(filter(None, [ctx.scratchpad() * arguments.append, arguments.text.strip()]))
        if (size := len(text.encode())) > limit:
            raise TerretError(
                Kind.TOO_LARGE, f"That would make it {size:,} bytes, and it holds {limit:,}. Write it anew, shorter."
            )
        written = Event(scratchpad_written=ScratchpadWritten(text=text))
        return Outcome(f"The scratchpad holds {size:,} of {limit:,} bytes.", f"{size:,} bytes", events=[written])

    return Plan(Intent(access=ACCESS_READ, summary="Write the scratchpad"), run, alone=True)


async def _plan_remember(arguments: Remember, ctx: ToolContext) -> Plan:
    research = _research(ctx)

    async def learn(preview: bool) -> pb.StoredMemory:
        request = pb.LearnMemoryRequest(
            audience=_audience(research),
            kind=pb.MEMORY_KIND_PREFERENCE if arguments.preference else None,
            preview=preview,
            **arguments.model_dump(exclude={"preference"}),
        )
        return await research.call(request, pb.StoredMemory, _SECONDS)

    async def run() -> Outcome:
        # One that was there needed nobody's leave, so nothing may be stored in its name.
        stored = planned if planned.known else await learn(preview=False)
        memory, old = stored.memory, stored.replaced
        text = f"{'It is already stored' if stored.known else 'Stored'} as {memory.memory_id}."
        text += f" It replaces {old.memory_id}: {defused(old.text)}" if old.memory_id else ""
        changed = MemoryChanged(memory=_recalled(memory), replaced_text=old.text, local_only=memory.local_only)
        changed.memory.replaces.extend(filter(None, [old.memory_id]))
        summary = "known already" if stored.known else "corrected" if old.memory_id else "stored"
        return Outcome(text, summary, owner_only=True, events=[Event(memory_changed=changed)])

    planned = await learn(preview=True)
    memory, old = planned.memory, planned.replaced
    preference = pb.MEMORY_KIND_PREFERENCE in (memory.kind, old.kind)
    where = "this workspace" if memory.workspace_id else "every workspace"
    intent = Intent(
        access=ACCESS_READ,
        summary=f"Remember a {'preference' if preference else 'fact'} for {where}",
        diff=_diff(old.text, memory.text),
    )
    if not planned.known:
        intent.memory = MEMORY_CHANGE_LASTING if preference or not memory.workspace_id else MEMORY_CHANGE_FACT
    return Plan(intent, run, basis=old.memory_id)


async def _plan_forget(arguments: Forget, ctx: ToolContext) -> Plan:
    research = _research(ctx)

    async def forget(preview: bool) -> pb.Memory:
        request = pb.ForgetMemoryRequest(audience=_audience(research), memory_id=arguments.memory_id, preview=preview)
        return await research.call(request, pb.Memory, _SECONDS)

    async def run() -> Outcome:
        changed = MemoryChanged(memory=_recalled(await forget(preview=False)), forgotten=True)
        return Outcome("Deleted. Do not rely on it.", "deleted", events=[Event(memory_changed=changed)])

    memory = await forget(preview=True)
    intent = Intent(
        access=ACCESS_READ,
        summary="Delete a memory, with its history",
        diff=_diff(memory.text, ""),
        memory=MEMORY_CHANGE_LASTING,
    )
    return Plan(intent, run, basis=memory.memory_id)


async def _plan_search(arguments: SearchMemory, ctx: ToolContext) -> Plan:
    research = _research(ctx)

    async def run() -> Outcome:
        request = pb.LookUpMemoriesRequest(audience=_audience(research), query=arguments.query)
        found = await research.call(request, pb.SearchMemoriesResponse, _SECONDS)
        memories = [_recalled(memory) for memory in found.memories]
        text = wording.block(memories) if memories else "No memory matches."
        if more := found.total - len(memories):
            text += f"\n{more} more match. Narrow the query."
        looked_up = Event(memories_found=MemoriesFound(memory_ids=[memory.memory_id for memory in memories]))
        return Outcome(text, f"{found.total} found", owner_only=True, events=[looked_up] if memories else [])

    return Plan(Intent(access=ACCESS_READ, summary=f"Search memory for {one_line(arguments.query)}"), run)


def _research(ctx: ToolContext) -> Research:
    if not (ctx.research and ctx.has_memory):
        raise TerretError(Kind.CONFLICT, "This run has no memory. Go on without it.")
    return ctx.research


def _audience(research: Research) -> pb.MemoryAudience:
    same = "workspace_id", "local_only", "session_id", "run_id"
    return pb.MemoryAudience(**{name: getattr(research, name) for name in same})


def _recalled(memory: pb.Memory) -> RecalledMemory:
    return RecalledMemory(
        memory_id=memory.memory_id,
        text=memory.text,
        preference=memory.kind == pb.MEMORY_KIND_PREFERENCE,
        date=memory.created_at.ToDatetime().date().isoformat(),
    )


def _diff(old: str, new: str) -> str:
    """Every client shows a request's diff whole."""
    before, after = old.splitlines(), new.splitlines()
    head = f"--- a/memory\n+++ b/memory\n@@ -{int(bool(old))},{len(before)} +{int(bool(new))},{len(after)} @@\n"
    return head + "".join([*(f"-{line}\n" for line in before), *(f"+{line}\n" for line in after)])


TOOLS: list[Tool[Any]] = [
    Tool("scratchpad", "Write your notes for this session. They outlast compaction.", Scratchpad, _plan_scratchpad),
    Tool(
        "remember",
        "Store what later sessions need and cannot find in the workspace, or what the user asks you to. No secrets.",
        Remember,
        _plan_remember,
    ),
    Tool("forget", "Delete a memory.", Forget, _plan_forget),
    Tool("search_memory", "Find memories that you were not given.", SearchMemory, _plan_search),
]
