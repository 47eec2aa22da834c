"""What is done in the transaction in which a run of a team finishes."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from terret.agent_runtime.agents import records
from terret.agent_runtime.children.upward import tell
from terret.agent_runtime.claims import store as claims
from terret.agent_runtime.messages import endings as messages
from terret.agent_runtime.store.inbox import Effect, Posted
from terret.agent_runtime.turn import Turn
from terret.foundation.db import Connection
from terret.v1 import events_pb2 as pb
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.models_pb2 import SPEAKER_ASSISTANT


@dataclass(frozen=True)
class Ending:
    run_id: str
    session_id: str
    workspace_id: str
    owner: str
    local_only: bool
    # Empty for a run that a person started.
    role: AgentRole
    finished: pb.RunFinished
    # The last thing that the model said.
    answer: str
    model: str
    # A person was asked something, and has not answered.
    asking: bool


Hook = Callable[[Connection, Ending], Awaitable[Iterable[Posted | None]]]


async def _tell_parent(connection: Connection, ending: Ending) -> list[Posted | None]:
    role, status = ending.role, ending.finished.status
    if not role.parent_run_id:
        return []
    if role.agent.name and status != pb.RUN_STATUS_CANCELLED:
        await records.note(connection, ending.owner, role.agent, status == pb.RUN_STATUS_COMPLETED)
    closed = pb.ChildAnswered(child_run_id=ending.run_id, label=role.label, ended=True, local_only=ending.local_only)
    finished = pb.ChildFinished(
        child_run_id=ending.run_id,
        label=role.label,
        result=ending.finished,
        answer=ending.answer,
        model=ending.model,
        local_only=ending.local_only,
    )
    return [
        *await tell(ending.owner, role.ancestors, [pb.Event(child_answered=closed)] * ending.asking, connection),
        *await tell(ending.owner, [role.parent_run_id], [pb.Event(child_finished=finished)], connection),
    ]


HOOKS: list[Hook] = [
    # First, so that the lock on a workspace's claims is taken before any other run's row.
    claims.at_ending,
    messages.run_ended,
    _tell_parent,
]


def effect_of(turn: Turn, finished: pb.RunFinished) -> Effect | None:
    lease, view, run = turn.lease, turn.view, turn.view.run
    if not view.team:
        return None
    said = (m.text for m in reversed(view.history.messages[max(run.request_at, 0) :]) if m.speaker == SPEAKER_ASSISTANT)
    answer = next(filter(str.strip, said), "")
    asking = bool(run.paused) or any(call.request or call.asked for call in view.open_calls)

    async def effect(connection: Connection) -> list[Posted | None]:
        # The label is read only now, since the last events can still bring it.
        where = lease.run_id, lease.session_id, lease.workspace_id, lease.owner, lease.local_only
        ending = Ending(*where, turn.role, finished, answer, run.replier, asking)
        return [posted for hook in HOOKS for posted in await hook(connection, ending)]

    return effect
