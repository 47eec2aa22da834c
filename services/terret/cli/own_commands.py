"""Lists and adds the slash commands that Markdown files define."""

import json
from pathlib import Path

from terret.cli.connection import connect, pages, start_and_connect
from terret.cli.listing import print_list, remark
from terret.cli.mcp import place
from terret.cli.text import one_line, shorten
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1 import commands_pb2 as pb


def read_text(path: Path, most_bytes: int = 1 << 20) -> str:
    try:
        if path.exists() and not path.is_file():
            raise TerretError(Kind.INVALID, f"{path.name} is not a file.")
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{path.name} cannot be read: {error.strerror}.") from None
    if len(data) > most_bytes:
        raise TerretError(Kind.TOO_LARGE, f"{path.name} is over {most_bytes >> 20} MiB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise TerretError(Kind.INVALID, f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


async def all_commands(client: Client, workspace_id: str = "") -> list[pb.SlashCommand]:
    listed = pages(client, pb.ListCommandsRequest(workspace_id=workspace_id), pb.SlashCommands)
    return [command async for page in listed for command in page.commands]


async def show_all(workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        found = await all_commands(client, await place(client, workspace))
    rows = [
        [f"/{each.name} {each.argument_hint}", each.source, shorten(each.description, 70)]
        for each in found
        if not each.problem
    ]
    none = "There is no slash command. Add one with `terret commands add`, or in .terret/commands."
    print_list(found, ["COMMAND", "FROM", "DESCRIPTION"], rows, none, "", as_json)
    for each in found:
        if each.problem:
            remark(one_line(f"Skipped {each.source}. {each.problem}"))


async def add(file: str, name: str, replace: bool) -> None:
    path = Path(file).expanduser()
    request = pb.AddCommandRequest(name=name or path.name, text=read_text(path), replace=replace)
    async with await start_and_connect() as client:
        added = await client.call(request, pb.SlashCommand)
    print(one_line(f"Added /{added.name}: {added.description}"))


async def remove(name: str) -> None:
    async with connect() as client:
        removed = await client.call(pb.RemoveCommandRequest(name=name), pb.SlashCommand)
    print(one_line(f"Removed /{removed.name}."))
