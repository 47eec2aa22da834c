"""What rules keep a call from reaching inside the workspace."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pathspec import PathSpec

from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rules_file import RULES_FILE
from terret.foundation.secrets import folded

MAX_RULES_BYTES = 64 << 10


async def workspace_rules(workspace: Workspace) -> str:
    """The text of .terret/rules.toml. A file that is there but cannot be used stops the run."""
    return configuration_text(workspace, RULES_FILE, MAX_RULES_BYTES, "No call runs")


def configuration_text(workspace: Workspace, name: str, most_bytes: int, consequence: str) -> str:
    """Empty where there is no such file. `consequence` begins the error for one that cannot be used."""

    def unusable(fault: str) -> TerretError:
        return TerretError(Kind.INVALID, f"{consequence} until {name} is mended: it {fault}.")

    path = f"{workspace.origin.root}/{name}"
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise unusable(f"cannot be read ({error.strerror})") from None
    if os.path.realpath(path) != path or (os.path.isfile(path) and status.st_nlink > 1):
        raise unusable("is a link, or is in one, so a command could change it by its other name. Use a plain file")
    if status.st_size > most_bytes:
        raise unusable(f"is over {most_bytes >> 10} KiB")
    data = disk.read_unlinked(path, most_bytes)
    if not os.path.isfile(path) or (status.st_size and not data):
        raise unusable("is not a file that Terret's user may read")
    text = decode(data, name).text
    if printable(text) != text:
        # A rule or a command with a character replaced would silently mean something else.
        raise unusable("is not UTF-8 text. Save it as UTF-8")
    return text


class Limits:
    """The patterns are for `folded` paths, relative to the workspace."""

    def __init__(self, unreadable: Sequence[str] = (), unchangeable: Sequence[str] = ()) -> None:
        self.unreadable, self.unchangeable = list(unreadable), list(unchangeable)
        self._hiding = PathSpec.from_lines("gitignore", unreadable)
        self._freezing = PathSpec.from_lines("gitignore", unchangeable)

    def __bool__(self) -> bool:
        return bool(self.unreadable or self.unchangeable)

    def hides(self, workspace: Workspace, real: str, *, folder: bool = False) -> bool:
        return bool(self.unreadable) and _matches(self._hiding, workspace, real, folder)

    def freezes(self, workspace: Workspace, real: str, *, folder: bool = False) -> bool:
        return bool(self.unchangeable) and _matches(self._freezing, workspace, real, folder)

    def note(self) -> str:
        """For the model, beside a result that the limits may explain."""
        notes = []
        if self.unreadable:
            notes.append(
                f"The user's rules keep these paths from being read: {', '.join(self.unreadable)}. "
                "Where git tracks one, use the git tools, since the shell cannot read that repository's history."
            )
        if self.unchangeable:
            notes.append(f"The user's rules make these paths read-only: {', '.join(self.unchangeable)}.")
        return " ".join(notes)


def _matches(spec: PathSpec[Any], workspace: Workspace, real: str, folder: bool) -> bool:
    top, real = f"{workspace.root}/", workspace.own_name(real)
    return real.startswith(top) and spec.match_file(folded(real[len(top) :]) + "/" * folder)


_current: ContextVar[Limits] = ContextVar("limits")
_NO_LIMITS = Limits()


def current_limits() -> Limits:
    return _current.get(_NO_LIMITS)


@contextmanager
def confined(unreadable: Sequence[str], unchangeable: Sequence[str]) -> Iterator[None]:
    """Applies to the programs that this task runs in the block."""
    token = _current.set(Limits(unreadable, unchangeable) if unreadable or unchangeable else _NO_LIMITS)
    try:
        yield
    finally:
        _current.reset(token)
