"""/diff, /undo and /redo."""

from terret.cli.slash.desk import Desk
from terret.cli.undo import diff_report, restoration_report, whole_diff
from terret.foundation.errors import Kind, TerretError
from terret.v1.undo_pb2 import GetDiffRequest, RedoRequest, Restoration, UndoRequest


async def diff(desk: Desk, _: str) -> None:
    conversation = desk.conversation
    request = GetDiffRequest(workspace_id=conversation.workspace.workspace_id, session_id=conversation.session_id)
    desk.transcript.show(diff_report(await whole_diff(conversation.client, request), desk.width))


async def undo(desk: Desk, argument: str) -> None:
    await _restore(desk, UndoRequest(), "/undo", argument)


async def redo(desk: Desk, argument: str) -> None:
    await _restore(desk, RedoRequest(), "/redo", argument)


async def _restore(desk: Desk, request: UndoRequest | RedoRequest, name: str, argument: str) -> None:
    if argument.lower() not in ("", "rest"):
        raise TerretError(Kind.INVALID, f"Use {name} alone, or {name} rest to leave files that were edited since.")
    conversation = desk.conversation
    request.workspace_id, request.session_id = conversation.workspace.workspace_id, conversation.session_id
    request.skip_conflicts = bool(argument)
    done = await conversation.client.call(request, Restoration)
    desk.transcript.show(restoration_report(done, desk.width, skip_hint=f"Use {name} rest"))
