"""The worker's side of the watchdog. Whatever starts a program or changes a workspace is asked of a keeper."""

import asyncio
import math
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar, TypeVarTuple, cast

from terret.agent_runtime.workspace import keeper
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.foundation import advice
from terret.foundation.errors import Kind, TerretError

T = TypeVar("T")
Given = TypeVarTuple("Given")


class _Watchdog:
    """Started when it is first needed, and again if it dies. It ends when this process does."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def fork(self, lock: str) -> socket.socket:
        while True:
            connection = self._connect()
            with suppress(BlockingIOError, ConnectionError):
                # It sends one byte once it has loaded, which is left there to be seen each time.
                if connection.recv(1, socket.MSG_PEEK):
                    return self._send(connection, lock)
            await asyncio.sleep(0.01)

    def _send(self, connection: socket.socket, lock: str) -> socket.socket:
        ours, theirs = socket.socketpair()
        with ours, theirs, keeper.memory_file(os.fsencode(lock)) as path:
            socket.send_fds(connection, [b"!"], [theirs.fileno(), path.fileno()])
            ours.setblocking(False)
            return ours.dup()

    def _connect(self) -> socket.socket:
        if self._running and self._running[0].poll() is not None:
            _, connection = self._running
            self._running = None
            with connection, suppress(OSError):
                if not connection.recv(1):
                    raise TerretError(
                        Kind.UNAVAILABLE, f"The watchdog did not start. See {advice.logs('agent-runtime')}."
                    )
        if not self._running:
            ours, theirs = socket.socketpair()
            ours.setblocking(False)
            with theirs:
                argv = [sys.executable, "-P", "-m", f"{__package__}.watchdog"]
                self._running = subprocess.Popen(argv, stdin=theirs.fileno(), start_new_session=True), ours
        return self._running[1]


class Keeper:
    def __init__(self, connection: socket.socket, deadline: Deadline) -> None:
        self._connection = connection
        self._deadline = deadline
        self._turn = asyncio.Lock()

    def tell(self, kind: bytes = keeper.EXTEND) -> None:
        # A keeper that has gone is noticed by whoever waits for its answer.
        with suppress(OSError):
            self._connection.send(keeper.MESSAGE.pack(kind, self._deadline.until))

    async def ask(self, function: Callable[[*Given], T], *arguments: *Given, files: Sequence[int] = ()) -> T:
        """Cancelling asks the keeper to stop, and waits until it has."""
        async with self._turn:
            with keeper.memory_file(pickle.dumps((function, arguments))) as request:
                message = keeper.MESSAGE.pack(keeper.REQUEST, self._deadline.until)
                try:
                    socket.send_fds(self._connection, [message], [request.fileno(), *files])
                except OSError:
                    raise Lapsed from None
            reply = asyncio.create_task(self._reply())
            try:
                await asyncio.wait([reply])
            except asyncio.CancelledError:
                self.tell(keeper.STOP)
                while not reply.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([reply])
                if not reply.cancelled():
                    reply.exception()
                raise
        value, error = reply.result()
        if error:
            raise TerretError(*error) if isinstance(error, tuple) else error
        return cast(T, value)

    async def _reply(self) -> Any:
        (size,) = keeper.REPLY_SIZE.unpack(await self._read(keeper.REPLY_SIZE.size))
        return pickle.loads(await self._read(size))

    async def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            try:
                piece = await asyncio.get_running_loop().sock_recv(self._connection, size - len(data))
            except OSError:
                piece = b""
            if not piece:
                raise Lapsed
            data += piece
        return data


_watchdog = _Watchdog()
_current: ContextVar[Keeper | None] = ContextVar("keeper", default=None)


@asynccontextmanager
async def new_keeper(deadline: Deadline, lock: str = "") -> AsyncIterator[Keeper]:
    """It acts for this task, and the tasks that it starts, until the block ends. `lock` is a file for `take_lock`."""
    with await _watchdog.fork(lock) as connection:
        own = Keeper(connection, deadline)
        own.tell()
        deadline.listeners.add(own.tell)
        token = _current.set(own)
        try:
            yield own
        finally:
            _current.reset(token)
            deadline.listeners.discard(own.tell)
            # Wakes a task that was left waiting for an answer.
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@asynccontextmanager
async def watched(deadline: Deadline | None = None) -> AsyncIterator[Keeper]:
    """The task's keeper, or else a new one that holds no lock."""
    if own := _current.get():
        yield own
    else:
        async with new_keeper(deadline or Deadline(math.inf)) as own:
            yield own


async def perform(function: Callable[[*Given], T], *arguments: *Given) -> T:
    """Calls a module's function in the task's keeper, unless the deadline has passed."""
    async with watched() as own:
        return await own.ask(function, *arguments)
