"""The two public ports. One certificate serves both."""

import asyncio
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, cast

import grpc
import uvicorn
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from starlette.types import ASGIApp

from terret.foundation import litter
from terret.foundation.api import MAX_UPLOAD_BYTES, PUBLIC_RPCS, Rpc
from terret.foundation.certificate import Certificate
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Authenticate, Caller, Handlers, Public, grpc_server
from terret.foundation.settings.serving import Gateway
from terret.gateway import capacity
from terret.gateway.addresses import GrpcAddresses
from terret.gateway.connections import IDLE_SECONDS, BoundedConnection
from terret.gateway.sizes import MAX_HEAD_BYTES, check_encoded_values, too_long

# Enough for plain requests. Streams never end by themselves, and their clients reconnect.
_DRAIN_SECONDS = 2
_MESSAGE_SECONDS = 120
# One user's. A message's size is not known until all of it has come.
_MESSAGES_AT_ONCE = 2
_OPEN_FILES = 65_536
_GRPC_OPTIONS = {
    "grpc.max_receive_message_length": MAX_UPLOAD_BYTES,
    "grpc.max_metadata_size": MAX_HEAD_BYTES,
    "grpc.absolute_max_metadata_size": MAX_HEAD_BYTES,
    # What a call can send before its turn to be read.
    "grpc.http2.lookahead_bytes": 64 * 1024,
    "grpc.max_concurrent_streams": 2000,
    "grpc.server_handshake_timeout_ms": 15_000,
    "grpc.max_connection_idle_ms": 300_000,
    # Finds clients that have vanished, and keeps a quiet stream open through a firewall.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.http2.max_pings_without_data": 0,
}


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to `run_service`."""
        yield


@asynccontextmanager
async def http_server(
    address: str, app: ASGIApp, settings: Gateway, certificate: Certificate | None = None
) -> AsyncIterator[None]:
    _allow_many_connections()
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host.strip("[]"), int(port)), family=family, backlog=2048, dualstack_ipv6=host == "[::]"
        )
    except OSError as error:
        raise TerretError(Kind.CONFLICT, f"Cannot listen on {address} (gateway.port): {error.strerror}") from None
    config = uvicorn.Config(
        app,
        http=BoundedConnection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        forwarded_allow_ips=settings.trusted_proxies,
        ssl_context_factory=(lambda *_: _renewing_context(certificate)) if certificate else None,
    )
    server = _HttpServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


def _allow_many_connections() -> None:
    """The usual soft limit, 1,024 files, is about what one user may have in streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _renewing_context(certificate: Certificate) -> ssl.SSLContext:
    def choose(connection: Any, _name: str | None, _context: ssl.SSLContext) -> None:
        connection.context = certificate.current().context

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # It is called at each handshake, whether or not the client names a host.
    context.sni_callback = choose
    return context


def public_grpc_server(
    address: str, handlers: Handlers, admit: Authenticate, settings: Gateway, certificate: Certificate | None = None
) -> AbstractAsyncContextManager[Any]:
    addresses = GrpcAddresses(settings.trusted_proxies)

    async def authenticate(rpc: Rpc, metadata: Mapping[str, str]) -> Caller:
        return await admit(rpc, addresses.resolve(metadata))

    public = Public(_receive, _GRPC_OPTIONS, _renewing_credentials(certificate) if certificate else None)
    return grpc_server(address, PUBLIC_RPCS, handlers, authenticate, public, _DRAIN_SECONDS)


async def _receive(rpc: Rpc, context: Any) -> Message:
    try:
        async with asyncio.timeout(_MESSAGE_SECONDS), capacity.turns(capacity.current_owner(), "", _MESSAGES_AT_ONCE):
            data = await context.read()
    except TimeoutError:
        raise TerretError(Kind.INVALID, "The request's message came too slowly.") from None
    if data is grpc.aio.EOF:
        raise TerretError(Kind.INVALID, "The call has no request message.")
    litter.make_room(len(data))
    if len(data) > rpc.max_request_bytes:
        raise too_long(rpc.max_request_bytes)
    capacity.hold_body(len(data))
    check_encoded_values(data, cast(Descriptor, rpc.request.DESCRIPTOR))
    try:
        return rpc.request.FromString(data)
    except DecodeError:
        raise TerretError(Kind.INVALID, f"The message is not a {rpc.request.DESCRIPTOR.full_name}.") from None


def _renewing_credentials(certificate: Certificate) -> grpc.ServerCredentials:
    serving = certificate.current()

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(serving.key, serving.chain)])

    def renewed() -> Any:
        nonlocal serving
        before, serving = serving, certificate.current()
        return None if serving is before else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), renewed)
