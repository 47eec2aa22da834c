"""A service's calls to the others."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health_pb2, health_pb2_grpc

from terret.foundation import advice, lines, wiring
from terret.foundation.api import RPC_FOR, Rpc, give_key
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.rpc import MAX_MESSAGE_BYTES, NO_ONE, QUIET, Caller
from terret.foundation.telemetry import traceparent
from terret.v1.lines_pb2 import LineAnswer, LineCall

M = TypeVar("M", bound=Message)

_CALL_SECONDS = 15
# For peers that are DNS names. The second is how long a connection is tried: a container that has gone never refuses.
_BY_NAME = [("grpc.dns_min_time_between_resolutions_ms", 500), ("grpc.min_reconnect_backoff_ms", 2000)]
_LOOK_UP_SECONDS = 2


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
                    *QUIET,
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
