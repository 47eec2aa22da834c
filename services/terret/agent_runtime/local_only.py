"""Brings a run into line with its session's label. The writer sets that, as it stores what calls for it."""

from dataclasses import replace

from terret.agent_runtime.mcp.connections import stop_where
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, note, notice
from terret.agent_runtime.workspace import background
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.foundation.rules_file import by_rules_file
from terret.v1.approvals_pb2 import LabelSessionRequest, LabelSessionResponse


async def check_privacy(turn: Turn) -> None:
    """Comes before each choice, model call and tool call, since the settings and the rules can change at any time."""
    if not turn.lease.local_only:
        await turn.writer.screen(reason=by_rules_file(await workspace_rules(turn.workspace)))
    await seal(turn)


async def seal(turn: Turn) -> None:
    """Closes what the session had open before its label. It is safe to repeat, so each worker does it once."""
    view, lease = turn.view, turn.lease
    if turn.sealed or not lease.local_only:
        return
    if not turn.workspace.local_only:
        turn.workspace = replace(turn.workspace, local_only=True)
    await stop_where(lambda each: each.site.workspace.session_id == lease.session_id and not each.server.local)
    connected = [command for command in background.commands(lease.session_id) if command.running and command.connected]
    if connected:
        await background.stop(connected)
        numbers = listed([str(command.number) for command in connected])
        text = f"The session is local-only now, so its background commands with the network were stopped: {numbers}."
        # A note after the model's last word would ask it for another.
        working = view.run.requests and not view.run.last_word
        await turn.writer.append(notice(text), *([note(text)] if working else []))
    if view.asked_before_label:
        await turn.call(LabelSessionRequest(session_id=turn.rule_session_id), LabelSessionResponse)
    turn.sealed = True
