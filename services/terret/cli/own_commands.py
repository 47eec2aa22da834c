"""Lists and adds the slash commands that Markdown files define."""

import os
from pathlib import Path

from terret.cli.connection import connect, start_and_connect
from terret.cli.listing import print_list, remark
from terret.cli.mcp import place
from terret.cli.text import one_line, shorten
from terret.cli.text_files import read_text
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1 import commands_pb2 as pb


def read_regular(path: Path, most_bytes: int = 1 << 20) -> str:
    """For a file that was found in a folder, where a pipe of that name would never end."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise TerretError(Kind.INVALID, f"{path.name} is not a file.")
    return read_text(path, most_bytes)


async def all_commands(client: Client, workspace_id: str = "") -> list[pb.SlashCommand]:
    listed = client.pages(pb.ListCommandsRequest(workspace_id=workspace_id))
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
    request = pb.AddCommandRequest(name=name or path.name, text=read_regular(path), replace=replace)
    async with await start_and_connect() as client:
        added = await client.call(request, pb.SlashCommand)
    print(one_line(f"Added /{added.name}: {added.description}"))


async def remove(name: str) -> None:
    async with connect() as client:
        removed = await client.call(pb.RemoveCommandRequest(name=name), pb.SlashCommand)
    print(one_line(f"Removed /{removed.name}."))
