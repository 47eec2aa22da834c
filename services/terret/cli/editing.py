"""Lets a person change a call's arguments, or a proposal's text, before approving it."""

import asyncio
import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from terret.cli.terminal import Terminal, find_terminal
from terret.cli.text import is_hidden
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import Approval

if TYPE_CHECKING:
    from terret.cli.asking import Asking

# The argument that is edited as plain text. Any other tool's are edited as JSON.
_TEXT = {"write_file": "content", "edit_file": "new"}


class Edit:
    """Keeps what the person wrote, so that an edit that is refused can be put right."""

    def __init__(self, approval: Approval) -> None:
        self._arguments = json.loads(approval.edited_arguments or approval.arguments or "{}")
        name = "command" if approval.intent.command else _TEXT.get(approval.intent.tool, "")
        value = self._arguments.get(name)
        # JSON spells out what cannot be seen in a command.
        unseen = name == "command" and any(map(is_hidden, str(value)))
        self._name = name if isinstance(value, str) and not unseen else ""
        self._original = value if self._name else json.dumps(self._arguments, indent=2, ensure_ascii=unseen)
        self.text: str = self._original

    @property
    def in_place(self) -> bool:
        return self._name == "command"

    async def ask(self, asking: "Asking") -> str:
        """Gives the new arguments as JSON, or "" if the person thought better of it."""
        if self.in_place:
            text = await asking.text("Edit the command. Enter runs it, esc goes back.", expected=True, start=self.text)
            self.text = text or self.text
            return self._as_json() if text else ""
        from prompt_toolkit.application import in_terminal

        async with in_terminal():
            return await self.in_editor(asking.terminal)

    async def in_editor(self, terminal: Terminal | None) -> str:
        """Leaving the editor without a change approves nothing."""
        suffix = re.search(r"\.\w{1,10}$|$", str(self._arguments.get("path", "")) if self._name else ".json")
        name = f"{self._name or 'arguments'}{suffix[0] if suffix else ''}"
        text = await _edit_file(name, self.text, self._original, terminal)
        if text is None:
            return ""
        self.text = text
        return "" if text == self._original else self._as_json()

    def _as_json(self) -> str:
        if self._name:
            return json.dumps(self._arguments | {self._name: self.text}, ensure_ascii=False)
        if not self.text.strip():
            raise TerretError(Kind.INVALID, "The arguments are empty. They must be a JSON object.")
        return self.text


async def edit_proposal(text: str, file_name: str) -> str:
    """Gives "" if the person changed nothing, or emptied the file."""
    edited = await _edit_file(re.sub(r"[^\w.]|^\.|^$", "_", file_name), text, text, find_terminal())
    return edited if edited and edited.strip() and edited != text else ""


@contextmanager
def kept_on_error(edit: str, suffix: str) -> Iterator[None]:
    """Saves an edit that is refused, and says where."""
    try:
        yield
    except TerretError as error:
        with tempfile.NamedTemporaryFile("wb", prefix="terret-edit-", suffix=suffix, delete=False) as file:
            file.write(edit.encode())
        raise TerretError(error.kind, f"{error.message} Your edit is in {file.name}.") from None


async def _edit_file(name: str, start: str, original: str, terminal: Terminal | None) -> str | None:
    """Gives None where the editor was left with an error, which is how one aborts."""
    with tempfile.TemporaryDirectory(prefix="terret-") as folder:
        path = Path(folder, name)
        path.write_bytes(start.encode(errors="replace"))
        if await _run_editor(path, terminal):
            return None
        try:
            text = path.read_bytes().decode()
        except UnicodeDecodeError:
            raise TerretError(Kind.INVALID, "The edit is not UTF-8. Save it as UTF-8.") from None
    # Editors add these by themselves.
    if not original.startswith("\ufeff"):
        text = text.removeprefix("\ufeff")
    if "\r" not in original:
        text = text.replace("\r\n", "\n")
    if not original.endswith("\n"):
        text = text.removesuffix("\n")
    return text


async def _run_editor(path: Path, terminal: Terminal | None) -> int:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    keyboard, display = terminal or (None, None)
    try:
        process = await asyncio.create_subprocess_exec(*shlex.split(editor), path, stdin=keyboard, stdout=display)
    except (OSError, ValueError):
        raise TerretError(Kind.INVALID, f"The editor, {editor}, would not start. Set EDITOR to yours.") from None
    try:
        return await process.wait()
    finally:
        # The request may be answered elsewhere meanwhile, but the terminal is still the editor's.
        await process.wait()
