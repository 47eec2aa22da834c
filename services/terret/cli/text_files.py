"""Reads the text files that a command is given. Notepad and PowerShell's `>` save UTF-16, which is read too."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from terret.foundation.errors import Kind, TerretError


def decoded(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TerretError(Kind.INVALID, f"{name} is not UTF-8 text (line {line}). Save it as UTF-8.") from None


def read_bytes(file: str | Path, most_bytes: int) -> bytes:
    with _opened(file) as stream:
        data = stream.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise TerretError(Kind.TOO_LARGE, f"{_name(file)} is over {most_bytes >> 20} MiB.")
    return data


def read_text(file: str | Path, most_bytes: int) -> str:
    return decoded(read_bytes(file, most_bytes), _name(file))


def utf8_lines(file: str | Path, longest: int) -> Iterator[bytes]:
    """For a file too large to hold. Bytes that are not UTF-8 stay, so that the caller can name their line."""
    with _opened(file) as stream:
        encoding = json.detect_encoding(stream.peek(4))
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        with io.TextIOWrapper(stream, encoding, errors) as text:
            while line := text.readline(longest):
                yield line.encode(errors=errors)


def _opened(file: str | Path) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if file == "-" else Path(file).expanduser().open("rb")
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{_name(file)} cannot be read: {error.strerror}.") from None


def _name(file: str | Path) -> str:
    return "The input" if file == "-" else str(file)
