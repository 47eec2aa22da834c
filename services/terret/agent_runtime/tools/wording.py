"""Phrases and forms of text for models and people."""

import re
from collections.abc import Sequence

_OUR_TAGS = re.compile(
    r"<(?=\s*/?\s*(message|team|value|post|agent|memories|scratchpad|instructions|note|input|skill|environment|denied"
    r"|summary))",
    re.I,
)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def one_line(text: str, most: int = 100) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def defused(text: str) -> str:
    """It can neither close its frame nor open one that carries more weight."""
    return _OUR_TAGS.sub("&lt;", text)
