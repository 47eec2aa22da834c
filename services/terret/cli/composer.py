"""Where the user writes: the message box with its history and completion, and messages that wait their turn."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus, is_searching
from prompt_toolkit.formatted_text import AnyFormattedText
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Dimension, FormattedTextControl, HSplit, Window
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    HighlightIncrementalSearchProcessor,
    HighlightSelectionProcessor,
)
from prompt_toolkit.widgets import SearchToolbar

from terret.cli.text import well_formed
from terret.cli.word_wrap import WordWrap
from terret.foundation.private import private_home

# Shift-Enter, in the two forms that terminals give it, does as Alt-Enter does.
for _sequence in "\x1b[13;2u", "\x1b[27;2;13~":
    ANSI_SEQUENCES[_sequence] = (Keys.Escape, Keys.ControlM)


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        # A full disk costs the history, not the message.
        with suppress(OSError):
            super().store_string(string)


def _history() -> History:
    try:
        path = private_home() / "history"
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError:
        return InMemoryHistory()
    return _History(path)


def add_newline_keys(keys: KeyBindings, buffer: Buffer) -> None:
    keys.add("escape", "enter", filter=has_focus(buffer))(lambda _: buffer.insert_text("\n"))


class Composer:
    def __init__(
        self, completer: Completer, placeholder: Callable[[], str], status: Callable[[], AnyFormattedText]
    ) -> None:
        self.draft = Buffer(history=_history(), completer=completer, complete_while_typing=True, multiline=True)
        self.queued: list[str] = []
        # While a question has the keyboard.
        self.hidden = False
        self._changed = asyncio.Event()
        self._leftover = ("", 0.0)
        self._editor: asyncio.Task[None] | None = None

        search = SearchToolbar(ignore_case=True)
        hint = ConditionalProcessor(AfterInput(placeholder, "dim"), Condition(lambda: not self.draft.text))
        highlights = [HighlightIncrementalSearchProcessor(), HighlightSelectionProcessor()]
        self.window = Window(
            BufferControl(
                self.draft, [*highlights, hint, WordWrap(2)], search_buffer_control=search.control, preview_search=True
            ),
            wrap_lines=True,
            dont_extend_height=True,
            height=Dimension(min=1, max=10),
            get_line_prefix=lambda line, wrapped: [("ansicyan bold", "  " if line or wrapped else "❯ ")],
        )
        self.container = HSplit(
            [
                Window(height=1),
                ConditionalContainer(HSplit([self.window, search]), Condition(lambda: not self.hidden)),
                Window(height=1, char="─", style="dim"),
                ConditionalContainer(
                    Window(FormattedTextControl(status), height=1), Condition(lambda: not self._completing())
                ),
                CompletionsMenu(max_height=8),
            ]
        )
        self.keys = KeyBindings()
        writing = has_focus(self.draft)
        add_newline_keys(self.keys, self.draft)
        self.keys.add("enter", filter=writing)(self._enter)
        self.keys.add("tab", filter=writing)(self._tab)
        self.keys.add("c-g", filter=writing)(self._edit)

    @property
    def drafting(self) -> bool:
        return bool(self.draft.text) or bool(self._editor and not self._editor.done()) or is_searching()

    async def take(self, pick: Callable[[list[str]], int | None] = lambda _: 0) -> str:
        """Waits until `pick` gives the place of a message among those that are queued."""
        while not self.queued or (index := pick(self.queued)) is None:
            await self._changed.wait()
        message = self.queued.pop(index)
        self._tell_takers()
        return message

    def _tell_takers(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def restore(self, *texts: str) -> None:
        """Puts text that was not sent back in the box, before what is there."""
        if any(texts):
            self.draft.document = Document("\n".join(filter(None, [*texts, self.draft.text])))

    def unqueue(self) -> None:
        self.restore(*self.queued)
        self.queued.clear()

    def discard(self) -> None:
        """Empties the box. The up arrow brings the text back."""
        self.draft.text = well_formed(self.draft.text)
        self.draft.reset(append_to_history=True)

    def expect(self, rest: str) -> None:
        """A key has answered, but habit may type the rest of the word, which is no message."""
        self._leftover = (rest, time.monotonic() + 2)

    def _completing(self) -> bool:
        return bool(self.draft.complete_state and self.draft.complete_state.completions)

    def _edit(self, _: KeyPressEvent) -> None:
        self.draft.tempfile_suffix = ".md"
        self._editor = self.draft.open_in_editor()

    def _tab(self, _: KeyPressEvent) -> None:
        state = self.draft.complete_state
        if state and state.completions:
            self.draft.apply_completion(state.current_completion or state.completions[0])
        else:
            self.draft.start_completion(insert_common_part=True)

    def _enter(self, _: KeyPressEvent) -> None:
        draft = self.draft
        chosen = draft.complete_state and draft.complete_state.current_completion
        if chosen and not draft.text.startswith("/"):
            draft.apply_completion(chosen)
        elif draft.document.text_before_cursor.endswith("\\"):
            draft.delete_before_cursor()
            draft.insert_text("\n")
        elif draft.text.lower() == self._leftover[0] and time.monotonic() < self._leftover[1]:
            draft.reset()
        elif message := well_formed(draft.text).strip():
            self.discard()
            self.queued.append(message)
            self._tell_takers()
