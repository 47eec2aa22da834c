"""Bounds the heavy reads that any viewer may ask for."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError

T = TypeVar("T")
MOST_WAITING = 20


class Turns:
    """One runs at a time. All who ask for the same while it waits share it, so no answer is older than its question."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting: dict[Hashable, asyncio.Task[Any]] = {}
        # The loop holds a task only weakly.
        self._unfinished: set[asyncio.Task[Any]] = set()

    async def take(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            async with self._turn:
                del self._waiting[key]
                return await work()

        if key not in self._waiting:
            if len(self._waiting) >= MOST_WAITING:
                message = f"The Atlas has {MOST_WAITING} such requests waiting. Try again."
                raise TerretError(Kind.UNAVAILABLE, message, BUSY_SECONDS)
            task = self._waiting[key] = asyncio.create_task(run())
            self._unfinished.add(task)
            task.add_done_callback(self._unfinished.discard)
        # A thread goes on when its caller hangs up, so the turn must too.
        result: T = await asyncio.shield(self._waiting[key])
        return result
