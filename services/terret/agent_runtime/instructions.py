"""Finds AGENTS.md and CLAUDE.md files."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import PurePosixPath

from terret.agent_runtime.context_files import read_for_context
from terret.agent_runtime.turn import Turn, notice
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
    # As the model is given it.
    text: str
    digest: str

    def as_event(self) -> Event:
        added = ContextAdded(kind=CONTEXT_KIND_INSTRUCTIONS, path=self.path, text=self.text, digest=self.digest)
        return Event(context_added=added)


def _framed(path: str, content: str, limit: int, problems: list[Event]) -> Instructions:
    content = "\n".join(content.splitlines()).strip()
    data = content.encode(errors="replace")
    if len(data) > limit:
        content = (
            f"{data[:limit].decode(errors='ignore')}\n[Cut at {limit:,} of {len(data):,} bytes. The file has more.]"
        )
        problems.append(notice(f"{path} has {len(data):,} bytes. The model is given the first {limit:,}."))
    source = 'from="the user"' if path == USERS_OWN else f'path="{escape(path)}"'
    return Instructions(path, f"<instructions {source}>\n{content}\n</instructions>", hashlib.sha256(data).hexdigest())


def users_instructions(limit: int, problems: list[Event]) -> Instructions | None:
    """What the user wants in every workspace, from Terret's home."""
    for file in (paths.home() / name for name in NAMES):
        try:
            return _framed(USERS_OWN, file.read_text("utf-8-sig"), limit, problems)
        except FileNotFoundError:
            continue
        except (OSError, UnicodeDecodeError) as error:
            problems.append(notice(f"{file} was not used, as it cannot be read as UTF-8 text: {error}"))
    return None


async def folder_instructions(turn: Turn, folder: str, limit: int, problems: list[Event]) -> Instructions | None:
    for path in (str(PurePosixPath(folder, name)) for name in NAMES):
        try:
            file = await read_for_context(turn, path, named_by_user=False)
            return _framed(path, file.text, limit, problems)
        except TerretError as error:
            if error.kind is not Kind.NOT_FOUND:
                problems.append(notice(f"{path} was not used. {error.message}"))
    return None


async def instructions_for(turn: Turn, folders: Iterable[str], limit: int) -> list[Event]:
    """The files that the model lacks for these folders and those above them, outermost first."""
    events: list[Event] = []
    for folder in map(PurePosixPath, folders):
        for name in map(str, [*reversed(folder.parents), folder]):
            if name in turn.visited or name == ".":
                continue
            turn.visited.add(name)
            found = await folder_instructions(turn, name, limit, events)
            if found and turn.view.instructions.get(found.path) != found.digest:
                events.append(found.as_event())
    return events
