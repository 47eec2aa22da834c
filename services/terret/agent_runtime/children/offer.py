"""Which tools a run gains as one of a team, and which its limits take away."""

from terret.agent_runtime.children.delegating import DELEGATE
from terret.agent_runtime.mcp.aliases import PREFIX
from terret.agent_runtime.tools.catalog import TEAM
from terret.agent_runtime.tools.mcp import CALL, SEARCH
from terret.agent_runtime.tools.tasks import HAND_OFF
from terret.agent_runtime.turn import Turn
from terret.foundation import live_settings, tool_names
from terret.v1.approvals_pb2 import ToolLimit
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import Model

# In a smaller window, a chat has better uses for the room, and could not hold several agents' answers.
_LEAST_WINDOW = 16_000


def tools_for(turn: Turn, model: Model) -> tuple[str, ...]:
    may = model.context >= _LEAST_WINDOW and turn.role.depth < live_settings.current().agent.max_depth
    # A trial's run has nobody to ask, and one copy of the workspace to itself.
    delegate = [DELEGATE] * (may and not turn.lease.trial)
    hand_off = [HAND_OFF] * bool(turn.role.task_id and not turn.role.parent_run_id)
    return (*delegate, *hand_off, *(TEAM if turn.view.team else ()))


def narrowed(turn: Turn, tools: list[ToolSpec]) -> list[ToolSpec]:
    """Leaves out what could only be refused. These limits never change in a run, and each call is still checked."""
    return [tool for tool in tools if all(_within(limit, tool.name) for limit in turn.role.limits)]


def _within(limit: ToolLimit, tool: str) -> bool:
    if tool.startswith(PREFIX) or tool in (CALL, SEARCH):
        return any(entry.strip().lower().startswith(("*", "mcp__")) for entry in limit.tools)
    if tool_names.covers(limit.refused_tools, tool):
        return False
    return tool in tool_names.ALWAYS or tool_names.covers(limit.tools, tool)
