"""The pieces of Markdown that the pages share."""

import re
from collections.abc import Iterable, Sequence


def document(title: str, source: str, blocks: Iterable[str]) -> str:
    heading = f"<!-- `make generate` writes this page from {source}. Do not edit it. -->\n\n# {title}"
    return "\n\n".join(block.strip() for block in (heading, *blocks) if block) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *lines]) if lines else ""


def prose(text: str) -> str:
    """Plain text with `code` spans, on one line. Outside the spans, what Markdown would act on is escaped."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([<*\\])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
