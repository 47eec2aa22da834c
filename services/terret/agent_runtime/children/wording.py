"""What models and people are told of child agents."""

from collections.abc import Sequence
from html import escape

from terret.agent_runtime.children.state import Child
from terret.agent_runtime.sharing.withholding import without_amounts
from terret.agent_runtime.tools.wording import counted
from terret.foundation.codec import enum_name
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RunStatus

_CHILD = (
    "Another agent gave you this task, and has seen nothing of your work. Your last message is all that it gets, so "
    "put there what you found or did, with the paths and facts that it needs, and whatever failed. Other agents may "
    "be changing the workspace too: keep to your task's files."
)
STILL_WORKING = (
    "Something needs your attention first, and follows this. The agents marked as working go on. Call delegate with "
    "no tasks to wait for them, or with `stop` to end some."
)


def briefing(role: AgentRole) -> list[str]:
    """For the system prompt."""
    agent = role.agent
    own = f'<instructions agent="{escape(agent.name)}">\n{agent.instructions}\n</instructions>'
    return [*[_CHILD] * bool(role.parent_run_id), *[own] * bool(agent.instructions)]


def waiting_for(children: Sequence[Child]) -> str:
    return f"Waiting for {counted(len(children), 'agent')}: {', '.join(child.ref.label for child in children)}"


def failed(child: Child) -> bool:
    return bool(child.finished and child.finished.result.status != RUN_STATUS_COMPLETED)


def report(children: Sequence[Child]) -> str:
    return "\n\n".join(map(_result, children))


def _result(child: Child) -> str:
    head = f'<agent label="{escape(child.ref.label)}"' + (f' name="{child.ref.agent}"' if child.ref.agent else "")
    if not child.finished:
        return f'{head} status="working"/>'
    result, answer = child.finished.result, child.finished.answer
    cost = "unknown" if result.unpriced else f"${result.cost_usd:.4f}"
    lines = [f'{head} status="{enum_name(RunStatus, result.status)}" cost="{cost}">']
    if failed(child):
        # Whoever the parent's session is shared with reads this too.
        lines.append(f"It did not finish. {without_amounts(result.error) or 'It was cancelled.'}")
        answer = answer and f"Its last words: {answer}"
    elif not answer:
        answer = "It ended without an answer."
    lines += [f"Changed files: {', '.join(result.changed_files) or 'none'}", answer]
    # An answer must not pass for another agent's.
    return "\n".join(filter(None, lines)).replace("</agent", "<\\/agent") + "\n</agent>"
