"""Ends a stream once its caller would no longer be let in, whichever replica made the change.

It hears of a change over NATS, and also checks every 15 seconds. A change of role ends a stream too.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TypeVar

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.rpc import Caller
from terret.gateway import accounts
from terret.gateway.accounts import Visitor
from terret.v1.identity_pb2 import AccessChanged

T = TypeVar("T")

# In case a message was lost.
_RECHECK_SECONDS = 15
# A change may have come between a request's admission and the start of its stream. Short streams need not pay for it.
_FIRST_CHECK_SECONDS = 1


@dataclass(eq=False)
class _Stream:
    news: asyncio.Event = field(default_factory=asyncio.Event)
    refusal: TerretError | None = None
    # Set while it waits for its next item.
    waiting: asyncio.Timeout | None = None


class OpenStreams:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._open: dict[str, set[_Stream]] = defaultdict(set)

    async def hear(self, change: AccessChanged) -> None:
        for stream in self._open.get(change.user, ()):
            stream.news.set()

    async def while_admitted(self, source: AsyncGenerator[T], caller: Caller) -> AsyncGenerator[T]:
        assert isinstance(caller, Visitor)
        stream = _Stream()
        self._open[caller.owner].add(stream)
        watching = asyncio.create_task(self._watch(stream, caller))
        try:
            async with aclosing(source):
                while not stream.refusal:
                    try:
                        async with asyncio.timeout(None) as stream.waiting:
                            item = await anext(source)
                    except StopAsyncIteration:
                        return
                    except TimeoutError:
                        if not stream.refusal:
                            raise
                    finally:
                        stream.waiting = None
                    if not stream.refusal:
                        yield item
                raise stream.refusal
        finally:
            watching.cancel()
            self._open[caller.owner].discard(stream)

    async def _watch(self, stream: _Stream, caller: Visitor) -> None:
        seconds = min(caller.seconds_left, _FIRST_CHECK_SECONDS)
        while not stream.refusal:
            await doze(stream.news, seconds)
            stream.news.clear()
            try:
                now = await accounts.look_up(self._pool, caller.digest, caller.browser, caller.address)
            except TerretError as error:
                stream.refusal = error
            except (*OUTAGES, OSError):
                seconds = _FIRST_CHECK_SECONDS
            else:
                seconds = min(now.seconds_left, _RECHECK_SECONDS)
                if now.role != caller.role:
                    # One that is opened again has the new role's rights. After a rise, that is sure to work.
                    kind = Kind.FORBIDDEN if now.role < caller.role else Kind.UNAVAILABLE
                    stream.refusal = TerretError(kind, "Your role has changed, which ends this stream.")
        if stream.waiting:
            stream.waiting.reschedule(0)
