"""The pieces that a shell command is read into, and the value of one word."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\$`]|\\.|\$(?="))*)"|\\(.)|([^\s'"\\$`<>()|&;]+)""", re.DOTALL | re.ASCII)
# A file pattern, braces or a home folder, in a word whose quoted pieces are blanked.
_EXPANDS = re.compile(r"[*?]|\[.|\{(?!\})|(?:^|[=:])~", re.DOTALL)


@dataclass(frozen=True)
class Word:
    text: str
    # If not, `text` is as written, and bash may make any number of other words of it.
    known: bool = True


class Role(Enum):
    COMMAND = auto()
    # Its one word is NAME=value.
    VARIABLE = auto()
    # A redirection to a file, or a function's definition. No pattern of words describes it.
    EFFECT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Part:
    role: Role
    text: str
    words: tuple[Word, ...] = ()

    @cached_property
    def program(self) -> str:
        return self.words[0].text.rpartition("/")[2].lower() if self.role is Role.COMMAND else ""

    @cached_property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]


def plain_word(source: str) -> Word | None:
    """Takes the quoting off a word. Gives None for one that holds a substitution, or is not a single word."""
    text, bare, at = [], [], 0
    while at < len(source):
        if not (piece := _PIECE.match(source, at)):
            return None
        single, double, escaped, unquoted = piece.groups()
        if double:
            text.append(re.sub(r'\\([$`"\\])|\\\n', lambda found: found[1] or "", double))
        elif escaped != "\n":
            text.append(single or escaped or unquoted or "")
        bare.append(unquoted or ("" if escaped == "\n" else "_"))
        at = piece.end()
    return Word("".join(text), not _EXPANDS.search("".join(bare)))
