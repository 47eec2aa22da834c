"""The text of a SKILL.md, whichever editor saved it."""

import re

import webencodings

from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MAX_MANIFEST_BYTES


def manifest_text(data: bytes) -> str:
    """UTF-8, or the UTF-16 that a byte-order mark names. Raises INVALID for anything else."""
    if len(data) > MAX_MANIFEST_BYTES:
        raise TerretError(Kind.INVALID, f"SKILL.md is over {MAX_MANIFEST_BYTES >> 20} MiB.")
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TerretError(Kind.INVALID, f"SKILL.md is not UTF-8 text (line {line}). Save it as UTF-8.") from None
    if "\0" in text:
        raise TerretError(Kind.INVALID, "SKILL.md holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return re.sub(r"\r\r\n|\r\n?", "\n", text)
