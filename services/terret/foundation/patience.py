"""A time limit that holds even while Postgres is frozen."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from terret.foundation import advice
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError

T = TypeVar("T")


async def within(seconds: float, work: Awaitable[T]) -> T:
    """`asyncio.timeout` waits for what it cancels, and a cancelled query waits for the server to confirm."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if task.done():
            return task.result()
    finally:
        if task.cancel():
            # Nobody is left to hear how it ends.
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    raise TerretError(
        Kind.UNAVAILABLE,
        f"The database or a service gave no answer in {seconds:g} seconds. Try again, or run {advice.status()}.",
        BUSY_SECONDS,
    )
