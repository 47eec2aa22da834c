"""Cuts a response body, arriving in pieces of any size, into its JSON documents."""

import json
from collections.abc import Iterator
from typing import Any

import orjson

from terret.router.failures import Cause, Failure

MAX_EVENT_BYTES = 16 * 1024 * 1024


def parse_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # orjson refuses half of a surrogate pair, whose other half may be in the next event.
        return parse_exactly(data)


def parse_exactly(data: bytes) -> Any:
    """For arguments that come as an object, in which orjson would round a very large integer."""
    return json.loads(data.decode(errors="replace"))


class Framer:
    """Gives (event name, data) for server-sent events, JSON lines, or one JSON document on several lines.

    The first line decides which, since servers mislabel bodies and some ignore `stream`.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False
        self._format = ""
        self._name = b""
        self._data = bytearray()

    def feed(self, piece: bytes) -> Iterator[tuple[bytes, bytes]]:
        lines = (piece.removeprefix(b"\n") if self._after_cr else piece).splitlines(keepends=True)
        self._after_cr = piece.endswith(b"\r")
        for line in lines:
            if len(self._partial) + len(self._data) + len(line) > MAX_EVENT_BYTES:
                raise Failure(Cause.TOO_LARGE, f"one event of its reply is over {MAX_EVENT_BYTES >> 20} MiB")
            if not line.endswith((b"\n", b"\r")):
                self._partial += line
                continue
            if self._partial:
                line = bytes(self._partial) + line
                self._partial.clear()
            if event := self._line(line.rstrip(b"\r\n")):
                yield event

    def close(self) -> Iterator[tuple[bytes, bytes]]:
        """What is left at the end of the body, which need not end with a blank line."""
        if event := self._line(bytes(self._partial)):
            yield event
        if event := self._dispatch():
            yield event

    def _line(self, line: bytes) -> tuple[bytes, bytes] | None:
        if not self._format:
            line = line.removeprefix(b"\xef\xbb\xbf").strip()
            if not line:
                return None
            whole = line.startswith(b"{") and line.endswith(b"}")
            self._format = "lines" if whole else "document" if line.startswith((b"{", b"[")) else "events"
        if self._format == "lines":
            return (b"", line) if line.strip() else None
        if self._format == "document":
            self._data += line
        elif not line:
            return self._dispatch()
        elif line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif line.startswith(b"event:"):
            self._name = line[6:].strip()
        elif line.startswith(b"error:"):
            # Older llama.cpp servers report a failure in a field of their own.
            return b"error", line[6:]
        elif line.startswith((b"{", b"}", b" ")):
            # Gemini writes an error into its stream as bare JSON.
            self._data += line
        return None

    def _dispatch(self) -> tuple[bytes, bytes] | None:
        name, data = self._name, bytes(self._data).strip()
        self._name = b""
        self._data.clear()
        return (name, data) if data else None
