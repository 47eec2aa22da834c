"""Keeps a service up with another's facts."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress

from asyncpg import DeadlockDetectedError

from terret.foundation.db import OUTAGES
from terret.foundation.errors import TerretError
from terret.foundation.telemetry import log


async def follow(
    what: str,
    consume: Callable[[Callable[[object], None]], Coroutine[None, None, None]],
    catch_up: Callable[[], Awaitable[None]],
    sweep_seconds: float,
) -> None:
    """Catches up whenever `consume` calls its argument, and every `sweep_seconds` in case a wake-up was lost."""
    wake = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(consume(lambda _: wake.set()))
        while True:
            wake.clear()
            try:
                await catch_up()
            except (TerretError, DeadlockDetectedError, *OUTAGES, OSError) as error:
                log.warning(f"cannot fetch {what}", error=str(error))
            await doze(wake, sweep_seconds)


async def doze(wake: asyncio.Event, seconds: float | None) -> None:
    """Until the wake-up, or until it is time to look anyway."""
    with suppress(TimeoutError):
        await asyncio.wait_for(wake.wait(), seconds)


async def looks(seconds: float = math.inf) -> AsyncIterator[None]:
    """The moments at which to look whether work in hand is done: often at first, and then twice a second."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while (waited := clock() - began) < seconds:
        yield
        await asyncio.sleep(min(0.02 + waited / 10, 0.5))
