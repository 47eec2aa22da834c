"""Styled lines. Outside text goes in as `Text`, never as a string that Rich would read markup in."""

from typing import Protocol, TextIO

from rich.cells import chop_cells
from rich.console import Console, RenderableType
from rich.text import Text

from terret.cli.text import plain

Lines = list[Text]

# However deep the indent, text keeps this many columns.
_NARROWEST = 8
_MEASURER = Console(tab_size=4)


class Page(Protocol):
    """Where finished lines go."""

    @property
    def width(self) -> int: ...

    def print(self, lines: Lines) -> None: ...


class FilePage:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._console = Console(file=file)

    @property
    def width(self) -> int:
        # A log's reader wraps lines, and a search should find them whole.
        return self._console.width if self._file.isatty() else 10_000

    def print(self, lines: Lines) -> None:
        self._file.write(to_ansi(self._console, lines))
        self._file.flush()


def to_ansi(console: Console, lines: Lines) -> str:
    with console.capture() as capture:
        for line in lines:
            console.print(line, soft_wrap=True)
    return capture.get()


def wrap(text: Text, width: int) -> Lines:
    """Breaks prose between words."""
    lines = list(text.wrap(_MEASURER, max(width, _NARROWEST), overflow="fold", tab_size=4))
    for line in lines:
        line.rstrip()
    return lines


def rendered(block: RenderableType, width: int) -> Lines:
    rows = _MEASURER.render_lines(block, _MEASURER.options.update_width(max(width, _NARROWEST)), pad=False)
    return [Text.assemble(*((segment.text, segment.style or "") for segment in row)) for row in rows]


def fold(line: Text, width: int) -> Lines:
    """Breaks one line of code at the edge, and keeps every character."""
    line.expand_tabs(4)
    offsets, end = [], 0
    for piece in chop_cells(line.plain, max(width, _NARROWEST))[:-1]:
        end += len(piece)
        offsets.append(end)
    return list(line.divide(offsets))


def clip(line: Text, width: int) -> Text:
    line.expand_tabs(4)
    line.truncate(max(width, _NARROWEST), overflow="ellipsis")
    return line


def prefixed(lines: Lines, prefix: Text, first: Text | None = None) -> Lines:
    return [Text.assemble(first if first and not index else prefix, line) for index, line in enumerate(lines)]


def paragraph(text: str, width: int, style: str = "", mark: str = "", mark_style: str = "") -> Lines:
    """Outside text, wrapped, and hanging from a mark."""
    lines = wrap(Text(plain(text).strip("\n"), style), width - len(mark))
    return prefixed(lines, Text(" " * len(mark)), Text(mark, mark_style or style))
