"""Which slash commands a user has in a workspace."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from terret.agent_runtime.browsing.access import Access
from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import command_files
from terret.foundation.command_files import Definition
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1.commands_pb2 import SlashCommand

FOLDERS = (".terret/commands", ".claude/commands")
MAX_COMMANDS = 1000
OWN = "you"
_MAX_ENTRIES = 20_000


@dataclass(frozen=True)
class Entry:
    name: str
    # OWN, or its file in the workspace.
    source: str
    problem: str = ""


async def entries(pool: Pool, owner: str, access: Access | None) -> list[Entry]:
    """The first of a name is used, so that no repository can take the place of a command of the user's."""
    rows = await pool.fetch("SELECT name FROM slash_commands WHERE owner = $1 ORDER BY name", owner)
    found = [Entry(row["name"], OWN) for row in rows]
    if access and any(os.path.isdir(access.workspace.root / folder) for folder in FOLDERS):
        async with access.reading():
            found += await asyncio.to_thread(_in_workspace, access.workspace)
    first: dict[str, Entry] = {}
    for index, entry in enumerate(found):
        try:
            command_files.check_name(entry.name)
        except TerretError as error:
            found[index] = Entry(entry.name, entry.source, error.message)
        if (used := first.setdefault(entry.name, entry)) is not entry:
            whose = "Your own command" if used.source == OWN else used.source
            found[index] = Entry(entry.name, entry.source, f"{whose} has the same name, and is used instead.")
    return found


def _in_workspace(workspace: Workspace) -> list[Entry]:
    found = []
    for folder in FOLDERS:
        walked = list(islice(_walk(workspace, folder, command_files.MAX_DEPTH), _MAX_ENTRIES + 1))
        files = [printable(path) for path in walked if path.lower().endswith(".md")]
        found += [Entry(command_files.name_for(path[len(folder) :]), path) for path in files[:MAX_COMMANDS]]
        if len(walked) > _MAX_ENTRIES or len(files) > MAX_COMMANDS:
            found.append(Entry("more", folder, f"It has too many files. At most {MAX_COMMANDS:,} commands are read."))
    return found


def _walk(workspace: Workspace, folder: str, depth: int) -> Iterator[str]:
    """A link is followed while it stays in the workspace."""
    with suppress(OSError, TerretError):
        real = workspace.locate(folder).real
        for name in sorted(name for name in os.listdir(real) if not name.startswith(".")):
            is_folder = os.path.isdir(f"{real}/{name}")
            if not current_limits().hides(workspace, f"{real}/{name}", folder=is_folder):
                yield f"{folder}/{name}" + "/" * is_folder
                yield from _walk(workspace, f"{folder}/{name}", depth - 1) if is_folder and depth else ()


async def read(pool: Pool, owner: str, access: Access | None, entry: Entry) -> Definition:
    """A workspace's is read within `access.reading()`."""
    if entry.problem:
        raise TerretError(Kind.INVALID, entry.problem)
    if entry.source == OWN or not access:
        query = "SELECT text FROM slash_commands WHERE owner = $1 AND name = $2"
        text = await pool.fetchval(query, owner, entry.name) or ""
    elif current_limits().hides(access.workspace, access.locate(entry.source).real):
        raise TerretError(Kind.FORBIDDEN, "A rule keeps its file from being read.")
    else:
        text = (await access.workspace.read_text(entry.source)).text
    return command_files.parse(text)


def shown(entry: Entry, definition: Definition) -> SlashCommand:
    return SlashCommand(
        name=entry.name, description=definition.description, argument_hint=definition.argument_hint, source=entry.source
    )
