"""/background and /stop."""

import re

from terret.cli import background
from terret.cli.blocks import output_lines
from terret.cli.lines import paragraph
from terret.cli.slash.desk import Desk
from terret.foundation.errors import Kind, TerretError
from terret.v1.background_pb2 import BackgroundOutput, ReadBackgroundOutputRequest

_TAIL_BYTES = 2000


def _number(argument: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", argument):
        raise TerretError(Kind.INVALID, f"{argument} is not a background command's number. /background lists them.")
    return int(argument)


async def show(desk: Desk, argument: str) -> None:
    client, session_id = desk.conversation.client, desk.conversation.session_id
    if argument:
        request = ReadBackgroundOutputRequest(session_id=session_id, command_id=_number(argument), offset=-_TAIL_BYTES)
        tail = await client.call(request, BackgroundOutput)
        lines = paragraph(f"{background.subject(tail.command)} · {background.state(tail.command)}", desk.width, "bold")
        if tail.offset:
            lines += paragraph(f"… more: terret background output {session_id} {argument}", desk.width, "dim", "  ")
        desk.transcript.show(lines + output_lines(tail.text or "(no output)", desk.width))
    elif commands := await background.commands_of(client, session_id):
        rows = {str(each.command_id): f"{background.subject(each)} · {background.state(each)}" for each in commands}
        desk.transcript.show(desk.columns(rows))
        for line in background.set_aside(commands):
            desk.transcript.note(line, "yellow", "! ")
    else:
        desk.transcript.note("No background commands.")


async def stop(desk: Desk, argument: str) -> None:
    conversation = desk.conversation
    stopped = await background.stop_commands(
        conversation.client, conversation.session_id, _number(argument) if argument else 0
    )
    for line in background.stop_report(stopped) or ["No background command was running. To stop a turn, press ctrl-c."]:
        desk.transcript.note(line)
