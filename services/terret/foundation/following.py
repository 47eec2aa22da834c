"""Keeps a service up with another's facts."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress

from asyncpg import DeadlockDetectedError

from terret.foundation.db import OUTAGES, Pool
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
        await keep_catching_up(what, wake, catch_up, sweep_seconds)


async def keep_catching_up(
    what: str, wake: asyncio.Event, catch_up: Callable[[], Awaitable[None]], sweep_seconds: float
) -> None:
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


async def attend_each(
    pool: Pool, query: str, attend: Callable[[str], Coroutine[None, None, None]], wake: asyncio.Event, seconds: float
) -> None:
    """Keeps one task at work on each `id` that the query gives. It asks at each wake-up, and every `seconds`."""
    busy: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            wake.clear()
            busy = {key: task for key, task in busy.items() if not task.done()}
            with suppress(*OUTAGES, OSError):
                for key in {row["id"] for row in await pool.fetch(query)} - busy.keys():
                    busy[key] = tasks.create_task(attend(key))
            await doze(wake, seconds)
