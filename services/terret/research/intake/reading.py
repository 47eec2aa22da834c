"""What every reader gives."""

import html
import re
from dataclasses import dataclass, field

from terret.foundation.errors import Kind, TerretError
from terret.v1.research_parts_pb2 import Work

MAX_CHARACTERS = 5_000_000
_MAX_FIELD_CHARACTERS = 1000
_LINE_END = re.compile(r"\r\r\n|\r\n?|[\f\v\x85\u2028\u2029]")
# With a terminal's colour codes, which saved output has.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ufeff\ufffe\uffff\ud800-\udfff]")
_REFERENCE = re.compile(r"&#(?:x[0-9a-f]{1,8}|[0-9]{1,10});?", re.I)


@dataclass
class Reading:
    # Each page of a PDF ends with a form feed, and no other text has one.
    text: str
    work: Work = field(default_factory=Work)
    # What of the file is missing from `text`, for the user.
    note: str = ""


def unreadable(reason: str) -> TerretError:
    return TerretError(Kind.INVALID, reason)


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"Its text is over {MAX_CHARACTERS:,} characters. Split it.")


def tidy(text: str) -> str:
    """The same words give the same text, whichever system saved them."""
    return _UNSEEN.sub("", _LINE_END.sub("\n", text)).strip()


def without_control_references(markup: str) -> str:
    """lxml reads `&#27;`, and then refuses any change to the text that holds it."""
    return _REFERENCE.sub(lambda found: html.escape(html.unescape(found[0]).replace("\f", " ")), markup)


def field_of(text: str) -> str:
    """A title or a name, on one line."""
    line = " ".join(tidy(text).split())
    return line if len(line) <= _MAX_FIELD_CHARACTERS else line[: _MAX_FIELD_CHARACTERS - 1] + "…"
