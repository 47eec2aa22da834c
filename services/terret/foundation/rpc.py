"""gRPC servers, built from the RPC list, and who is calling them."""

import errno
import hmac
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any, cast

import asyncpg
import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from terret.foundation import advice, lines, litter, wiring
from terret.foundation.api import Rpc
from terret.foundation.db import OUTAGES
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log, rpc_span
from terret.v1.lines_pb2 import LineAnswer, LineCall
from terret.v1.options_pb2 import ROLE_UNSPECIFIED, Role

# A model request carries a whole conversation.
MAX_MESSAGE_BYTES = 64 * 1024 * 1024
# gRPC carries an error's text in a header, and refuses long ones.
_MAX_ERROR_BYTES = 2000
# Among the headers of a public request, where it came from. No client can send a header of this name.
PEER = ":peer"
# How long a service that is told to stop lets work in progress go on.
DRAIN_SECONDS = 25
# A fixed, wide window in place of bandwidth probes, each of which wakes both processes.
QUIET = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 4 << 20), ("grpc.enable_channelz", 0)]
# In containers, a peer is a DNS name. gRPC looks it up again only when a connection ends, so a server ends each after
# a while, once its calls are over, and its callers then find the replicas that were added.
_RENEWING = {"grpc.max_connection_age_ms": 30_000}


@dataclass(frozen=True)
class Caller:
    """The user on whose behalf a request is made."""

    owner: str
    # Whether a call waits for a service that is down.
    waits: bool = True
    # Both come from the request's token. Work that a service takes up by itself, such as a run, has no role.
    role: Role = ROLE_UNSPECIFIED
    agent: bool = False


# For work that a service does for every owner, such as catching up on another's facts.
NO_ONE = Caller("")

# Takes the request and the Caller. It is a coroutine function, or an async generator for a streaming RPC.
# A public stream yields None first, to say that the request is accepted.
Handler = Callable[[Any, Caller], Any]
Handlers = Mapping[type[Message], Handler]
Authenticate = Callable[[Rpc, Mapping[str, str]], Awaitable[Caller]]


@dataclass(frozen=True)
class Public:
    """How the gateway's port differs from an internal one."""

    # Reads a call's message, which is left unread until the caller has been admitted.
    receive: Callable[[Rpc, Any], Awaitable[Message]]
    options: Mapping[str, int]
    credentials: grpc.ServerCredentials | None


def as_terret_error(error: Exception) -> TerretError:
    """Logs a failed request, and gives what its caller may be told."""
    if isinstance(error, TerretError):
        log.log(error.kind.log_level, "request failed", kind=error.kind.name.lower(), error=error.message)
        return error
    if isinstance(error, OUTAGES):
        log.warning("database unreachable", error=repr(error))
        return TerretError(Kind.UNAVAILABLE, f"The database cannot be reached. Try again, or run {advice.status()}.")
    if unfit := _unfit_value(error):
        log.warning("request failed", exc_info=error)
        return unfit
    log.error("request failed", exc_info=error)
    return TerretError(Kind.INTERNAL, f"Terret hit an internal error ({type(error).__name__}). See {advice.logs()}.")


def _unfit_value(error: Exception) -> TerretError | None:
    """Protobuf can carry text and numbers that Postgres and file names cannot, in any field of any request."""
    if isinstance(error, asyncpg.CharacterNotInRepertoireError | asyncpg.UntranslatableCharacterError) or (
        isinstance(error, ValueError) and "embedded null" in str(error)
    ):
        return TerretError(Kind.INVALID, "A value in the request holds a NUL character, which it cannot have.")
    if isinstance(error, asyncpg.NumericValueOutOfRangeError | asyncpg.DatetimeFieldOverflowError) or (
        isinstance(error, asyncpg.DataError) and isinstance(error.__cause__, OverflowError)
    ):
        return TerretError(Kind.INVALID, "A number or time in the request is out of range.")
    if isinstance(error, asyncpg.ProgramLimitExceededError) or (
        isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG
    ):
        return TerretError(Kind.TOO_LARGE, "A name or path in the request is too long.")
    return None


async def authenticate_service(_rpc: Rpc, metadata: Mapping[str, str]) -> Caller:
    """Only a holder of the service token may say for whom it acts."""
    expected = f"Bearer {wiring.require(wiring.SERVICE_TOKEN)}"
    if not hmac.compare_digest(metadata.get("authorization", "").encode(), expected.encode()):
        raise TerretError(Kind.UNAUTHENTICATED, "This port is for Terret's own services. Use the gateway.")
    return Caller(
        metadata.get("terret-owner", ""),
        waits=metadata.get("terret-waits") != "no",
        role=cast("Role", int(metadata.get("terret-role", ROLE_UNSPECIFIED))),
        agent=metadata.get("terret-agent") == "yes",
    )


