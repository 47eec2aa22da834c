"""Limits on what a request holds. They are checked before any service sees it."""

import math
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError

MAX_URL_BYTES = 16 * 1024
# With the URL.
MAX_HEAD_BYTES = 64 * 1024
MAX_NESTING = 100
MAX_VALUES = 500_000
MAX_ID_CHARACTERS = 1024
# The years 1 to 9999.
_TIMES = range(-62_135_596_800, 253_402_300_800)

# Protobuf's wire types, with the widths of the two that are fixed. A varint's bytes but the last have the top bit set.
_VARINT, _DELIMITED, _FIXED = 0, 2, {1: 8, 5: 4}
_CONTINUING = bytes(range(0x80, 0x100))


def too_long(max_bytes: int) -> TerretError:
    size = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
    return TerretError(Kind.TOO_LARGE, f"A request is at most {size}.")


def check_values(body: bytes) -> None:
    """Counts without parsing, since parsed values take thirty times the room of their text."""
    if len(body) <= MAX_VALUES:
        return
    bare = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its key have at most four quotes.
    if bare.count(b'"') > 4 * MAX_VALUES:
        raise _too_many()
    structure = b"".join(bare.split(b'"')[::2])
    if structure.count(b",") + structure.count(b"[") + structure.count(b"{") > MAX_VALUES:
        raise _too_many()


def check_encoded_values(data: bytes, message: Descriptor) -> None:
    """The same for protobuf, where a value of two bytes can take two hundred. The parser finds what is malformed."""
    if len(data) <= MAX_VALUES:
        return
    pending, values = [(0, len(data), message)], 0
    while pending:
        at, end, message = pending.pop()
        while at < end:
            tag, at = _varint(data, at)
            values += 1
            if tag & 7 == _VARINT:
                _, at = _varint(data, at)
            elif tag & 7 == _DELIMITED:
                length, start = _varint(data, at)
                at = min(start + length, end)
                field = message.fields_by_number.get(tag >> 3) if tag < 1 << 32 else None
                if field and field.message_type:
                    if not codec.map_value(field):
                        pending.append((start, at, field.message_type))
                elif field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES, field.TYPE_DOUBLE):
                    values += len(data[start:at].translate(None, _CONTINUING))
            else:
                at += _FIXED.get(tag & 7, 0)
            if values > MAX_VALUES:
                raise _too_many()


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    return 0, at + 10


def check_nesting(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return
    raise too_deep()


def too_deep() -> TerretError:
    return TerretError(Kind.TOO_LARGE, f"A request's JSON is nested at most {MAX_NESTING} deep.")


def check_fields(request: Any) -> None:
    """Also refuses what gRPC can carry and JSON cannot, so that services meet the same requests from both."""
    pending, values = [request], 0
    while pending:
        for field, value in pending.pop().ListFields():
            items = value if field.is_repeated else [value]
            if (values := values + len(items)) > MAX_VALUES:
                raise _too_many()
            if mapped := codec.map_value(field):
                _check_items(field.name, mapped, value.values())
            elif field.message_type and field.message_type.full_name != codec.TIMESTAMP:
                pending += items
            else:
                _check_items(field.name, field, items)


def _check_items(name: str, field: FieldDescriptor, items: Any) -> None:
    if field.enum_type:
        known = codec.enum_names(field.enum_type)
        if any(item not in known for item in items):
            raise TerretError(Kind.INVALID, f"{name} must be one of: {', '.join(filter(None, known.values()))}.")
    elif field.type == field.TYPE_DOUBLE:
        if not all(map(math.isfinite, items)):
            raise TerretError(Kind.INVALID, f"{name} must be a number.")
    elif field.message_type:
        if not all(item.seconds in _TIMES and 0 <= item.nanos < 10**9 for item in items):
            raise TerretError(Kind.INVALID, f"{name} is out of range or malformed.")
    elif field.type == field.TYPE_STRING and name.endswith(("_id", "_ids")):  # noqa: SIM102
        if max(map(len, items)) > MAX_ID_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"{name} is at most {MAX_ID_CHARACTERS:,} characters.")


def _too_many() -> TerretError:
    return TerretError(Kind.TOO_LARGE, f"A request holds at most {MAX_VALUES:,} values.")
