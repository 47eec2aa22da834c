"""JSON as editors let people write it, with comments and a comma after the last item."""

import re
from contextlib import suppress
from typing import Any

import orjson

# Each passes over strings, and matches what editors allow beyond JSON.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")


def loads(text: str) -> Any:
    """An empty file is an empty object. A JSONDecodeError has the line as it is in the file."""
    # The largest files are written by programs, and need no slow pass.
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    plain = _COMMENT.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text.removeprefix("\ufeff"))
    return orjson.loads(_LAST_COMMA.sub(lambda found: found[1] or " ", plain).rstrip() or "{}")
