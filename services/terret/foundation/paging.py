"""The pages of lists, and their cursors."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError

T = TypeVar("T")


def bad_cursor() -> TerretError:
    return TerretError(Kind.INVALID, "The cursor is not one that an earlier page gave.")


def number_in(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
        raise bad_cursor()
    return int(cursor)


def page_of(count: int, limit: int, cursor: str) -> tuple[slice, str]:
    """The part of a list of `count` items that is asked for, and the next cursor."""
    end = (start := number_in(cursor or "0")) + page_size(limit)
    return slice(start, end), str(end) if end < count else ""


def cursor_after(found: Sequence[T], size: int, key: Callable[[T], str]) -> str:
    """For a query that asked for one more than `size`, to learn whether another page follows."""
    return key(found[size - 1]) if len(found) > size else ""
