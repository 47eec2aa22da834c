"""Protobuf messages as the API's JSON.

Standard proto JSON does not suit the API, which has snake_case names, default values, integers as numbers,
lowercase enums without their prefix, and events flattened under `type`.
"""

import base64
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, OneofDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from terret.foundation.errors import Kind, TerretError
from terret.v1 import options_pb2

M = TypeVar("M", bound=Message)
_Convert = Callable[[Any], Any]

TIMESTAMP = "google.protobuf.Timestamp"
JSON_TYPES = {
    FieldDescriptor.TYPE_STRING: "string",
    FieldDescriptor.TYPE_BYTES: "string",
    FieldDescriptor.TYPE_BOOL: "boolean",
    FieldDescriptor.TYPE_INT32: "integer",
    FieldDescriptor.TYPE_INT64: "integer",
    FieldDescriptor.TYPE_DOUBLE: "number",
}
_PYTHON_TYPES = {"string": (str,), "boolean": (bool,), "integer": (int,), "number": (int, float)}


@cache
def enum_names(enum: EnumDescriptor) -> dict[int, str]:
    """The JSON name of each value. The unspecified one is the empty string."""
    prefix = re.sub(r"(?<!^)(?=[A-Z])", "_", enum.name).upper() + "_"
    names = {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}
    if enum.name == "Mode":
        # Modes are written as on the command line.
        names = {number: name.replace("_", "-") for number, name in names.items()}
    return names | {0: ""}


def enum_name(enum: Any, number: int) -> str:
    """For example, `enum_name(Mode, MODE_ACCEPT_ALL)` is "accept-all"."""
    return enum_names(enum.DESCRIPTOR)[number]


def enum_number(enum: Any, name: str) -> Any:
    return _enum_number(enum.DESCRIPTOR, name, enum.DESCRIPTOR.name.lower())


@cache
def flattened(message: Descriptor) -> OneofDescriptor | None:
    for oneof in message.oneofs:
        if any(field.name == options_pb2.flatten.name for field, _ in oneof.GetOptions().ListFields()):
            return oneof
    return None


@cache
def own_fields(message: Descriptor) -> dict[str, FieldDescriptor]:
    """All fields but the members of a flattened oneof."""
    oneof = flattened(message)
    return {field.name: field for field in message.fields if oneof is None or field.containing_oneof != oneof}


def map_value(field: FieldDescriptor) -> FieldDescriptor | None:
    """The field that describes a map's values, or None where this is no map."""
    entry = field.message_type
    return entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else None


def encode(message: Any) -> dict[str, Any]:
    oneof, fields = _encoding(message.DESCRIPTOR)
    member = oneof and message.WhichOneof(oneof)
    data: dict[str, Any] = {"type": member} if member else {}
    for name, optional, convert in fields:
        if not optional or message.HasField(name):
            value = getattr(message, name)
            data[name] = convert(value) if convert else value
    if member:
        data |= encode(getattr(message, member))
    return data


@cache
def _encoding(message: Descriptor) -> tuple[str, list[tuple[str, bool, _Convert | None]]]:
    """The flattened oneof's name, and of each other field: its name, whether it can be unset, and its converter."""
    oneof = flattened(message)
    fields = [(name, field.has_presence, _converter(field)) for name, field in own_fields(message).items()]
    return oneof.name if oneof else "", fields


def _converter(field: FieldDescriptor) -> _Convert | None:
    value_field = map_value(field)
    convert = _one_converter(value_field or field)
    if value_field:
        return lambda table: {key: convert(table[key]) if convert else table[key] for key in sorted(table)}
    if field.is_repeated:
        return lambda items: list(map(convert, items) if convert else items)
    return convert


def _one_converter(field: FieldDescriptor) -> _Convert | None:
    if field.message_type:
        return _time if field.message_type.full_name == TIMESTAMP else encode
    if field.type == field.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode()
    if field.enum_type:
        names = enum_names(field.enum_type)
        return lambda number: names.get(number, "")
    return None


def _time(time: Any) -> str:
    """As `ToJsonString`, which works the date out afresh for each event."""
    digits = f".{time.nanos:09d}".removesuffix("000").removesuffix("000").removesuffix(".000")
    return f"{_second(time.seconds)}{digits}Z"


