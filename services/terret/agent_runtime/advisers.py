"""Calls the skill and research services, which are advisers: a run does not wait long for them."""

from typing import TypeVar

from google.protobuf.message import Message

from terret.agent_runtime.turn import Turn

M = TypeVar("M", bound=Message)

PATIENCE_SECONDS = 4


async def ask(
    turn: Turn, request: Message, response: type[M], *, seconds: float = PATIENCE_SECONDS, needed: bool = False
) -> M:
    """What is `needed` waits for a service that is restarting."""
    return await turn.peers.call_once(request, response, turn.caller, seconds, wait_for_ready=needed)
