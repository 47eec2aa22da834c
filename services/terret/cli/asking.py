"""A choice or a question on the screen.

Keys that were meant for something else must never answer it. So it takes the keyboard only after a quiet moment, and
never from a message that is half written: until then, keys go to that message. Nor does the first letter of a
message answer: a key counts only when no other follows it at once.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Window
from rich.text import Text

from terret.cli.composer import Composer, add_newline_keys
from terret.cli.lines import Lines, clip, paragraph
from terret.cli.terminal import Terminal
from terret.cli.text import plain, well_formed
from terret.cli.word_wrap import WordWrap

if TYPE_CHECKING:
    from terret.cli.screen import Screen

QUIET_SECONDS = 0.5
_LONE_KEY_SECONDS = 0.4
_MENU_ROWS = 10


class Asking:
    def __init__(self, screen: "Screen", terminal: Terminal, composer: Composer | None) -> None:
        self.terminal = terminal
        self._screen = screen
        self._composer = composer
        self._answer: asyncio.Future[str] | None = None
        self._title = ""
        # Each choice's key and label. Without any, the answer is typed.
        self._choices: Sequence[tuple[str, str]] = ()
        self._selected: int | None = None
        self._weighty = ""
        # The keys that chose what is selected, which may yet turn out to begin a message.
        self._pressed = ""
        self._countdown: asyncio.TimerHandle | None = None
        self._armed = False
        self._disarmed = asyncio.Event()
        self._editing = False
        self._quiet_from = 0.0
        self._typed = Buffer(multiline=True)

        menu = FormattedTextControl(lambda: screen.ansi(self._lines()), focusable=True, show_cursor=False)
        self._menu = Window(menu, height=lambda: len(self._lines()))
        self._field = Window(
            BufferControl(self._typed, [WordWrap(2)]),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wrapped: [("ansiyellow", "  " if line or wrapped else "› ")],
        )
        typing = Condition(lambda: self._armed and not self._choices)
        self.container = HSplit([self._menu, ConditionalContainer(self._field, typing)])
        self.home = composer.window if composer else self._menu
        self.keys = self._bindings()

    @property
    def active(self) -> bool:
        return self._answer is not None and not self._answer.done()

    async def choose(
        self,
        title: str,
        choices: Sequence[tuple[str, str]],
        *,
        expected: bool = False,
        start: str = "",
        weighty: str = "",
        bell: bool = True,
    ) -> str:
        """Gives the key of the choice. A key of one character picks it, with Enter if it is among the `weighty`.

        Enter alone picks none but `start`.
        """
        with self._open(title, choices, expected, bell) as answer:
            self._weighty = weighty
            self._selected = next((index for index, (key, _) in enumerate(choices) if key == start), None)
            return await answer

    async def text(self, title: str, *, expected: bool = False, start: str = "", bell: bool = True) -> str:
        """`expected` is for a question that the user has just called up, which takes the keyboard at once.

        With a `start` to edit, Escape gives "".
        """
        with self._open(title, (), expected, bell) as answer:
            self._typed.document, self._editing = Document(start), bool(start)
            return await answer

    @contextmanager
    def _open(
        self, title: str, choices: Sequence[tuple[str, str]], expected: bool, bell: bool
    ) -> Iterator[asyncio.Future[str]]:
        answer = self._answer = asyncio.get_running_loop().create_future()
        self._title, self._choices, self._selected, self._editing = title, choices, None, False
        self._quiet_from = time.monotonic()
        self._arm(expected)
        waiter = asyncio.create_task(self._arm_when_quiet())
        if bell and not expected:
            self._screen.app.output.bell()
        try:
            yield answer
        finally:
            waiter.cancel()
            if self._composer and not self._editing:
                # An answer that was not sent is kept.
                self._composer.restore(self._typed.text)
            self._typed.reset()
            self._answer = None
            self._arm(False)

    def note_key(self) -> None:
        self._quiet_from = time.monotonic()

    def hesitate(self) -> None:
        """Ctrl-C takes back a key that has not counted yet."""
        self._hold("")

    def _drafting(self) -> bool:
        return self._composer is not None and self._composer.drafting

    async def _arm_when_quiet(self) -> None:
        while True:
            await self._disarmed.wait()
            await asyncio.sleep(0.1)
            if not (self._armed or self._drafting()) and time.monotonic() - self._quiet_from > QUIET_SECONDS:
                self._arm(True)

    def _arm(self, armed: bool) -> None:
        was, self._armed = self._armed, armed
        self._hold("")
        (self._disarmed.clear if armed else self._disarmed.set)()
        if armed or was:
            self._screen.app.layout.focus(self.home if not armed else self._menu if self._choices else self._field)
        if self._composer:
            self._composer.hidden = armed and not self._drafting()
        self._screen.app.invalidate()

    def _give(self, answer: str) -> None:
        if self._answer and self.active:
            self._typed.reset()
            self._answer.set_result(answer)
            self._arm(False)

    def _hold(self, pressed: str) -> None:
        self._pressed = pressed
        if self._countdown:
            self._countdown.cancel()
        if pressed and pressed[0].lower() not in self._weighty:
            self._countdown = asyncio.get_running_loop().call_later(_LONE_KEY_SECONDS, self._take_selected)

    def _take_selected(self) -> None:
        if self._selected is not None:
            key, label = self._choices[self._selected]
            if self._composer and self._pressed:
                self._composer.expect(_word(label)[len(self._pressed) :])
            self._give(key)

    def _press(self, data: str, pasted: bool) -> None:
        typed = self._pressed + data
        for index, (key, label) in enumerate(() if pasted else self._choices):
            if typed.lower() == key or (typed[0].lower() == key and _word(label).startswith(typed.lower())):
                self._selected = index
                self._hold(typed)
                return
        # The user is writing, not answering.
        self._selected = None
        self._arm(False)
        if self._composer:
            self._composer.draft.insert_text(typed.replace("\r\n", "\n").replace("\r", "\n"))

    def _lines(self) -> Lines:
        if not self.active:
            return []
        width = self._screen.width
        lines = [Text(), *paragraph(self._title, width, "bold" if self._armed else "dim")]
        first = max((self._selected or 0) + 1 - _MENU_ROWS, 0)
        for index, (key, label) in list(enumerate(self._choices))[first : first + _MENU_ROWS]:
            chosen = index == self._selected
            line = Text.assemble("› " if chosen else "  ", (f"{key}  " if len(key) == 1 else "", "bold yellow"))
            line.append(plain(label).replace("\n", " "), "bold cyan" if chosen else "")
            lines.append(clip(line if self._armed else Text(line.plain, "dim"), width))
        if len(self._choices) > _MENU_ROWS:
            lines.append(Text(f"  ↓ {len(self._choices) - first - _MENU_ROWS} more", "dim"))
        if self._pressed and self._pressed[0].lower() in self._weighty:
            lines.append(Text("Press enter to confirm.", "yellow"))
        if not self._armed and self._drafting():
            lines += paragraph("Press tab to answer, or send your message first.", width, "yellow")
        return lines

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        choosing = Condition(lambda: self._armed and bool(self._choices))
        typing = has_focus(self._typed)
        add_newline_keys(keys, self._typed)

        @keys.add("tab", filter=Condition(lambda: self.active and not self._armed and self._drafting()))
        def take_keyboard(event: KeyPressEvent) -> None:
            # A tab in the midst of typing is for completion.
            if time.monotonic() - self._quiet_from > QUIET_SECONDS:
                self._arm(True)
            else:
                event.current_buffer.complete_next()

        @keys.add("up", filter=choosing)
        @keys.add("down", filter=choosing)
        def move(event: KeyPressEvent) -> None:
            self._hold("")
            down = event.key_sequence[0].key == Keys.Down
            start = self._selected if self._selected is not None else -1 if down else 0
            self._selected = (start + (1 if down else -1)) % len(self._choices)

        keys.add("enter", filter=choosing)(lambda _: self._take_selected())
        keys.add("escape", filter=typing & Condition(lambda: self._editing))(lambda _: self._give(""))

        @keys.add("backspace", filter=choosing)
        def take_back(_: KeyPressEvent) -> None:
            self._hold("")
            self._selected = None

        @keys.add(Keys.Any, filter=choosing)
        @keys.add(Keys.BracketedPaste, filter=choosing)
        def press(event: KeyPressEvent) -> None:
            pasted = event.key_sequence[0].key == Keys.BracketedPaste
            if pasted or event.data.isprintable():
                self._press(event.data, pasted)

        @keys.add("enter", filter=typing)
        def send(_: KeyPressEvent) -> None:
            self._give(well_formed(self._typed.text).strip())

        return keys


def _word(label: str) -> str:
    return label.split()[0].rstrip(",").lower()
