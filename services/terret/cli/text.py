"""Makes outside text safe for a terminal, and words figures. It imports nothing heavy."""

import re
from typing import Protocol

from terret.foundation.errors import TerretError
from terret.foundation.wording import count as count

# Control characters but for tab and newline, line separators, and what reorders text.
_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
CONTROL = re.compile(f"[{_CONTROLS}]")
_ESCAPE_OR_CONTROL = re.compile(rf"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[{_CONTROLS}]")
# Python calls these printable, but they leave no mark.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def plain(text: str) -> str:
    """Drops escape sequences and control characters."""
    return _ESCAPE_OR_CONTROL.sub("", text)


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def is_hidden(character: str) -> bool:
    return character not in "\t\n" and (not character.isprintable() or bool(_BLANK.match(character)))


def visible(text: str) -> str:
    """Spells out every character that cannot be seen, for text that a person must judge."""
    return "".join(char.encode("unicode_escape").decode() if is_hidden(char) else char for char in text)


def well_formed(text: str) -> str:
    """Replaces the bytes of an argument or a paste that were not UTF-8."""
    return re.sub(r"[\ud800-\udfff]", "\ufffd", text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def round_tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    value, unit = (number / 1000, "k") if number < 999_950 else (number / 1_000_000, "M")
    return f"{value:.1f}".removesuffix(".0") + unit


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


class Costing(Protocol):
    cost_usd: float
    estimated: bool
    unpriced: bool


class Spending(Costing, Protocol):
    input_tokens: int
    output_tokens: int


def tokens(spent: Spending) -> str:
    return f"{spent.input_tokens:,} in, {spent.output_tokens:,} out{' (estimated)' if spent.estimated else ''}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def cost(spent: Costing) -> str:
    if spent.unpriced and not spent.cost_usd:
        return "price unknown"
    about = "~" if spent.estimated and spent.cost_usd else ""
    return about + dollars(spent.cost_usd) + (" + unpriced calls" if spent.unpriced else "")


def explain(error: Exception) -> str:
    if isinstance(error, TerretError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"A fault in Terret itself: {error!r}. With TERRET_DEBUG=1 it prints a traceback to report."
