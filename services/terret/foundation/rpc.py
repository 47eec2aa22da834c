"""gRPC servers and clients, built from the RPC list."""

import asyncio
import errno
import hmac
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import asyncpg
import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from terret.foundation import advice, lines, litter, wiring
from terret.foundation.api import RPC_FOR, Rpc, give_key
from terret.foundation.db import OUTAGES
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.telemetry import log, rpc_span, traceparent
from terret.v1.lines_pb2 import LineAnswer, LineCall
from terret.v1.options_pb2 import ROLE_UNSPECIFIED, Role

M = TypeVar("M", bound=Message)

# A model request carries a whole conversation.
MAX_MESSAGE_BYTES = 64 * 1024 * 1024
# gRPC carries an error's text in a header, and refuses long ones.
_MAX_ERROR_BYTES = 2000
_CALL_SECONDS = 15
# Among the headers of a public request, where it came from. No client can send a header of this name.
PEER = ":peer"
# How long a service that is told to stop lets work in progress go on.
DRAIN_SECONDS = 25
# A fixed, wide window in place of bandwidth probes, each of which wakes both processes.
_QUIET = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 4 << 20), ("grpc.enable_channelz", 0)]
# In containers, a peer is a DNS name. gRPC looks it up again only when a connection ends, so a server ends each after
# a while, once its calls are over, and its callers then find the replicas that were added.
_RENEWING = {"grpc.max_connection_age_ms": 30_000}
# The second is how long a connection is tried. The address of a container that has gone does not even refuse.
_BY_NAME = [("grpc.dns_min_time_between_resolutions_ms", 500), ("grpc.min_reconnect_backoff_ms", 2000)]
_LOOK_UP_SECONDS = 2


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
    server = grpc.aio.server(options=[*options.items(), *_QUIET])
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


