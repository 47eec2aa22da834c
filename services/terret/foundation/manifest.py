"""The action manifest: each public RPC as a form or a command needs it. contracts/actions.json is a copy."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.v1 import options_pb2
from terret.v1.options_pb2 import Argument, Effect, OutputKind, Referent, Role

Json = dict[str, Any]

_NAMED_IDS = {f"{name}_id": name for name in codec.enum_names(Referent.DESCRIPTOR).values()}


@cache
def comments() -> dict[str, str]:
    """The comment above each message, field and RPC, by its full name."""
    found = {}
    for file in FileDescriptorSet.FromString(files("terret.v1").joinpath("commented.binpb").read_bytes()).file:
        for location in file.source_code_info.location:
            if text := " ".join(location.leading_comments.split()):
                # A path is pairs of a field number and an index, from the file down to the declaration.
                node: Any = file
                names = [file.package]
                for number, index in zip(location.path[::2], location.path[1::2], strict=False):
                    node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                    names.append(node.name)
                found[".".join(names)] = text
    return found


def summary(rpc: Rpc) -> str:
    return comments().get(f"{rpc.service}.{rpc.name}", "")


def manifest() -> list[Json]:
    return [describe(rpc) for rpc in PUBLIC_RPCS]


def describe(rpc: Rpc) -> Json:
    assert rpc.action
    return {
        "name": rpc.name,
        "title": rpc.action.title,
        "summary": summary(rpc),
        "http": rpc.action.http,
        "grpc": rpc.grpc_path,
        "role": codec.enum_name(Role, rpc.action.role),
        "effect": codec.enum_name(Effect, rpc.action.effect),
        "agents": rpc.action.agents,
        "mcp_tool": rpc.mcp_tool,
        "repeatable": rpc.repeatable,
        "output": codec.enum_name(OutputKind, rpc.action.output),
        "arguments": [_argument(field, field.name in rpc.path_fields) for field in rpc.request.DESCRIPTOR.fields],
        "examples": [json.loads(example) for example in rpc.action.examples],
    }


def _argument(field: Any, in_path: bool = False) -> Json:
    options: dict[Any, Any] = dict(field.GetOptions().ListFields())
    marks = options.get(options_pb2.argument, Argument())
    refers_to = codec.enum_name(Referent, marks.refers_to) or _NAMED_IDS.get(field.name)
    # An id in the path is what the action is done to, and needs no comment to say so.
    obvious = f"The {refers_to}'s id." if in_path and refers_to else ""
    value = codec.map_value(field)
    traits = {
        "repeated": field.is_repeated and not value,
        "map": bool(value),
        # Leaving it out differs from giving false, 0 or "".
        "nullable": field.has_presence and not field.message_type,
        "refers_to": refers_to,
        "secret": marks.secret,
        "lines": marks.lines,
    }
    return {
        "name": field.name,
        "description": comments().get(field.full_name, obvious),
        "required": in_path or marks.required,
        **_type(value or field),
        **{name: trait for name, trait in traits.items() if trait},
    }


def _type(field: FieldDescriptor) -> Json:
    if field.enum_type:
        return {"type": "enum", "values": [name for name in codec.enum_names(field.enum_type).values() if name]}
    if not field.message_type:
        return {"type": "bytes" if field.type == field.TYPE_BYTES else codec.JSON_TYPES[field.type]}
    if field.message_type.full_name == codec.TIMESTAMP:
        return {"type": "time"}
    return {"type": "object", "fields": [_argument(inner) for inner in field.message_type.fields]}
