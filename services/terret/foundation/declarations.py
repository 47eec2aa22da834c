"""What proto declares of one RPC. A client needs only this, and so imports only the files whose requests it sends."""

import re
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf.descriptor import FileDescriptor, MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from terret.v1 import options_pb2

MAX_REQUEST_BYTES = 4 * 1024 * 1024
# For a request that can carry images, skills' folders, or files for the library.
MAX_UPLOAD_BYTES = 32 * 1024 * 1024
# Those of one message, together.
MAX_IMAGE_BYTES = 20 * 1024 * 1024


@dataclass(frozen=True)
class Rpc:
    name: str
    service: str
    served_by: str
    request: type[Message]
    response: type[Message]
    streams: bool
    # None for an RPC that only services can call.
    action: options_pb2.Action | None
    frequent: bool

    @property
    def grpc_path(self) -> str:
        return f"/{self.service}/{self.name}"

    @property
    def repeatable(self) -> bool:
        return bool(self.action and (self.action.repeatable or self.action.effect == options_pb2.EFFECT_READS))

    @property
    def mcp_tool(self) -> str:
        """Its name on Terret's MCP server, if it opts in."""
        return self.snake_name if self.action and self.action.HasField("mcp") else ""

    @property
    def snake_name(self) -> str:
        return re.sub("(?<!^)(?=[A-Z])", "_", self.name).lower()

    @property
    def max_request_bytes(self) -> int:
        uploads = {"images", "folders", "files"} & set(self.request.DESCRIPTOR.fields_by_name)
        return MAX_UPLOAD_BYTES if uploads else MAX_REQUEST_BYTES

    @property
    def http(self) -> tuple[str, str]:
        """The HTTP method and path of a public RPC."""
        assert self.action
        method, path = self.action.http.split()
        return method, path

    @property
    def path_fields(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.http[1])


def _describe(method: MethodDescriptor) -> Rpc:
    options = dict(method.GetOptions().ListFields()) | dict(method.containing_service.GetOptions().ListFields())
    by_name = {field.name: value for field, value in options.items()}
    return Rpc(
        name=method.name,
        service=method.containing_service.full_name,
        served_by=by_name[options_pb2.served_by.name],
        request=GetMessageClass(method.input_type),
        response=GetMessageClass(method.output_type),
        streams=method.server_streaming,
        action=by_name.get(options_pb2.action.name),
        frequent=by_name.get(options_pb2.frequent.name, False),
    )


@cache
def rpcs_in(file: FileDescriptor) -> list[Rpc]:
    return [_describe(method) for service in file.services_by_name.values() for method in service.methods]


@cache
def rpc_for(request: type[Message]) -> Rpc | None:
    """An RPC is declared in the same file as its request."""
    return next((rpc for rpc in rpcs_in(request.DESCRIPTOR.file) if rpc.request is request), None)


def give_key(request: Any) -> None:
    """Makes a request that takes an idempotency key safe to send again."""
    if getattr(request, "idempotency_key", None) == "":
        request.idempotency_key = secrets.token_urlsafe(16)
