"""The tool with which an agent gives its task to another."""

from pydantic import Field

from terret.agent_runtime.agents import library, offer
from terret.agent_runtime.tasks import handoff, store
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Tool, ToolContext
from terret.v1.approvals_pb2 import ACCESS_READ, Intent
from terret.v1.events_pb2 import CancelRequested, Event
from terret.v1.tasks_pb2 import TaskOpenWork

HAND_OFF = "hand_off"


class OpenWork(Arguments):
    work: str
    verification: str = Field("", description="How to tell that it is done. Required.")


class HandOff(Arguments):
    context: str = Field(description="What you did, decided and ruled out. The next agent sees nothing else of yours.")
    open_work: list[OpenWork] = Field([])
    agent: str = Field("", max_length=200, description="A named agent, if you were told of any.")


async def _plan(arguments: HandOff, context: ToolContext) -> Plan:
    turn = context.turn
    assert turn
    text = handoff.written(arguments.context, [TaskOpenWork(**piece.model_dump()) for piece in arguments.open_work])
    to = library.named(await offer.agents_of(turn, []), arguments.agent) if arguments.agent else None

    async def run() -> Outcome:
        async with turn.pool.acquire() as connection, connection.transaction():
            task = await store.lock(connection, turn.caller, turn.role.task_id)
            # After a crash the call is made again.
            if task["leaving"] != "handed_off":
                await handoff.hand_off(store.Change(connection), task, text, to, by_person=False)
        stop = Event(cancel_requested=CancelRequested())
        return Outcome("The task goes to another agent, and your run ends here.", "handed off", events=[stop])

    return Plan(Intent(access=ACCESS_READ, summary="Hand the task to another agent"), run)


TOOLS = [
    Tool(
        HAND_OFF,
        "Give your task, with your changes so far, to another agent with a fresh context. This ends your run.",
        HandOff,
        _plan,
    )
]
