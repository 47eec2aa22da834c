"""When a worker's right to touch a workspace ends, unless it is renewed."""

import asyncio
import time
from collections.abc import Callable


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
