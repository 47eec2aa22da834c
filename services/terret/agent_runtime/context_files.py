"""Reads the files that reach the model without a tool call. The user's rules hold for them too."""

from terret.agent_runtime.images import ImageFile, read_text_or_image
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.workspace import TextFile
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_READ, VERDICT_ASK, VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest


async def read_for_context(turn: Turn, path: str, *, named_by_user: bool) -> TextFile | ImageFile:
    """A rule that asks is answered by the user having named the file. One that denies never is."""
    workspace, lease = turn.workspace, turn.lease
    file = await read_text_or_image(workspace, path)
    call = CheckCallRequest(
        session_id=turn.rule_session_id,
        workspace_id=turn.rule_workspace_id,
        mode=lease.mode,
        local_only=lease.local_only,
        intent=Intent(tool="read_file", access=ACCESS_READ, paths=workspace.named_paths(path, workspace.locate(path))),
        workspace_rules=await workspace_rules(workspace),
    )
    judged = await turn.call(JudgeCallRequest(call=call), Explanation)
    if judged.verdict == VERDICT_DENY or (judged.verdict == VERDICT_ASK and not named_by_user):
        raise TerretError(Kind.FORBIDDEN, judged.reason)
    return file
