"""The slash commands about the session. A run that they leave in `Conversation.recent` is shown next."""

import os

from terret.cli.background import stop_commands, stop_report
from terret.cli.export import names_json, save
from terret.cli.listing import local_time
from terret.cli.slash.desk import Desk
from terret.cli.text import count, one_line
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import sessions_pb2 as pb
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RunStatus
from terret.v1.runs_pb2 import Run


async def compact(desk: Desk, focus: str) -> None:
    conversation = desk.conversation
    request = pb.CompactSessionRequest(session_id=conversation.session_id, focus=focus)
    conversation.recent = [await conversation.client.call(request, Run)]


async def rename(desk: Desk, title: str) -> None:
    conversation = desk.conversation
    request = pb.RenameSessionRequest(session_id=conversation.session_id, title=title)
    if not title:
        request.title = await desk.asking.text("Title", expected=True, start=one_line(conversation.session.title))
    if request.title:
        conversation.session.title = (await conversation.client.call(request, pb.Session)).title
        desk.transcript.note(f"Renamed: {conversation.session.title}")


async def fork(desk: Desk, title: str) -> None:
    conversation = desk.conversation
    origin = conversation.session_id
    copy = await conversation.client.call(pb.ForkSessionRequest(session_id=origin, title=title), pb.Session)
    conversation.session = copy
    desk.transcript.note(f'Now in the copy, "{copy.title}". Both share the files. /sessions goes back.')
    await conversation.refresh()


async def switch(desk: Desk, session_id: str) -> None:
    conversation = desk.conversation
    current = conversation.session.session_id
    if not session_id:
        request = pb.ListSessionsRequest(workspace_id=conversation.workspace.workspace_id)
        page = await conversation.client.call(request, pb.ListSessionsResponse)
        if not page.sessions:
            desk.transcript.note("This folder has no session yet.")
            return
        if page.next_cursor:
            desk.transcript.note("These are the latest. `terret sessions list` has more, for /sessions ID.")
        labels = {each.session_id: _label(each, each.session_id == current) for each in page.sessions}
        session_id = await desk.pick("Session", labels, current if current in labels else next(iter(labels)))
    if session_id != current:
        await conversation.take_up(session_id)
    desk.transcript.note(f"Session: {conversation.session.title} ({session_id})")


def _label(session: pb.Session, current: bool) -> str:
    state = "" if session.status == RUN_STATUS_COMPLETED else enum_name(RunStatus, session.status)
    marks = "".join(f"[{mark}] " for mark in ("this one" * current, state) if mark)
    return f"{local_time(session.updated_at)}  {count(session.runs, 'run'):>8}  {marks}{one_line(session.title)}"


async def export(desk: Desk, name: str) -> None:
    session_id = desk.conversation.session_id
    path = os.path.abspath(os.path.expanduser(name.strip("\"'") or f"{one_line(session_id)}.md"))
    try:
        await save(desk.conversation.client, session_id, path, names_json(path), replace=False)
    except FileExistsError:
        raise TerretError(Kind.CONFLICT, f"{path} exists. Give /export another name.") from None
    desk.transcript.note(f"Exported to {path}")


async def clear(desk: Desk, _: str) -> None:
    earlier = desk.conversation.session.session_id
    try:
        for line in stop_report(await stop_commands(desk.conversation.client, earlier)) if earlier else ():
            desk.transcript.note(line)
    except TerretError as error:
        # A session that was deleted elsewhere has none left.
        if error.kind is not Kind.NOT_FOUND:
            raise
    desk.conversation.session = pb.Session()
    desk.transcript.note("New session." + (f" The last was {earlier}." if earlier else ""))
