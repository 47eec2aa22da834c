"""Completes slash commands, their arguments, and @paths."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from terret.cli.text import one_line

_MENTION = re.compile(r'(?:^|\s)@("[^"\n]*|[^\s"]*)\Z')
_NOT_SEARCHED = {"node_modules", "__pycache__", "venv", "target", "dist", "build"}
# A search by name looks at this many files, the shallowest first. Typing a folder's path reaches any other.
_SEARCHED = 20_000
_FRESH_SECONDS = 10
_SUGGESTIONS = 50


class ChatCompleter(Completer):
    def __init__(
        self,
        commands: Callable[[], Mapping[str, str]],
        arguments: Callable[[str], Mapping[str, str]],
        folder: Path | None,
    ) -> None:
        """Commands and arguments come with their descriptions. `folder` is None where the workspace is not here."""
        self._commands = commands
        self._arguments = arguments
        self._folder = folder
        self._files: list[str] = []
        self._stale_at = 0.0

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if found := re.fullmatch(r"(/[\w.:-]*)(?: +(\S*))?", before):
            command, argument = found.groups()
            known = self._commands() if argument is None else self._arguments(command)
            typed = command if argument is None else argument
            for name, description in known.items():
                # A command in a subfolder also goes by its file's name.
                spellings = name.lower(), name.lower().replace(":", "/")
                if any(typed.lower() in each for each in spellings) and name == one_line(name):
                    yield Completion(name, -len(typed), display_meta=description)
        elif self._folder and (found := _MENTION.search(before[-1000:])):
            for path in self._paths(self._folder, found[1].removeprefix('"')):
                # A folder's quote stays open, for the rest of the path.
                text = path if " " not in path else f'"{path}' if path.endswith("/") else f'"{path}"'
                yield Completion(text if path.endswith("/") else f"{text} ", -len(found[1]), display=path)

    def _paths(self, root: Path, typed: str) -> list[str]:
        parent, slash, start = typed.rpartition("/")
        paths = [
            path
            for path in _entries(root, parent + slash, hidden=start.startswith("."))
            if path.lower().startswith(typed.lower())
        ]
        if typed:
            if time.monotonic() > self._stale_at:
                self._files, self._stale_at = _walk(root), time.monotonic() + _FRESH_SECONDS
            paths += [path for path in self._files if typed.lower() in path.lower()][:_SUGGESTIONS]
        return list(dict.fromkeys(paths))


def _entries(root: Path, folder: str, *, hidden: bool) -> list[str]:
    """Folders end with a slash. A name that would not show as it is, is left out."""
    with suppress(OSError, ValueError), os.scandir(root / folder) as entries:
        return sorted(
            folder + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
            for entry in entries
            if entry.name.isprintable() and '"' not in entry.name and (hidden or not entry.name.startswith("."))
        )
    return []


def _walk(root: Path) -> list[str]:
    files: list[str] = []
    folders, seen = deque([""]), 0
    while folders and seen < _SEARCHED:
        for path in _entries(root, folders.popleft(), hidden=False):
            seen += 1
            if not path.endswith("/"):
                files.append(path)
            elif Path(path).name not in _NOT_SEARCHED:
                folders.append(path)
    return files
