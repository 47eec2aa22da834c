"""Gives a task that is under way to another agent."""

from collections.abc import Sequence

from asyncpg import Record

from terret.agent_runtime.tasks.store import Change
from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.tasks_pb2 import TaskOpenWork, TaskTerms

MAX_CHARACTERS = 20_000
MAX_OPEN_WORK = 50


def written(context: str, open_work: Sequence[TaskOpenWork]) -> str:
    """What the next agent is told."""
    if not context.strip():
        raise TerretError(Kind.INVALID, "A handoff needs context: what was done, decided and ruled out.")
    lines = [context.strip(), *["\nOpen work:"] * bool(open_work)]
    for number, piece in enumerate(open_work, 1):
        if not piece.work.strip():
            raise TerretError(Kind.INVALID, f"Piece {number} of the open work does not say what is to do.")
        if not piece.verification.strip():
            raise TerretError(
                Kind.INVALID,
                f"The handoff is refused: piece {number} of the open work has no verification criteria. "
                "Say how to tell that it is done.",
            )
        lines.append(f"{number}. {piece.work.strip()}\n   Done when: {piece.verification.strip()}")
    if len(text := "\n".join(lines)) > MAX_CHARACTERS or len(open_work) > MAX_OPEN_WORK:
        raise TerretError(
            Kind.TOO_LARGE, f"A handoff has at most {MAX_CHARACTERS:,} characters and {MAX_OPEN_WORK} pieces of work."
        )
    return text


async def hand_off(change: Change, task: Record, text: str, to: NamedAgent | None, *, by_person: bool) -> None:
    """The caller stops the run. Once that has ended, the queue gives the task to the next agent."""
    if task["status"] != "running" or task["due"] or task["leaving"]:
        raise TerretError(Kind.CONFLICT, f"No agent is at work on {task['id']}, so there is nothing to hand off.")
    if not by_person and task["reassignments"] >= live_settings.current().tasks.reassignments:
        raise TerretError(Kind.CONFLICT, "This task has changed agents as often as it may (tasks.reassignments).")
    terms = TaskTerms.FromString(task["terms"])
    if to:
        allowed = [agent.name for agent in terms.agents]
        if allowed and to.name not in allowed and not by_person:
            # Another could have more tools than those that were chosen for it.
            raise TerretError(Kind.FORBIDDEN, f"This task is only for these agents: {', '.join(allowed)}.")
        del terms.agents[:]
        terms.agents.append(to)
    await change.note(task, "handed_off", text)
    await change.update(
        task,
        leaving="handed_off",
        terms=terms.SerializeToString(),
        reassignments=task["reassignments"] + (not by_person),
    )
