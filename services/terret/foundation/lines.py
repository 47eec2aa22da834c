"""gRPC streams that stay open between the calls which every step and completion makes.

In Python, to begin and end a gRPC call costs more than twice what a message on an open one does. A line carries one
call at a time, so flow control stays gRPC's, and a call is cancelled by cancelling its line.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import grpc

from terret.foundation.errors import Kind, TerretError
from terret.v1.lines_pb2 import LineAnswer, LineCall

PATH_SUFFIX = "Line"
# A line stays with one replica, so it is used only for this long. Work then spreads to replicas that are new.
_LIFE_SECONDS = 5
# In one message, so that a handler that never pauses is held back too.
_MOST_RESPONSES = 4

Send = Callable[[bytes], Awaitable[None]]


class _Line:
    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.ends_at = time.monotonic() + _LIFE_SECONDS


class Lines:
    """A client's lines for one RPC."""

    def __init__(self, open_stream: Callable[[bool], Any]) -> None:
        """`open_stream` is told whether to wait for a service that is down."""
        self._open_stream = open_stream
        self._free: deque[_Line] = deque()

    async def call(self, call: LineCall, wait_for_ready: bool) -> AsyncGenerator[bytes]:
        """Raises gRPC's error where the line breaks. Closing the generator cancels the call."""
        free = self._take()
        while True:
            line, reused, free = free or self._open(wait_for_ready), bool(free), None
            answer = None
            try:
                try:
                    await line.stream.write(call)
                except (asyncio.InvalidStateError, grpc.aio.AioRpcError):
                    # The call was not delivered. Of a new line, the read says why it has ended.
                    if reused:
                        continue
                answer = await line.stream.read()
                # A replica that is stopping ends its free lines in good order, and has not read what they were sent.
                if answer is grpc.aio.EOF:
                    answer = None
                    continue
                while not answer.last:
                    for response in answer.responses:
                        yield response
                    answer = await line.stream.read()
            finally:
                if answer and answer.last and time.monotonic() < line.ends_at:
                    self._free.append(line)
                else:
                    line.stream.cancel()
            for response in answer.responses:
                yield response
            if answer.error_kind:
                raise TerretError(Kind[answer.error_kind], answer.error, answer.retry_after)
            return

    def _take(self) -> _Line | None:
        while self._free:
            if not (line := self._free.pop()).stream.done():
                return line
        return None

    def _open(self, wait_for_ready: bool) -> _Line:
        line = _Line(self._open_stream(wait_for_ready))
        asyncio.get_running_loop().call_later(_LIFE_SECONDS, self._retire, line)
        return line

    def _retire(self, line: _Line) -> None:
        """One that is in use ends with its call."""
        with suppress(ValueError):
            self._free.remove(line)
            line.stream.cancel()


class LineServer:
    """Answers the lines of one server."""

    def __init__(self) -> None:
        self._free: set[asyncio.Timeout] = set()
        self._stopping = False

    def stop(self) -> None:
        """Ends the free lines, which the server would otherwise wait for, and the others as they become free."""
        self._stopping = True
        for waiting in self._free:
            waiting.reschedule(0)

    async def serve(self, context: Any, answer: Callable[[LineCall, Send], Awaitable[TerretError | None]]) -> None:
        call = await context.read()
        while call is not grpc.aio.EOF:
            answers = _Answers(context)
            try:
                await answers.end(await answer(call, answers.send))
            finally:
                answers.abandon()
            call = await self._next_call(context)

    async def _next_call(self, context: Any) -> Any:
        if not self._stopping:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as waiting:
                    self._free.add(waiting)
                    try:
                        return await context.read()
                    finally:
                        self._free.discard(waiting)
        return grpc.aio.EOF


class _Answers:
    """Writes what a handler has given whenever it pauses, so that its last response and its end are one message."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._unsent = LineAnswer()
        self._due: asyncio.Handle | None = None
        self._writing: asyncio.Future[None] | None = None

    async def send(self, response: bytes) -> None:
        await self._written()
        self._unsent.responses.append(response)
        if len(self._unsent.responses) == _MOST_RESPONSES:
            self._write()
        elif not self._due:
            self._due = asyncio.get_running_loop().call_soon(self._write)

    async def end(self, error: TerretError | None) -> None:
        if self._due:
            self._due.cancel()
        await self._written()
        answer = self._unsent
        answer.last = True
        if error:
            answer.error_kind, answer.retry_after = error.kind.name, error.retry_after
            answer.error = error.message.encode(errors="replace").decode()
        await self._context.write(answer)

    def abandon(self) -> None:
        if self._due:
            self._due.cancel()
        if self._writing and not self._writing.cancel() and not self._writing.cancelled():
            # Its client has left, so there is no one to tell.
            self._writing.exception()

    def _write(self) -> None:
        if self._due:
            self._due.cancel()
        self._writing = asyncio.ensure_future(self._context.write(self._unsent))
        self._unsent, self._due = LineAnswer(), None

    async def _written(self) -> None:
        """A client that does not read holds the handler back here."""
        if self._writing:
            await self._writing
            self._writing = None
