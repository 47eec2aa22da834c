"""The OpenAPI document and the action manifest, derived from proto. Running this module writes them to contracts/."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from terret.foundation import codec, secrets
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.foundation.errors import Kind
from terret.foundation.manifest import Json, comments, manifest, summary


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


_ERROR = _object(
    {"error": _object({"kind": {"enum": [kind.name.lower() for kind in Kind]}, "message": {"type": "string"}})}
)


def _described(schema: Json, name: str) -> Json:
    return schema | {"description": text} if (text := comments().get(name)) else schema


class _Schemas:
    """Collects the schema of each message as it is first referred to."""

    def __init__(self) -> None:
        self.named: Json = {"Error": _ERROR}

    def reference(self, message: Any) -> Json:
        if message.name not in self.named:
            self.named[message.name] = {}
            self.named[message.name] = _described(self._message(message), message.full_name)
        return {"$ref": f"#/components/schemas/{message.name}"}

    def properties(self, message: Any) -> Json:
        return {
            name: _described(self._field(field), field.full_name) for name, field in codec.own_fields(message).items()
        }

    def _message(self, message: Descriptor) -> Json:
        always = [name for name, field in codec.own_fields(message).items() if not field.has_presence]
        schema: Json = {"type": "object", "properties": self.properties(message), "required": always}
        if oneof := codec.flattened(message):
            schema["oneOf"] = [
                _object({"type": {"const": member.name}}) | {"allOf": [self.reference(member.message_type)]}
                for member in oneof.fields
            ]
        return schema

    def _field(self, field: FieldDescriptor) -> Json:
        if value := codec.map_value(field):
            return {"type": "object", "additionalProperties": self._value(value)}
        return {"type": "array", "items": self._value(field)} if field.is_repeated else self._value(field)

    def _value(self, field: FieldDescriptor) -> Json:
        if field.enum_type:
            return {"type": "string", "enum": list(codec.enum_names(field.enum_type).values())}
        if field.type == field.TYPE_BYTES:
            return {"type": "string", "contentEncoding": "base64"}
        if not field.message_type:
            return {"type": codec.JSON_TYPES[field.type]}
        if field.message_type.full_name == codec.TIMESTAMP:
            return {"type": "string", "format": "date-time"}
        return self.reference(field.message_type)


def _operation(rpc: Rpc, schemas: _Schemas) -> Json:
    fields = schemas.properties(rpc.request.DESCRIPTOR)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name)} for name in rpc.path_fields
    ]
    result = schemas.reference(rpc.response.DESCRIPTOR)
    operation: Json = {
        "operationId": rpc.name,
        "summary": summary(rpc),
        "parameters": parameters,
        "responses": {
            "200": {
                "description": "Server-sent events, each with this as its data." if rpc.streams else "The result.",
                "content": {"text/event-stream" if rpc.streams else "application/json": {"schema": result}},
            },
            "default": {
                "description": "A failure.",
                "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
            },
        },
    }
    if rpc.http[0] == "GET":
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    elif fields:
        body = {"type": "object", "properties": fields, "additionalProperties": False}
        operation["requestBody"] = {"content": {"application/json": {"schema": body}}}
    return operation


@cache
def openapi() -> Json:
    schemas = _Schemas()
    paths: Json = {}
    for rpc in PUBLIC_RPCS:
        method, path = rpc.http
        paths.setdefault(path, {})[method.lower()] = _operation(rpc, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Terret", "version": version("terret")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas.named, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def documents() -> dict[str, str]:
    """The text of each generated file in contracts/."""
    generated: Json = {"openapi.json": openapi(), "actions.json": manifest(), "secret-files.json": secrets.patterns()}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in generated.items()}


if __name__ == "__main__":
    for name, text in documents().items():
        Path("contracts", name).write_text(text, "utf-8")
