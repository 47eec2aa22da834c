"""Tells a model that can delegate which named agents there are, and how each has done."""

import hashlib
from dataclasses import replace

from terret.agent_runtime.agents import library, records
from terret.agent_runtime.context_files import read_for_context
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.workspace.workspace import TextFile
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.events_pb2 import AgentsListed, Event

_DESCRIPTION_CHARACTERS = 400
_LISTING_CHARACTERS = 12_000
_PROBLEMS = 5


async def agents_of(turn: Turn, problems: list[str]) -> list[NamedAgent]:
    # A clone may lack the files, or have some that an agent wrote.
    turn = replace(turn, workspace=turn.workspace.origin)

    async def read(path: str) -> str:
        # What a rule keeps from the model must not reach it as an agent's instructions.
        if not isinstance(file := await read_for_context(turn, path, named_by_user=False), TextFile):
            raise TerretError(Kind.INVALID, "It is an image, not text.")
        return file.text

    lease = turn.lease
    return await through_outages(
        lambda: library.available(turn.pool, lease.owner, lease.workspace_id, turn.workspace, problems, read)
    )


async def to_append(turn: Turn, limit: int) -> list[Event]:
    """The prefix is frozen, so the list is appended: at first, and when it or the agents' order of merit changes."""
    view = turn.view
    if not (turn.lease.has_agents or view.agents_listed or library.has_folders(turn.workspace.origin)):
        return []
    problems: list[str] = []
    agents = sorted(await agents_of(turn, problems), key=lambda agent: -agent.record.low - agent.record.high)
    if len(problems) > _PROBLEMS:
        problems[_PROBLEMS:] = [f"{len(problems) - _PROBLEMS} more agents were skipped. See `terret agents list`."]
    if any(agent.untrusted_model for agent in agents):
        problems.append("This workspace's agents do not get the models that they prefer. See `terret agents trust`.")
    events = [notice(text) for text in problems if text not in view.notices]
    known = repr([(agent.name, agent.description) for agent in agents])
    digest = hashlib.sha256(known.encode()).hexdigest() if agents else ""
    if digest != view.agents_listed:
        text = _listing(agents, min(limit // 2, _LISTING_CHARACTERS))
        events.append(Event(agents_listed=AgentsListed(digest=digest, text=f"<note>{text}</note>")))
    return events


def _listing(agents: list[NamedAgent], room: int) -> str:
    if not agents:
        return "There are no named agents any more."
    lines = ["Named agents for delegate, most reliable first. Name one where it suits the task."]
    for place, agent in enumerate(agents):
        about = agent.description
        about = about if len(about) <= _DESCRIPTION_CHARACTERS else f"{about[:_DESCRIPTION_CHARACTERS]}…"
        line = f"- {agent.name}: {about.replace('</note', '')} ({records.in_words(agent.record)})"
        if (room := room - len(line)) < 0:
            return "\n".join([*lines, f"{len(agents) - place} more are left out for room. The user can name them."])
        lines.append(line)
    return "\n".join(lines)
