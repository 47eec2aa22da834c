"""Puts blocks on a page, with the gaps between them, and folds the long ones."""

from collections import deque
from collections.abc import Callable

from rich.text import Text

from terret.cli import blocks
from terret.cli.lines import Lines, Page, paragraph
from terret.cli.text import count

_PROMPT_LINES = 12


class Printer:
    def __init__(self, page: Page, expand_hint: str, whole: bool) -> None:
        """With `whole`, nothing is folded. Otherwise a folded block ends with `expand_hint`, or a command."""
        self.page = page
        # What was folded lately, for `expand`.
        self._folded: deque[Callable[[], Lines]] = deque(maxlen=50)
        self._expand_hint = expand_hint
        self._whole = whole
        self._last_kind = ""
        self._run_id = ""

    def show(self, lines: Lines, kind: str = "block") -> None:
        """Prints lines, after a blank one unless they go on with a group of the same kind."""
        if lines:
            apart = self._last_kind and (kind == "block" or kind != self._last_kind)
            self.page.print([Text(), *lines] if apart else lines)
            self._last_kind = kind

    def note(self, text: str, style: str = "dim", mark: str = "· ") -> None:
        self.show(paragraph(text, self.page.width, style, mark), "steps")

    def error(self, message: str) -> None:
        self.show(blocks.error_lines(message, self.page.width))

    def prompt(self, text: str) -> None:
        self.show(self._fold(lambda: blocks.prompt_lines(text, self.page.width), _PROMPT_LINES))

    def expand(self) -> None:
        """Prints the latest folded block whole, and the one before it the next time."""
        self.show(self._folded.pop()() if self._folded else [Text("Nothing more is folded.", "dim")])

    def _fold(self, render: Callable[[], Lines], limit: int, *, keep_end: bool = False) -> Lines:
        lines = render()
        if self._whole or len(lines) <= limit + 1:
            return lines
        self._folded.append(render)
        hint = self._expand_hint or f"terret runs show {self._run_id} --full"
        more = Text(f"  … {count(len(lines) - limit, 'more line')} ({hint})", "dim")
        return [more, *lines[-limit:]] if keep_end else [*lines[:limit], more]
