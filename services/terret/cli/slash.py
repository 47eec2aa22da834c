"""The chat's slash commands."""

import difflib
import math
import os
import re
from collections.abc import Mapping

from rich.text import Text

from terret.cli.asking import Asking
from terret.cli.conversation import Conversation
from terret.cli.lines import Lines, paragraph
from terret.cli.options import ModeName
from terret.cli.records import price
from terret.cli.text import cost, count, one_line, round_tokens, tokens
from terret.cli.transcript import Transcript
from terret.foundation.errors import Kind, TerretError
from terret.v1.models_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.sessions_pb2 import Session

COMMANDS = {
    "/model": "Choose the model",
    "/mode": "Choose what needs your yes",
    "/cost": "Show the session's tokens and cost",
    "/context": "Show what fills the context",
    "/clear": "Start a new session",
    "/help": "List commands and keys",
    "/exit": "Leave the chat",
}
MODES = {
    ModeName.ASK: "asks before each change",
    ModeName.ACCEPT_EDITS: "edits files, and asks before commands",
    ModeName.ACCEPT_ALL: "does all that stays in the sandbox",
    ModeName.PLAN: "changes nothing, and proposes a plan",
}
_KEYS = {
    "@path": "Attach a file; tab completes",
    "alt-enter": "New line; so does \\ then enter",
    "ctrl-c, esc": "Stop the turn",
    "shift-tab": "Next mode: ask, accept-edits, plan",
    "ctrl-o": "Unfold the latest tool output",
    "↑, ctrl-r": "Recall or search earlier messages",
    "ctrl-g": "Write the message in $EDITOR",
    "ctrl-d": "Leave the chat",
}


def parse(message: str) -> tuple[str, str] | None:
    """The command and its argument. None for a message, which may well begin with a path such as /usr/bin."""
    found = re.fullmatch(r"(/[a-zA-Z]+)(?: +(\S+))?", message)
    if not found:
        return None
    name, argument = found[1].lower(), found[2] or ""
    if name in ("/model", "/mode") or (name in COMMANDS and not argument):
        return name, argument
    # A lone word is a mistyped command, unless it names a folder at the root.
    return None if argument or os.path.exists(found[1]) else ("/exit" if name == "/quit" else name, "")


class SlashCommands:
    def __init__(self, conversation: Conversation, transcript: Transcript, asking: Asking) -> None:
        self._conversation = conversation
        self._transcript = transcript
        self._asking = asking
        self._models: dict[str, str] = {}

    def arguments(self, command: str) -> Mapping[str, str]:
        modes = {str(mode): meaning for mode, meaning in MODES.items()}
        return {"/mode": modes, "/model": self._models}.get(command, {})

    async def load_models(self) -> ListModelsResponse:
        request = ListModelsRequest(local_only=self._conversation.local_only)
        listed = await self._conversation.client.call(request, ListModelsResponse)
        self._models = {"auto": "the router chooses"} | {
            model.name: f"{'local' if model.local else 'cloud'} · {round_tokens(model.context)} · {price(model)}"
            for model in listed.models
        }
        return listed

    async def run(self, name: str, argument: str) -> None:
        match name:
            case "/model":
                await self._model(argument)
            case "/mode":
                await self._mode(argument.lower())
            case "/cost":
                await self._cost()
            case "/context":
                await self._context()
            case "/clear":
                self._clear()
            case "/help":
                self._transcript.show([*self._columns(COMMANDS), Text(), *self._columns(_KEYS)])
            case _:
                close = difflib.get_close_matches(name, COMMANDS, n=1)
                hint = f"Did you mean {close[0]}?" if close else "/help lists them."
                raise TerretError(Kind.INVALID, f"{name} is not a command. {hint}")

    def _columns(self, rows: Mapping[str, str]) -> Lines:
        indent, width = max(map(len, rows)) + 2, self._transcript.page.width
        return [
            line
            for name, text in rows.items()
            for line in paragraph(text, width, mark=f"  {one_line(name):{indent}}", mark_style="cyan")
        ]

    async def _pick(self, title: str, described: Mapping[str, str], current: str) -> str:
        indent = max(map(len, described))
        choices = [(name, f"{name:{indent}}  {text}") for name, text in described.items()]
        return await self._asking.choose(f"{title} (↑ ↓ enter)", choices, expected=True, start=current)

    async def _model(self, name: str) -> None:
        conversation = self._conversation
        listed = await self.load_models()
        for each in listed.problems:
            self._transcript.note(f"{each.provider} could not be asked: {each.problem}", "yellow", "! ")
        name = name or await self._pick("Model", self._models, conversation.model or "auto")
        matches = [name] if name in self._models else [each for each in self._models if name.lower() in each.lower()]
        if len(matches) != 1:
            fix = f"It could be {', '.join(matches)}." if matches else "/model lists them."
            raise TerretError(Kind.NOT_FOUND, f"No model is named {name}. {fix}")
        conversation.model = "" if matches[0] == "auto" else matches[0]
        self._transcript.note(f"Model: {matches[0]} ({self._models[matches[0]]})")

    async def _mode(self, name: str) -> None:
        name = name or await self._pick("Mode", self.arguments("/mode"), self._conversation.mode)
        if name not in MODES:
            raise TerretError(Kind.INVALID, f"{name} is not a mode. The modes are {', '.join(MODES)}.")
        self._conversation.mode = ModeName(name)
        self._transcript.note(f"Mode: {name} ({MODES[ModeName(name)]})")

    async def _cost(self) -> None:
        await self._conversation.refresh()
        session = self._conversation.session
        rows = {"Cost": cost(session), "Tokens": tokens(session), "Session": session.session_id or "not begun"}
        rows["Session"] += f", {count(session.runs, 'run')}" if session.runs else ""
        self._transcript.show(self._columns(rows))

    async def _context(self) -> None:
        await self._conversation.refresh()
        session = self._conversation.session
        if not session.context:
            self._transcript.note("The context is empty: no model has been called yet.")
            return
        width = self._transcript.page.width
        cells = min(width - 4, 40)
        filled = min(math.ceil(cells * session.context_used / session.context), cells)
        about = "about " if session.estimated else ""
        used = f"{about}{session.context_used:,} of {session.context:,} tokens at the latest call"
        lines = [Text.assemble("  ", ("━" * filled, "cyan"), ("─" * (cells - filled), "dim"))]
        lines += paragraph(used, width, mark="  ")
        if parts := {part.name: f"~{part.tokens:,}" for part in session.context_parts}:
            lines += [Text(), *paragraph("The next request, estimated:", width, "dim", "  "), *self._columns(parts)]
        self._transcript.show(lines)

    def _clear(self) -> None:
        earlier = self._conversation.session.session_id
        self._conversation.session = Session()
        self._transcript.note("New session." + (f" The last was {earlier}." if earlier else ""))
