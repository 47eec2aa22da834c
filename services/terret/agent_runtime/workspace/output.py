"""Holds what a program prints, in bounded memory."""

import codecs

MAX_OUTPUT_BYTES = 8 << 20
# The most that the user is shown at a time while a command runs.
LIVE_BYTES = 8 << 10


def as_text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\u2400")


class Output:
    """Keeps the first `head_size` bytes and the last `tail_size`."""

    def __init__(self, head_size: int, tail_size: int, burst: int = LIVE_BYTES) -> None:
        self._head_size, self._tail_size, self._burst = head_size, tail_size, burst
        self.head, self._tail, self._unshown = bytearray(), bytearray(), bytearray()
        self.total = self._shown = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = self._head_size - len(self.head)
        self.head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(len(self._tail) - self._tail_size, 0)]
        self._unshown += data[-self._burst :]
        del self._unshown[: -self._burst]

    @property
    def lost(self) -> int:
        return self.total - len(self.head) - len(self._tail)

    def take_news(self) -> str:
        """What has come since the last time, or the end of it."""
        skipped = self.total - self._shown - len(self._unshown)
        text = self._decoder.decode(bytes(self._unshown)).replace("\0", "\u2400")
        self._unshown.clear()
        self._shown = self.total
        return f"\n[{skipped:,} bytes not shown here]\n{text}" if skipped else text

    def text(self) -> str:
        gap = (
            f"\n[{self.lost:,} bytes were dropped here, past the limit of {MAX_OUTPUT_BYTES >> 20} MiB. "
            "To keep them, send the output to a file.]\n"
        )
        return as_text(bytes(self.head + (gap.encode() if self.lost else b"") + self._tail))
