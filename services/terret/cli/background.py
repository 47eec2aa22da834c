"""`terret background`."""

import sys

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import one_line, plain, shorten
from terret.client import Client
from terret.v1 import background_pb2 as pb


def state(command: pb.BackgroundCommand) -> str:
    if command.running:
        return "running"
    return f"exit {command.exit_code}" if command.HasField("exit_code") else command.ending


def subject(command: pb.BackgroundCommand) -> str:
    return shorten(one_line(command.command), 80)


async def commands_of(client: Client, session_id: str) -> list[pb.BackgroundCommand]:
    request = pb.ListBackgroundCommandsRequest(session_id=session_id)
    return list((await client.call(request, pb.BackgroundCommands)).commands)


async def stop_commands(client: Client, session_id: str, command_id: int = 0) -> list[pb.BackgroundCommand]:
    request = pb.StopBackgroundCommandsRequest(session_id=session_id, command_id=command_id)
    return list((await client.call(request, pb.BackgroundCommands)).commands)


def stop_report(stopped: list[pb.BackgroundCommand]) -> list[str]:
    lines = [f"Stopped background command {each.command_id}: {subject(each)}" for each in stopped]
    return lines + set_aside(stopped)


def set_aside(commands: list[pb.BackgroundCommand]) -> list[str]:
    return [
        f"Git settings or hooks appeared while {each.command_id} ran, and were set aside: {one_line(path)}"
        for each in commands
        for path in each.set_aside
    ]


async def list_commands(session_id: str, as_json: bool) -> None:
    async with connect() as client:
        commands = await commands_of(client, session_id)
    rows = [[str(each.command_id), local_time(each.started_at), state(each), subject(each)] for each in commands]
    print_list(commands, ["ID", "STARTED", "STATE", "COMMAND"], rows, "No background commands.", "", as_json)
    for line in set_aside(commands):
        remark(line)


async def print_output(session_id: str, command_id: int) -> None:
    request = pb.ReadBackgroundOutputRequest(session_id=session_id, command_id=command_id)
    end = None
    async with connect() as client:
        while True:
            piece = await client.call(request, pb.BackgroundOutput)
            if piece.offset > request.offset:
                remark(f"[{piece.offset - request.offset:,} bytes are no longer kept.]")
            sys.stdout.write(plain(piece.text))
            # A busy command would never let the reading catch up.
            end = piece.total_bytes if end is None else end
            if not request.offset < piece.next_offset < end:
                return
            request.offset = piece.next_offset


async def stop(session_id: str, command_id: int, as_json: bool) -> None:
    async with connect() as client:
        stopped = await stop_commands(client, session_id, command_id)
    if as_json:
        print_json(stopped)
    else:
        print("\n".join(stop_report(stopped)) or "Nothing was running.")
