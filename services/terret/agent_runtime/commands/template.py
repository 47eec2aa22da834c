"""Fills in a command's text. It is read once, so nothing in an argument is taken for a placeholder or a shell line."""

import re
import shlex
from collections.abc import Sequence

from terret.foundation.command_files import Definition
from terret.foundation.errors import Kind, TerretError

MAX_SHELL_LINES = 20
MAX_CHARACTERS = 1_000_000
_SHELL = re.compile(r"^```![^\S\n]*\n([^`]{1,20000}?)\n```|(?<![^\s(\[])!`([^`]{1,20000})`", re.MULTILINE)
# `$5.00` and `$1,000` are prices.
_PLACEHOLDER = re.compile(r"(\\)?\$(?:ARGUMENTS\[(\d{1,2})\]|(\d)(?!\w|[.,]\d)|([A-Za-z_]\w*))")
# A quote within a word is an apostrophe.
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


def words_in(arguments: str) -> list[str]:
    return ["".join(groups) for groups in _WORD.findall(arguments)]


class _Filler:
    def __init__(self, definition: Definition, arguments: str) -> None:
        self._arguments, self._names = arguments, definition.argument_names
        self._words = words_in(arguments)
        # Claude Code once counted from $1, and now counts from $0.
        self._first = 0 if any(found[3] == "0" for found in _PLACEHOLDER.finditer(_prose(definition.body))) else 1
        self._room = MAX_CHARACTERS
        self.used = False

    def _words_for(self, found: re.Match[str]) -> Sequence[str] | None:
        """None where it is no placeholder."""
        if found[4] == "ARGUMENTS":
            words = self._words
        elif found[4] and found[4] not in self._names:
            return None
        else:
            index = self._names.index(found[4]) if found[4] else int(found[2] or int(found[3]) - self._first)
            if index < 0:
                return None
            words = self._words[index : index + 1]
        self._room -= sum(map(len, words)) + len(words)
        if self._room < 0:
            raise TerretError(Kind.TOO_LARGE, f"With its arguments it is over {MAX_CHARACTERS:,} characters.")
        return words

    def in_text(self, found: re.Match[str]) -> str:
        if (words := self._words_for(found)) is None:
            return found[0]
        if found[1]:
            return found[0][1:]
        self.used = True
        return self._arguments if found[4] == "ARGUMENTS" else "".join(words)

    def in_shell(self, found: re.Match[str]) -> str:
        quote = _open_quote(found.string[: found.start()])
        # In single quotes, $1 is awk's.
        if found[1] or (quote == "'" and found[3]) or (words := self._words_for(found)) is None:
            return found[0]
        self.used = True
        return f"{quote}{shlex.quote(' '.join(words))}{quote}" if quote else shlex.join(words)


def _prose(body: str) -> str:
    return re.sub(r"'\{[^'\n]*\}'", "", body)


def _open_quote(command: str) -> str:
    quote = ""
    for sign in re.findall(r"""\\.|["']""", command):
        if sign == quote or (quote == "'" and sign == "\\'"):
            quote = ""
        elif not quote and len(sign) == 1:
            quote = sign
    return quote


def fill(definition: Definition, arguments: str) -> tuple[str, list[str]]:
    """The prompt, and the shell lines whose output the model is to have with it."""
    filler, body = _Filler(definition, arguments), definition.body
    pieces, commands, end = [], [], 0
    for found in _SHELL.finditer(body):
        commands.append(command := _PLACEHOLDER.sub(filler.in_shell, (found[1] or found[2]).strip()))
        if len(commands) > MAX_SHELL_LINES:
            raise TerretError(Kind.TOO_LARGE, f"A command has at most {MAX_SHELL_LINES} shell lines.")
        pieces += [_PLACEHOLDER.sub(filler.in_text, body[end : found.start()]), f"(see the result of `{command}`)"]
        end = found.end()
    pieces.append(_PLACEHOLDER.sub(filler.in_text, body[end:]))
    if arguments and not filler.used:
        pieces.append(f"\n\nARGUMENTS: {arguments}")
    return "".join(pieces).strip(), list(dict.fromkeys(commands))
