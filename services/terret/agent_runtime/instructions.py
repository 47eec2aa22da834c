"""Finds AGENTS.md and CLAUDE.md files.

A subfolder's is appended when the agent first works in or below that folder, and an edited one at the next turn.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import PurePosixPath

from terret.agent_runtime.context_files import read_for_context
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import TextFile
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import CONTEXT_KIND_INSTRUCTIONS, ContextAdded, Event

# The first that a folder has is the one used.
NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD")
# Stands for the user's own file, and cannot be a path in a workspace.
USERS_OWN = "/user/AGENTS.md"


@dataclass(frozen=True)
class Instructions:
    path: str
    data: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def framed(self, limit: int, problems: list[Event]) -> str:
        """As the model is given it."""
        path, size, content = self.path, len(self.data), self.data[:limit].decode(errors="ignore")
        if size > limit:
            content += f"\n[Cut at {limit:,} of {size:,} bytes. The file has more.]"
            problems.append(notice(f"{path} has {size:,} bytes. The model is given the first {limit:,}."))
        source = 'from="the user"' if path == USERS_OWN else f'path="{escape(path)}"'
        return f"<instructions {source}>\n{content}\n</instructions>"

    def as_event(self, limit: int, problems: list[Event]) -> Event:
        text = self.framed(limit, problems)
        added = ContextAdded(kind=CONTEXT_KIND_INSTRUCTIONS, path=self.path, text=text, digest=self.digest)
        return Event(context_added=added)


async def _screened(turn: Turn, path: str, content: str) -> Instructions:
    await turn.writer.screen(("An instruction file", f"{path}\n{content}"))
    return Instructions(path, "\n".join(content.splitlines()).strip().encode(errors="replace"))


async def users_instructions(turn: Turn, problems: list[Event]) -> Instructions | None:
    """What the user wants in every workspace, from Terret's home. That is the first user's, and private to them."""
    if turn.workspace.guest:
        return None
    for file in (paths.home() / name for name in NAMES):
        try:
            return await _screened(turn, USERS_OWN, printable(decode(file.read_bytes(), file.name).text))
        except FileNotFoundError:
            continue
        except (OSError, TerretError) as error:
            problems.append(notice(f"{file} was not used, as it cannot be read as text: {error}"))
    return None


async def folder_instructions(turn: Turn, folder: str, problems: list[Event]) -> Instructions | None:
    for path in (str(PurePosixPath(folder, name)) for name in NAMES):
        if not os.path.lexists(f"{turn.workspace.root}/{path}"):
            continue
        try:
            file = await read_for_context(turn, path, named_by_user=False)
            if isinstance(file, TextFile):
                return await _screened(turn, path, file.text)
            problems.append(notice(f"{path} was not used. It is an image, not text."))
        except TerretError as error:
            if error.kind is not Kind.NOT_FOUND:
                problems.append(notice(f"{path} was not used. {error.message}"))
    return None


async def instructions_for(turn: Turn, folders: Iterable[str], problems: list[Event]) -> list[Instructions]:
    """The files that the model lacks for these folders and those above them, outermost first."""
    lacking = []
    for folder in map(PurePosixPath, folders):
        for name in map(str, [*reversed(folder.parents), folder]):
            if name in turn.visited or name == ".":
                continue
            turn.visited.add(name)
            found = await folder_instructions(turn, name, problems)
            if found and turn.view.instructions.get(found.path) != found.digest:
                lacking.append(found)
    return lacking
