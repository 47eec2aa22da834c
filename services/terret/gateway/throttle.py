"""Keeps one user or address from taking the server from the rest. docs/reference/limits.md states the limits."""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from ipaddress import ip_network
from typing import Any, TypeVar

from google.protobuf.message import Message

from terret.foundation import live_settings
from terret.foundation.api import RPC_FOR
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.patience import within
from terret.foundation.rpc import Caller, Handler, Handlers
from terret.gateway import capacity
from terret.gateway.addresses import client_address
from terret.gateway.allowances import Allowances
from terret.gateway.sizes import check_fields

C = TypeVar("C", bound=Caller)
T = TypeVar("T")

# Long enough for Postgres to restart.
ADMISSION_SECONDS = 15
# Longer than a call to another service and its last repeat.
ANSWER_SECONDS = 35
# One user's short requests to one service. The rest wait here, and not ahead of others for that service's pool.
_CALLS_AT_ONCE = 32
_REMEMBERED_CREDENTIALS = 50_000


class Throttle:
    def __init__(self, allowances: Allowances) -> None:
        self._allowances = allowances
        self._streams: Counter[str] = Counter()
        self._admitting = 0
        # Hashes of the credentials that worked when last tried, oldest first.
        self._good: dict[int, None] = {}

    async def admit(self, headers: Mapping[str, str], identify: Callable[[], Awaitable[C]]) -> C:
        """An address that sends too many bad tokens is refused unheard, but for those that are known to be good.

        A whole office may have one address, and one forgotten script must not lock it out.
        """
        limits = live_settings.current().limits
        shown = headers.get("authorization") or headers.get("x-terret-proof")
        guesses, credential = f"guesses:{_network(headers)}", hash(shown)
        if shown and credential not in self._good:
            self._check(guesses, limits.bad_tokens_per_minute, "bad tokens from this address", "bad_tokens")
        if self._admitting >= limits.open_requests:
            message = f"The server is busy: {limits.open_requests:,} requests wait for the database"
            raise TerretError(Kind.UNAVAILABLE, f"{message} (limits.open_requests). Try again.", BUSY_SECONDS)
        self._admitting += 1
        try:
            caller = await within(ADMISSION_SECONDS, identify())
        except TerretError as error:
            if shown and error.kind is Kind.UNAUTHENTICATED:
                self._good.pop(credential, None)
                self._allowances.use(guesses, limits.bad_tokens_per_minute)
            raise
        finally:
            self._admitting -= 1
        self._good[credential] = self._good.pop(credential, None)
        if len(self._good) > _REMEMBERED_CREDENTIALS:
            del self._good[next(iter(self._good))]
        self._take(f"user:{caller.owner}", limits.requests_per_minute, "requests of yours", "requests")
        capacity.take_place(caller.owner, limits.open_requests)
        return caller

    def admit_sign_in(self, headers: Mapping[str, str]) -> None:
        per_minute = live_settings.current().limits.sign_ins_per_minute
        self._take(f"sign-in:{_network(headers)}", per_minute, "sign-in requests from this address", "sign_ins")

    def bounded(self, handlers: Handlers) -> dict[type[Message], Handler]:
        """Each then checks its request's fields, and either answers in time or counts as an open stream."""

        def unary(handler: Handler) -> Handler:
            async def in_turn(request: Message, caller: Caller) -> Any:
                async with capacity.turns(caller.owner, RPC_FOR[type(request)].served_by, _CALLS_AT_ONCE):
                    return await handler(request, caller)

            async def answer(request: Message, caller: Caller) -> Any:
                check_fields(request)
                action = RPC_FOR[type(request)].action
                seconds = action.seconds if action else 0
                return await within(max(ANSWER_SECONDS, seconds), (handler if seconds else in_turn)(request, caller))

            return answer

        def streaming(handler: Handler) -> Handler:
            def follow(request: Message, caller: Caller) -> AsyncGenerator[Any]:
                check_fields(request)
                return self.counted(handler(request, caller), caller)

            return follow

        return {kind: (streaming if RPC_FOR[kind].streams else unary)(each) for kind, each in handlers.items()}

    async def counted(self, stream: AsyncGenerator[T], caller: Caller) -> AsyncGenerator[T]:
        """Each replica counts its own, since what a stream takes is that replica's memory."""
        async with aclosing(stream):
            if self._streams[caller.owner] >= (most := live_settings.current().limits.open_streams):
                message = f"You have {most:,} streams open, which is the limit (limits.open_streams). Close some."
                raise TerretError(Kind.RATE_LIMITED, message, BUSY_SECONDS)
            self._streams[caller.owner] += 1
            try:
                async for item in stream:
                    yield item
            finally:
                self._streams[caller.owner] -= 1

    def _take(self, key: str, per_minute: int, what: str, setting: str) -> None:
        self._check(key, per_minute, what, setting)
        self._allowances.use(key, per_minute)

    def _check(self, key: str, per_minute: int, what: str, setting: str) -> None:
        if seconds := math.ceil(self._allowances.wait(key, per_minute)):
            limit = f"The limit is {per_minute:,} a minute (limits.{setting}_per_minute)."
            raise TerretError(Kind.RATE_LIMITED, f"Too many {what}. {limit} Try again in {seconds} s.", seconds)


def _network(headers: Mapping[str, str]) -> str:
    """With IPv6, one machine can use any address of its /64."""
    address = client_address(headers)
    return str(ip_network((address, 64), strict=False)) if ":" in address else address
