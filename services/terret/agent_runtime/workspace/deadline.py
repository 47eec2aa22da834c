"""When a worker's right to touch a workspace ends, unless it is renewed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Lapsed(Exception):
    """The deadline passed or the watchdog died, so what it guarded was ended or never started."""


class Deadline:
    def __init__(self, until: float) -> None:
        # By time.monotonic(), which is the same clock in every process.
        self.until = until
        self.listeners: set[Callable[[], None]] = set()

    def extend(self, until: float) -> None:
        self.until = until
        for listener in self.listeners:
            listener()

    async def renewed(self) -> None:
        """Returns once there is time left. A worker that has lost its lease is cancelled instead."""
        while self.until < time.monotonic() + 1:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


@asynccontextmanager
async def kept_alive(seconds: float) -> AsyncIterator[Deadline]:
    """For work that has no lease. It passes only once this worker has been frozen for `seconds`."""
    deadline = Deadline(time.monotonic() + seconds)

    async def renew() -> None:
        while True:
            await asyncio.sleep(1)
            deadline.extend(time.monotonic() + seconds)

    renewing = asyncio.create_task(renew())
    try:
        yield deadline
    finally:
        renewing.cancel()
