"""TOML from a file that a person wrote."""

import re
import tomllib
from typing import Any

MAX_NESTING = 100
# tomllib's memory grows with the square of a dotted key's parts: 60 kB of them take gigabytes.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""")


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"It is nested over {MAX_NESTING} deep.")


def loads(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise TooDeep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise TooDeep from None
