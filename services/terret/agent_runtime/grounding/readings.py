"""What a session has read, which is the evidence for a factual run's claims."""

from collections import deque

import orjson

from terret.agent_runtime.store.log import read_session
from terret.agent_runtime.turn import Turn
from terret.v1 import events_pb2 as pb
from terret.v1.grounding_pb2 import GivenSource

MAX_CHARACTERS = 4_000_000
# These give back the model's own words, or instructions.
_NOT_EVIDENCE = {"todo", "scratchpad", "remember", "forget", "search_memory", "load_skill", "search_skills"}


async def readings(turn: Turn) -> list[GivenSource]:
    """From the log, so that compaction loses none. Past the limit, the oldest go."""
    kept: deque[GivenSource] = deque()
    calls: dict[str, pb.ToolCalled] = {}
    size = 0
    async for event in read_session(turn.pool, turn.lease.session_id, "", 0):
        if event.run_started.kind == pb.RUN_KIND_RESET:
            kept, size = deque(), 0
        elif event.HasField("tool_called"):
            calls[event.tool_called.call_id] = event.tool_called
        elif (reading := _reading(event, calls)).text:
            kept.append(reading)
            size += len(reading.text)
            while size > MAX_CHARACTERS:
                size -= len(kept.popleft().text)
    return list(kept)


def _reading(event: pb.Event, calls: dict[str, pb.ToolCalled]) -> GivenSource:
    if event.context_added.kind == pb.CONTEXT_KIND_ATTACHMENT:
        return GivenSource(name=event.context_added.path, text=event.context_added.text)
    result = event.tool_finished
    if called := calls.pop(result.call_id, None):
        # A command that failed has still shown something.
        ran = result.status == pb.TOOL_STATUS_OK or (result.status == pb.TOOL_STATUS_ERROR and called.name == "shell")
        if ran and not (result.owner_only or result.malformed or called.name in _NOT_EVIDENCE):
            return GivenSource(name=_name(called), text=result.output)
    return GivenSource(name="piped input", text=event.run_started.input or event.steered.input)


def _name(called: pb.ToolCalled) -> str:
    try:
        return str(orjson.loads(called.arguments)["path"]) if called.name == "read_file" else called.name
    except (ValueError, LookupError, TypeError):
        return called.name
