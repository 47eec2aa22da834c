"""When a worker's right to touch a workspace ends, unless it is renewed."""

import asyncio
import time


class Deadline:
    def __init__(self, until: float) -> None:
        # By time.monotonic().
        self.until = until

    def extend(self, until: float) -> None:
        self.until = until

    async def renewed(self) -> None:
        """Returns once there is time left. A worker that has lost its lease is cancelled instead."""
        while self.until < time.monotonic() + 1:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
