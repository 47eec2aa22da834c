"""A reply that is still being written."""

from terret.cli.lines import Lines
from terret.cli.markdown import MarkdownStream
from terret.v1.events_pb2 import Delta

LIVE_CHARACTERS = 4000


class Streamed:
    """Text that comes in pieces, some of which a reconnection repeats or skips."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self.tail = ""

    def add(self, delta: Delta) -> str:
        """Gives what is new. After a gap nothing is, until the whole message comes."""
        new = delta.text[self._length - delta.offset :] if delta.offset <= self._length else ""
        self._pieces.append(new)
        self._length += len(new)
        self.tail = (self.tail + new)[-LIVE_CHARACTERS:]
        return new

    def __str__(self) -> str:
        return "".join(self._pieces)


class Reply:
    def __init__(self, message_id: str) -> None:
        self.message_id = message_id
        self.text = Streamed()
        self.reasoning = Streamed()
        self.markdown = MarkdownStream()
        self.reasoning_shown = False
        self.text_shown = False
        self.preview: tuple[int, Lines] | None = None
