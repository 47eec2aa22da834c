"""Fits a response into the room that a model has for one result."""

from typing import Any

import orjson

from terret.foundation.api import Rpc
from terret.foundation.manifest import Json

# Of its JSON. Some clients refuse a result of over 25,000 tokens.
MAX_CHARACTERS = 60_000
# Texts are shortened down to this before any list is, so that ids and short texts stay whole.
_LEAST_TEXT = 1000


def fitted(result: Json, rpc: Rpc) -> Json:
    """Below the top, fields that are empty or false are left out."""
    result = {name: _lean(value) for name, value in result.items()}
    if (whole := _size(result)) <= MAX_CHARACTERS:
        return result
    ways = [name for name in ("limit", "start", "end") if name in rpc.request.DESCRIPTOR.fields_by_name]
    advice = f"Ask for less at a time, with {' and '.join(ways)}." if ways else f"{' '.join(rpc.http)} gives it whole."
    note = f"This result is cut, from {whole:,} characters. Each place that is cut says so. {advice}"
    text, rows = MAX_CHARACTERS, 500
    while _size(cut := {"cut": note, **_shortened(result, text, rows)}) > MAX_CHARACTERS and rows:
        text, rows = (text * 3 // 4, rows) if text > _LEAST_TEXT else (text, rows // 2)
    if rows < 500:
        # It would lead past the rows that were left out.
        cut.pop("next_cursor", None)
    return cut


def _size(value: Json) -> int:
    return len(orjson.dumps(value).decode())


def _lean(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _lean(each) for name, each in value.items() if each is not False and each not in ("", [], {})}
    return [_lean(each) for each in value] if isinstance(value, list) else value


def _shortened(value: Any, text: int, rows: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(each, text, rows) for name, each in value.items()}
    if isinstance(value, list):
        more = [f"[cut: {len(value) - rows:,} more]"] if len(value) > rows else []
        return [_shortened(each, text, rows) for each in value[:rows]] + more
    if isinstance(value, str) and len(value) > text:
        return f"{value[:text]}\n[cut: these are the first {text:,} of {len(value):,} characters]"
    return value