@lru_cache(maxsize=64)
def _second(seconds: int) -> str:
    return Timestamp(seconds=seconds).ToJsonString().removesuffix("Z")


def decode(kind: type[M], data: object, *, strict: bool = True) -> M:
    """Reads a message. A client passes `strict=False` to skip what a newer server has added."""
    message = kind()
    _fill(message, data, "", strict)
    return message


def from_query(kind: type[Message], query: Mapping[str, str]) -> dict[str, Any]:
    """Gives query parameters their JSON types, and leaves what does not fit for `decode` to report."""
    data: dict[str, Any] = dict(query)
    for name, text in query.items():
        field = kind.DESCRIPTOR.fields_by_name.get(name)
        json_type = JSON_TYPES.get(field.type) if field else None
        if json_type == "boolean":
            data[name] = {"true": True, "false": False}.get(text.lower(), text)
        elif json_type == "integer" and re.fullmatch(r"-?[0-9]{1,30}", text):
            data[name] = int(text)
    return data


def _fill(message: Any, data: object, where: str, strict: bool) -> None:
    if not isinstance(data, dict):
        raise _wrong(where or "the body", "must be a JSON object")
    message.SetInParent()
    fields = own_fields(message.DESCRIPTOR)
    rest = {name: value for name, value in data.items() if name not in fields}
    if (oneof := flattened(message.DESCRIPTOR)) and rest.get("type") in [field.name for field in oneof.fields]:
        _fill(getattr(message, rest.pop("type")), rest, where, strict)
    elif rest and strict:
        raise _wrong(_join(where, next(iter(rest))), f"is not a field. The fields are: {', '.join(fields) or 'none'}")
    for name, field in fields.items():
        if data.get(name) is not None:
            try:
                _set(message, field, data[name], _join(where, name), strict)
            except ValueError:
                raise _wrong(_join(where, name), "is out of range or malformed") from None


def _set(message: Any, field: FieldDescriptor, value: Any, where: str, strict: bool) -> None:
    target = getattr(message, field.name)
    if value_field := map_value(field):
        if not isinstance(value, dict):
            raise _wrong(where, "must be a JSON object")
        for key, item in value.items():
            target[key] = _scalar(value_field, item, _join(where, key), strict)
    elif field.is_repeated:
        if not isinstance(value, list):
            raise _wrong(where, "must be a list")
        for index, item in enumerate(value):
            if field.message_type:
                _fill(target.add(), item, f"{where}[{index}]", strict)
            else:
                target.append(_scalar(field, item, f"{where}[{index}]", strict))
    elif not field.message_type:
        setattr(message, field.name, _scalar(field, value, where, strict))
    elif field.message_type.full_name == TIMESTAMP:
        target.FromJsonString(value)
    else:
        _fill(target, value, where, strict)


def _scalar(field: FieldDescriptor, value: Any, where: str, strict: bool) -> Any:
    if field.enum_type:
        known = value in enum_names(field.enum_type).values()
        return _enum_number(field.enum_type, value, where) if known or strict else 0
    json_type = JSON_TYPES[field.type]
    if type(value) not in _PYTHON_TYPES[json_type] or (isinstance(value, float) and not math.isfinite(value)):
        raise _wrong(where, f"must be {'an' if json_type == 'integer' else 'a'} {json_type}")
    if field.type == field.TYPE_BYTES:
        try:
            # The base64 command wraps its lines.
            return base64.b64decode("".join(value.split()), validate=True)
        except ValueError:
            raise _wrong(where, "must be base64") from None
    return value


def _enum_number(enum: EnumDescriptor, name: object, where: str) -> int:
    names = enum_names(enum)
    for number, known in names.items():
        if known == name:
            return number
    raise _wrong(where, f"must be one of: {', '.join(filter(None, names.values()))}")


def _join(where: str, name: str) -> str:
    return f"{where}.{name}" if where else name


def _wrong(where: str, problem: str) -> TerretError:
    return TerretError(Kind.INVALID, f"{where[:200]} {problem}.")
