"""Tables and JSON on standard output."""

import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import orjson
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from terret.cli.text import CONTROL, one_line, plain, shorten
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError

Data = Message | dict[str, object]

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def json_line(data: Data | Iterable[Data], *, indent: bool = False) -> bytes:
    whole = data if isinstance(data, Message | dict) else list(data)
    line = orjson.dumps(whole, codec.encode, orjson.OPT_INDENT_2 if indent else 0).decode()
    # JSON lets some control characters through as they are, and a terminal would obey them.
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line).encode() + b"\n"


def print_json(data: Data | Iterable[Data], *, indent: bool = False) -> None:
    sys.stdout.buffer.write(json_line(data, indent=indent))
    sys.stdout.flush()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_described(header: Sequence[str], rows: Sequence[Sequence[str]], descriptions: Iterable[str]) -> None:
    """A table whose last column is shortened to fit the terminal."""
    taken = sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True))
    room = max(shutil.get_terminal_size((160, 24)).columns - taken - 1, 20)
    described = ([*row, shorten(one_line(text), room)] for row, text in zip(rows, descriptions, strict=True))
    print_table([*header, "DESCRIPTION"], described)


def print_fields(fields: Mapping[str, str | Sequence[str]]) -> None:
    """Leaves out the empty ones."""
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        for index, item in enumerate(filter(None, [value] if isinstance(value, str) else value)):
            print(("" if index else name).ljust(width) + one_line(item))


def remark(text: str) -> None:
    """Goes to standard error, so that a script reads only the result."""
    sys.stdout.flush()
    print(plain(text), file=sys.stderr)


def local_time(time: Timestamp) -> str:
    return datetime.fromtimestamp(time.seconds).strftime("%Y-%m-%d %H:%M") if time.seconds else ""


def moment(text: str, option: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise TerretError(
            Kind.INVALID, f"{option} takes an age such as 90m, 12h, 7d or 2w, or a time such as 2026-03-01T14:00."
        ) from None


def print_list(
    items: Sequence[Message], header: list[str], rows: list[list[str]], none: str, next_cursor: str, as_json: bool
) -> None:
    if as_json:
        print_json(items)
    elif rows:
        print_table(header, rows)
    else:
        remark(none)
    if next_cursor:
        remark(f"There are more. Add --cursor {next_cursor} for the next ones.")