async def _refuse(context: Any, error: TerretError) -> None:
    details = error.message.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
    trailers = {"terret-error": error.kind.name}
    if seconds := error.retry_after:
        trailers |= {"retry-after": str(seconds), "grpc-retry-pushback-ms": str(seconds * 1000)}
    await context.abort(grpc.StatusCode[error.kind.grpc_code], details, tuple(trailers.items()))


def _method_handler(rpc: Rpc, handler: Handler, authenticate: Authenticate, public: Public | None) -> Any:
    @asynccontextmanager
    async def admitted(context: Any) -> AsyncIterator[Caller]:
        metadata = dict(context.invocation_metadata())
        if public:
            metadata[PEER] = context.peer()
        with rpc_span(rpc.grpc_path[1:], metadata) as failed:
            try:
                yield await authenticate(rpc, metadata)
                return
            except Exception as cause:
                error = as_terret_error(cause)
                failed(error.kind)
        await _refuse(context, error)

    async def unary(request: Any, context: Any) -> Any:
        async with admitted(context) as caller:
            return await handler(await public.receive(rpc, context) if public else request, caller)

    async def streaming(request: Any, context: Any) -> None:
        async with (
            admitted(context) as caller,
            aclosing(handler(await public.receive(rpc, context) if public else request, caller)) as responses,
        ):
            async for response in responses:
                if response is not None:
                    await context.write(response)

    def parse(data: bytes) -> Message:
        litter.make_room(len(data))
        return rpc.request.FromString(data)

    if public:
        # On the wire a single request is a stream of one, and a stream's handler starts before it has come.
        bind: Any = grpc.stream_stream_rpc_method_handler if rpc.streams else grpc.stream_unary_rpc_method_handler
        return bind(streaming if rpc.streams else unary, None, rpc.response.SerializeToString)
    if rpc.streams:
        return grpc.unary_stream_rpc_method_handler(streaming, parse, rpc.response.SerializeToString)
    return grpc.unary_unary_rpc_method_handler(unary, parse, rpc.response.SerializeToString)


def _line_handler(rpc: Rpc, handler: Handler, server: lines.LineServer) -> Any:
    method = rpc.grpc_path[1:]

    async def answer(call: LineCall, send: lines.Send) -> TerretError | None:
        with rpc_span(method, {"traceparent": call.traceparent}) as failed:
            try:
                caller = Caller(call.owner, call.waits, cast("Role", call.role), call.agent)
                litter.make_room(len(data := call.request))
                result = handler(rpc.request.FromString(data), caller)
                if rpc.streams:
                    async with aclosing(result) as responses:
                        async for response in responses:
                            await send(response.SerializeToString())
                else:
                    await send((await result).SerializeToString())
                return None
            except Exception as cause:
                error = as_terret_error(cause)
                failed(error.kind)
                return error

    async def serve(_calls: Any, context: Any) -> None:
        try:
            await authenticate_service(rpc, dict(context.invocation_metadata()))
        except TerretError as error:
            await _refuse(context, error)
        await server.serve(context, answer)

    return grpc.stream_stream_rpc_method_handler(serve, LineCall.FromString, LineAnswer.SerializeToString)


@asynccontextmanager
async def grpc_server(
    address: str,
    rpcs: Iterable[Rpc],
    handlers: Handlers,
    authenticate: Authenticate = authenticate_service,
    public: Public | None = None,
    drain_seconds: float = DRAIN_SECONDS,
) -> AsyncIterator[health.aio.HealthServicer]:
    """Serves `rpcs`, with the standard health and reflection services, which need no token."""
    options = {
        # Otherwise a second process could silently share the port.
        "grpc.so_reuseport": 0,
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
        "grpc.http2.max_ping_strikes": 0,
        **(public.options if public else _RENEWING if wiring.deployment() else {}),
    }
    server = grpc.aio.server(options=[*options.items(), *QUIET])
    services: dict[str, dict[str, Any]] = defaultdict(dict)
    line_server = lines.LineServer()
    for rpc in rpcs:
        services[rpc.service][rpc.name] = _method_handler(rpc, handlers[rpc.request], authenticate, public)
        if rpc.frequent:
            services[rpc.service][rpc.name + lines.PATH_SUFFIX] = _line_handler(rpc, handlers[rpc.request], line_server)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(*service) for service in services.items()])
    status = health.aio.HealthServicer()
    await status.set("", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    if public and public.credentials:
        server.add_secure_port(address, public.credentials)
    else:
        server.add_insecure_port(address)
    await server.start()
    try:
        yield status
    finally:
        await status.enter_graceful_shutdown()
        line_server.stop()
        await server.stop(drain_seconds)
