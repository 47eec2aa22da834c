"""The terminal: finished lines go to its own scrollback, and a live area below them is drawn over and over."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from prompt_toolkit import ANSI, Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import is_searching
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from rich.console import Console

from terret.cli.asking import Asking
from terret.cli.composer import Composer
from terret.cli.lines import Lines, fold, to_ansi
from terret.cli.terminal import Terminal
from terret.cli.turn import first_of

T = TypeVar("T")

_STYLE = {
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default fg:ansicyan nodim",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:ansibrightblack",
}


class _Output(Vt100_Output):
    """Can hold a frame back, so that erasing, printing and redrawing reach the terminal in one write."""

    held = False

    def flush(self) -> None:
        if not self.held:
            super().flush()


class Screen:
    def __init__(
        self, terminal: Terminal, on_interrupt: Callable[[], None] | None = None, composer: Composer | None = None
    ) -> None:
        """Without `on_interrupt`, Ctrl-C leaves."""
        # What the live area shows above any question and the message being written.
        self.view: Callable[[], Lines] = list
        self._terminal = terminal
        self._console = Console(file=terminal.display, force_terminal=True)
        self._unprinted: Lines = []
        self._view_lines: Lines = []
        self._output = _Output(terminal.display, self._size, os.environ.get("TERM"), enable_cpr=False)
        self.asking = Asking(self, terminal, composer)

        keys = KeyBindings()
        keys.add("c-c", filter=~is_searching)(lambda _: self._interrupt(on_interrupt or self.leave))
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        view = Window(FormattedTextControl(lambda: self.ansi(self._view_lines)), height=lambda: len(self._view_lines))
        self._below = HSplit([self.asking.container, *([composer.container] if composer else [])])
        self.app: Application[None] = Application(
            Layout(HSplit([view, self._below], align=VerticalAlign.TOP), self.asking.home),
            key_bindings=merge_key_bindings([keys, *([composer.keys] if composer else []), self.asking.keys]),
            style=Style.from_dict(_STYLE),
            color_depth=ColorDepth.from_env(),
            erase_when_done=True,
            min_redraw_interval=0.03,
            terminal_size_polling_interval=None,
            before_render=self._begin_frame,
            after_render=self._end_frame,
            input=Vt100Input(terminal.keyboard),
            output=self._output,
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.1, 0.3
        self.app.key_processor.after_key_press += lambda _: self.asking.note_key()

    @property
    def width(self) -> int:
        # A line that filled the last column would be taken for a wrapped one.
        return self._size().columns - 1

    @property
    def height(self) -> int:
        return self._size().rows

    def print(self, lines: Lines) -> None:
        self._unprinted += lines
        self.app.invalidate()

    def ansi(self, lines: Lines) -> ANSI:
        return ANSI(to_ansi(self._console, lines).removesuffix("\n"))

    async def run(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Holds the terminal while `work` goes on, and leaves it as it was. Gives None if the user left first."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self.leave)
        try:
            return await first_of(self._hold_terminal(), work)
        finally:
            loop.remove_signal_handler(signal.SIGTERM)
            self._flush_lines()
            self._end_frame(self.app)

    async def _hold_terminal(self) -> None:
        with suppress(EOFError):
            await self.app.run_async(set_exception_handler=False, handle_sigint=False)

    def _interrupt(self, on_interrupt: Callable[[], None]) -> None:
        self.asking.hesitate()
        on_interrupt()

    def leave(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()

    async def animate(self, seconds: float = 0.1) -> None:
        while True:
            self.app.invalidate()
            await asyncio.sleep(1 if self.asking.active else seconds)

    def _size(self) -> Size:
        try:
            columns, rows = os.get_terminal_size(self._terminal.display.fileno())
        except OSError:
            columns = rows = 0
        return Size(rows=rows or 24, columns=columns or 80)

    def _begin_frame(self, _: object) -> None:
        self._output.held = True
        if self._unprinted:
            self.app.renderer.erase()
            self._flush_lines()
        # Whatever rose past the top of the screen could not be erased again.
        size = self._size()
        room = size.rows - self._below.preferred_height(size.columns, size.rows).preferred - 1
        rows = [row for line in self.view()[-size.rows :] for row in fold(line.copy(), self.width)]
        self._view_lines = rows[-room:] if room > 0 else []

    def _flush_lines(self) -> None:
        self._output.write_raw(to_ansi(self._console, self._unprinted))
        self._unprinted = []

    def _end_frame(self, _: object) -> None:
        self._output.held = False
        self._output.flush()
