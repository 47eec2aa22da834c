"""Every slash command, and how a message is told from one."""

import asyncio
import difflib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from rich.text import Text

from terret.cli.slash import background, changes, memory, own, research, routing, sessions, settings, skill_use, skills
from terret.cli.slash.desk import Desk
from terret.foundation.command_files import NAME
from terret.foundation.errors import Kind, TerretError

# /help works while Terret is away.
_HELP_SECONDS = 1


class Command(NamedTuple):
    # None for /exit.
    work: Callable[[Desk, str], Awaitable[None]] | None
    meaning: str
    # Where it takes one. Only one that ends in … may have spaces.
    argument: str = ""
    # It neither asks nor disturbs a run, so it need not wait for the turn's end.
    at_once: bool = False


async def _help(desk: Desk, _: str) -> None:
    rows = {
        name + (command.argument and f" [{command.argument}]"): command.meaning for name, command in COMMANDS.items()
    }
    indent = max(map(len, rows))
    with suppress(TerretError, TimeoutError):
        await asyncio.wait_for(own.load(desk), _HELP_SECONDS)
    defined = [*desk.columns(own.help_rows(desk), indent), Text()] if desk.commands else []
    desk.transcript.show([*desk.columns(rows), Text(), *defined, *desk.columns(_KEYS, indent)])


COMMANDS = {
    "/model": Command(settings.model, "Choose the model", "name"),
    "/prefer": Command(routing.prefer, "Let the router choose: cheapest, balanced or best", "aim"),
    "/why": Command(routing.why, "Show why this model was chosen", at_once=True),
    "/rate": Command(routing.rate, "Teach the router: the last answer was good or bad", "rating"),
    "/factual": Command(routing.factual, "Have answers checked against what was read, or no longer"),
    "/local": Command(routing.local, "Keep the rest of the session on local models"),
    "/mode": Command(settings.mode, "Choose what needs your yes", "mode"),
    "/rules": Command(settings.show_rules, "List the rules that apply here", at_once=True),
    "/skills": Command(skills.show, "List skills, and review this workspace's"),
    "/skill": Command(skill_use.use, "Use a skill, or list the active ones", "name message…"),
    "/drop": Command(skill_use.drop, "Drop an active skill", "name…"),
    "/research": Command(research.research, "Research a question, with checked citations", "question…"),
    "/memory": Command(memory.show, "Show the scratchpad and memories, or search them", "words…", at_once=True),
    "/remember": Command(memory.remember, "Store a fact or preference for later sessions", "text…"),
    "/forget": Command(memory.forget, "Delete a memory", "words…"),
    "/cost": Command(settings.show_cost, "Show the session's tokens and cost", at_once=True),
    "/context": Command(settings.show_context, "Show what fills the context", at_once=True),
    "/diff": Command(changes.diff, "Show what this session has changed", at_once=True),
    "/undo": Command(changes.undo, "Take back the latest turn's changes; rest skips conflicts", "rest"),
    "/redo": Command(changes.redo, "Take back the latest undo", "rest"),
    "/background": Command(background.show, "List background commands, or show one's output", "id", at_once=True),
    "/stop": Command(background.stop, "Stop a background command, or all", "id", at_once=True),
    "/compact": Command(sessions.compact, "Replace the history with a summary", "focus…"),
    "/sessions": Command(sessions.switch, "List this folder's sessions, and switch", "id"),
    "/rename": Command(sessions.rename, "Give the session a title", "title…"),
    "/fork": Command(sessions.fork, "Go on in a copy of the session", "title…"),
    "/export": Command(sessions.export, "Save the session as Markdown, or .jsonl", "file…"),
    "/clear": Command(sessions.clear, "Start a new session, and stop background commands"),
    "/help": Command(_help, "List commands and keys", at_once=True),
    "/exit": Command(None, "Leave the chat", at_once=True),
}
MEANINGS = {name: command.meaning for name, command in COMMANDS.items()}
_KEYS = {
    "enter": "Send; during a turn, steer it",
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
    found = re.fullmatch(rf"(/{NAME})(?:\s+(.+))?", message, re.DOTALL)
    if not found:
        return None
    name, argument = found[1].lower(), found[2] or ""
    if command := COMMANDS.get(name):
        fits = command.argument.endswith("…") or len(argument.split()) <= bool(command.argument)
        return (name, argument) if fits else None
    # A lone word is a mistyped command, unless it names a folder at the root.
    return None if argument or os.path.exists(found[1]) else ("/exit" if name == "/quit" else name, "")


async def is_message(desk: Desk, message: str) -> bool:
    """A command that a file defines is one too, since the server expands it."""
    if not (command := parse(message)) or command[0] in COMMANDS:
        return not command
    # Its file may be new.
    with suppress(TerretError, TimeoutError):
        await asyncio.wait_for(own.load(desk), 5 * _HELP_SECONDS)
    return own.is_one(desk, command[0])


def may_steer(message: str) -> bool:
    """What may be a command waits for the turn's end."""
    first = re.match(rf"/{NAME}(?!\S)", message)
    return not (parse(message) or (first and first[0].lower() not in COMMANDS and not os.path.exists(first[0])))


def first_at_once(messages: list[str]) -> int | None:
    """The place of the first command that may run during a turn. /exit never passes what was typed before it."""
    for index, message in enumerate(messages):
        name = (parse(message) or [""])[0]
        if name in COMMANDS and COMMANDS[name].at_once and not (index and name == "/exit"):
            return index
    return None


def arguments(desk: Desk, command: str) -> Mapping[str, str]:
    """What completion offers."""
    offers = {
        "/mode": settings.modes(desk),
        "/model": desk.models,
        "/prefer": routing.PREFERENCES,
        "/rate": routing.RATINGS,
    }
    return {**offers, "/skill": desk.skills, "/drop": skill_use.in_use(desk)}.get(command, {})


async def run(desk: Desk, name: str, argument: str) -> None:
    if name not in COMMANDS:
        close = difflib.get_close_matches(name, [*COMMANDS, *desk.commands], n=1)
        hint = f"Did you mean {close[0]}?" if close else "/help lists them."
        raise TerretError(Kind.INVALID, f"{name} is not a command. {hint}")
    if work := COMMANDS[name].work:
        await work(desk, argument)