class Peers:
    """Calls the other services. The request's type says which one."""

    def __init__(self) -> None:
        self._token = wiring.require(wiring.SERVICE_TOKEN)
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._methods: dict[type[Message], tuple[grpc.aio.Channel, Any]] = {}
        self._lines: dict[type[Message], lines.Lines] = {}
        self._opened_at: dict[str, float] = {}
        self._by_name = bool(wiring.deployment())

    async def call(self, request: Message, response: type[M], caller: Caller) -> M:
        """Waits a while for a service that is restarting."""
        rpc = RPC_FOR[type(request)]
        assert rpc.response is response
        if rpc.frequent:
            return await self._call_on_line(rpc, request, response, caller)
        give_key(request)
        deadline = time.monotonic() + _CALL_SECONDS
        seconds = max(rpc.action.seconds if rpc.action else 0, _CALL_SECONDS)
        while True:
            try:
                reply: M = await self._method(rpc)(
                    request, metadata=self._metadata(caller), timeout=seconds, wait_for_ready=caller.waits
                )
                return reply
            except grpc.aio.AioRpcError as cause:
                error = _from_status(rpc, cause)
            # A call that was on its way when its service or the database died may or may not have had its effect.
            if not (caller.waits and error.kind.retryable and rpc.repeatable and time.monotonic() < deadline):
                raise error
            await asyncio.sleep(0.1)

    async def call_once(
        self, request: Message, response: type[M], caller: Caller, seconds: float, *, wait_for_ready: bool
    ) -> M:
        """For an adviser. Without `wait_for_ready`, it fails at once where the service is down."""
        rpc = RPC_FOR[type(request)]
        assert rpc.response is response
        try:
            reply: M = await self._method(rpc)(
                request, metadata=self._metadata(caller), timeout=seconds, wait_for_ready=wait_for_ready
            )
        except grpc.aio.AioRpcError as error:
            raise _from_status(rpc, error) from None
        return reply

    async def stream(self, request: Message, response: type[M], caller: Caller) -> AsyncGenerator[M]:
        """Closing the generator cancels the call."""
        rpc = RPC_FOR[type(request)]
        assert rpc.response is response
        responses = self._on_line(rpc, request, caller, False) if rpc.frequent else self._plain(rpc, request, caller)
        try:
            async with aclosing(responses):
                async for data in responses:
                    yield response.FromString(data)
        except grpc.aio.AioRpcError as error:
            raise _from_status(rpc, error) from None

    async def _plain(self, rpc: Rpc, request: Message, caller: Caller) -> AsyncGenerator[bytes]:
        method: Any = self._channel(rpc.served_by).unary_stream(rpc.grpc_path, rpc.request.SerializeToString)
        call = method(request, metadata=self._metadata(caller))
        try:
            while (data := await call.read()) is not grpc.aio.EOF:
                yield data
        finally:
            call.cancel()

    async def _call_on_line(self, rpc: Rpc, request: Message, response: type[M], caller: Caller) -> M:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                (reply,) = [data async for data in self._on_line(rpc, request, caller, caller.waits)]
        except TimeoutError:
            raise _no_answer(rpc, late=True) from None
        except grpc.aio.AioRpcError as error:
            raise _from_status(rpc, error) from None
        return response.FromString(reply)

    def _on_line(self, rpc: Rpc, request: Message, caller: Caller, wait_for_ready: bool) -> AsyncGenerator[bytes]:
        def open_stream(wait_for_ready: bool) -> Any:
            path, channel = rpc.grpc_path + lines.PATH_SUFFIX, self._channel(rpc.served_by)
            method = channel.stream_stream(path, LineCall.SerializeToString, LineAnswer.FromString)
            return method(metadata=self._metadata(NO_ONE), wait_for_ready=wait_for_ready)

        if rpc.request not in self._lines:
            self._lines[rpc.request] = lines.Lines(open_stream)
        call = LineCall(
            request=request.SerializeToString(),
            owner=caller.owner,
            waits=caller.waits,
            role=caller.role,
            agent=caller.agent,
            traceparent=traceparent(),
        )
        return self._lines[rpc.request].call(call, wait_for_ready)

    async def answers(self, service: str) -> bool:
        """Whether any of its replicas is serving now."""
        stub = health_pb2_grpc.HealthStub(self._channel(service))
        try:
            reply = await stub.Check(health_pb2.HealthCheckRequest(), timeout=1)
        except grpc.aio.AioRpcError:
            return False
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)

    async def aclose(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels.values()))

    def _metadata(self, caller: Caller) -> tuple[tuple[str, str], ...]:
        return (
            ("authorization", f"Bearer {self._token}"),
            ("terret-owner", caller.owner),
            ("terret-waits", "yes" if caller.waits else "no"),
            ("terret-role", str(caller.role)),
            ("terret-agent", "yes" if caller.agent else "no"),
            ("traceparent", traceparent()),
        )

    def _method(self, rpc: Rpc) -> Any:
        channel = self._channel(rpc.served_by)
        bound_to, method = self._methods.get(rpc.request, (None, None))
        if bound_to is not channel:
            method = channel.unary_unary(rpc.grpc_path, rpc.request.SerializeToString, rpc.response.FromString)
            self._methods[rpc.request] = channel, method
        return method

    def _is_stuck(self, service: str) -> bool:
        """A service with no replica has no name, and gRPC would soon wait two minutes between look-ups."""
        return (
            self._by_name
            and self._channels[service].get_state() is grpc.ChannelConnectivity.TRANSIENT_FAILURE
            and time.monotonic() > self._opened_at[service] + _LOOK_UP_SECONDS
        )

    def _channel(self, service: str) -> grpc.aio.Channel:
        if service not in self._channels or self._is_stuck(service):
            # Calls on the old one keep it open until they end.
            self._opened_at[service] = time.monotonic()
            address = wiring.require(wiring.address_variable(service))
            self._channels[service] = grpc.aio.insecure_channel(
                f"ipv4:{address}" if "," in address else address,
                options=[
                    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                    ("grpc.enable_http_proxy", 0),
                    *_QUIET,
                    *(_BY_NAME if self._by_name else ()),
                    # The default back-off reaches two minutes, long after a service is back.
                    ("grpc.initial_reconnect_backoff_ms", 100),
                    ("grpc.max_reconnect_backoff_ms", 500),
                    ("grpc.lb_policy_name", "round_robin"),
                    # A frozen replica keeps its connections open, so calls in progress ping it.
                    ("grpc.keepalive_time_ms", 1000),
                    ("grpc.keepalive_timeout_ms", 2000),
                    ("grpc.http2.ping_timeout_ms", 2000),
                    ("grpc.http2.max_pings_without_data", 0),
                ],
            )
        return self._channels[service]


def _from_status(rpc: Rpc, error: grpc.aio.AioRpcError) -> TerretError:
    trailers = dict(tuple(error.trailing_metadata() or ()))
    if kind := trailers.get("terret-error"):
        return TerretError(Kind[str(kind)], error.details() or "", int(trailers.get("retry-after", 0)))
    if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
        return TerretError(Kind.TOO_LARGE, f"A message for {rpc.served_by} is over {MAX_MESSAGE_BYTES >> 20} MiB.")
    return _no_answer(rpc, late=error.code() is grpc.StatusCode.DEADLINE_EXCEEDED)


def _no_answer(rpc: Rpc, *, late: bool) -> TerretError:
    message = f"The {rpc.served_by} service does not answer. Try again, or run {advice.status()}."
    return TerretError(Kind.UNAVAILABLE, message, BUSY_SECONDS * late)
