"""Rows as the lines of a CSV or JSON Lines file.

In CSV, a ' goes before any =, +, - or @ that could begin a cell, also after a semicolon or a tab, and control
characters are spelled out. JSON Lines has every value exactly.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from terret.v1.exports_pb2 import EXPORT_FORMAT_JSONL

# A spreadsheet that splits at semicolons or tabs, as many are set to, starts a cell after each of those too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\n]))(?=[ \"\xa0\u3000]*+[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\n])")
# A terminal would obey them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def lines(form: int, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], *, first: bool) -> str:
    if form == EXPORT_FORMAT_JSONL:
        return "".join(f"{_escaped(orjson.dumps({name: row[name] for name in columns}).decode())}\n" for row in rows)
    text = io.StringIO()
    writer = csv.writer(text)
    if first:
        writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA.sub("'", _escaped(value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.9f}".rstrip("0").rstrip(".") if isinstance(value, float) else value


def _escaped(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
