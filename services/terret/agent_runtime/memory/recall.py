"""Once for each message of the user's: asks what memory has for it, and tells the model what it lacks.

What is recalled is appended, so the system prompt and a provider's cache stay as they are. Each memory is given once
while it is in the context, and the model is told when one that it has is corrected or deleted. With the research
service down, the run goes on with a notice.
"""

from terret.agent_runtime.advisers import ask
from terret.agent_runtime.memory import wording
from terret.agent_runtime.turn import Turn, notice
from terret.foundation.errors import TerretError
from terret.foundation.tokens import estimate_tokens
from terret.v1.events_pb2 import Event, MemoriesRecalled
from terret.v1.memory_pb2 import MemoryAudience, RecallMemoriesRequest, Recollection

_QUERY_CHARACTERS = 8000
# All the preferences together, and one message's facts, each take at most this share of the model's window.
_SHARE = 1 / 16

Answer = Recollection | TerretError


async def fetch(turn: Turn, message: str) -> Answer:
    """It needs no model and raises nothing, so it can run beside the turn's other opening work."""
    lease, state = turn.lease, turn.view.memory
    if lease.trial:
        # A memory could do the work of the skill that is tried.
        return Recollection()
    request = RecallMemoriesRequest(
        audience=MemoryAudience(workspace_id=lease.workspace_id, local_only=lease.local_only),
        query=message[:_QUERY_CHARACTERS],
        present=state.present,
        summarised=state.summarised,
    )
    try:
        return await ask(turn, request, Recollection)
    except TerretError as error:
        return error


def to_append(turn: Turn, answer: Answer, window: int) -> list[Event]:
    state = turn.view.memory
    if isinstance(answer, TerretError):
        text = f"The run goes on without recalling memories. {answer.message}"
        return [] if text in turn.view.run.notices else [notice(text)]
    gone = {*answer.withdrawn, *(old for memory in answer.memories for old in memory.replaces)}
    held = [memory for key, memory in state.present.items() if memory.preference and key not in gone]
    share = int(window * _SHARE)
    standing, facts = share - sum(estimate_tokens(wording.line(memory)) for memory in held), share
    given = []
    for memory in answer.memories:
        size = estimate_tokens(wording.line(memory))
        if memory.preference and size <= standing:
            standing -= size
        elif memory.replaces or (memory.memory_id in answer.relevant and size <= facts):
            facts -= size
        else:
            continue
        given.append(memory)
    left_out = max(answer.preferences - len(held) - sum(memory.preference for memory in given), 0)
    if not (given or answer.withdrawn or left_out > state.left_out):
        return []
    recalled = MemoriesRecalled(
        memories=given,
        withdrawn=answer.withdrawn,
        relevant=answer.relevant,
        left_out=left_out,
        text=wording.block(given, answer.withdrawn, left_out),
    )
    return [Event(memories_recalled=recalled)]


async def for_steering(turn: Turn, message: str) -> list[Event]:
    return to_append(turn, await fetch(turn, message), turn.view.window)
