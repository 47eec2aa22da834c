"""Mends JSON from outside, since strict parsers refuse all of it over one broken character.

A server in JavaScript sends half of an emoji wherever it has cut a string, and some on Windows begin with a BOM.
"""

import re

# It passes over an escaped backslash and a whole pair, so that only a half is caught.
_HALF = re.compile(r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


def mended(data: bytes) -> bytes:
    return _HALF.sub(lambda found: found[1] or "\ufffd", data.decode("utf-8-sig", "replace")).encode()
