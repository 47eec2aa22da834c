"""Calls the skill service, which is an adviser: a run does not wait long for it."""

from typing import TypeVar

from google.protobuf.message import Message

from terret.agent_runtime.turn import Turn
from terret.v1.skill_disclosure_pb2 import SkillAudience

M = TypeVar("M", bound=Message)

PATIENCE_SECONDS = 4


def audience(turn: Turn, model: str = "") -> SkillAudience:
    lease, trial = turn.lease, turn.lease.trial
    return SkillAudience(
        workspace_id=trial.workspace_id if trial else lease.workspace_id,
        local_only=lease.local_only,
        model=model or turn.view.route.model,
        hidden=trial.skill_name if trial else "",
    )


async def ask(turn: Turn, request: Message, response: type[M], *, needed: bool = False) -> M:
    """What is `needed` waits for a service that is restarting."""
    return await turn.peers.call_once(request, response, turn.caller, PATIENCE_SECONDS, wait_for_ready=needed)
