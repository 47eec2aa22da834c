"""Slow work that is done once however many ask for it, and that outlives any one request."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Well within the time that a call between services may take.
_PATIENCE_SECONDS = 8


class Jobs(Generic[T]):
    """Keeps the latest job for each of the keys that were used last."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._jobs: OrderedDict[Hashable, tuple[Hashable, asyncio.Task[T]]] = OrderedDict()

    def start(self, key: Hashable, stamp: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        """Starts `work`, unless the key's job has this stamp and has not failed."""
        held, job = self._jobs.pop(key, (None, None))
        if not job or held != stamp or (job.done() and (job.cancelled() or job.exception())):
            job = asyncio.create_task(work())
        self._jobs[key] = stamp, job
        if len(self._jobs) > self._size:
            self._jobs.popitem(last=False)
        return job

    def drop(self, key: Hashable) -> None:
        self._jobs.pop(key, None)


async def finish_soon(*jobs: asyncio.Task[Any]) -> bool:
    """Waits a while, and says whether they are all done. Those that are not go on."""
    if unfinished := [job for job in jobs if not job.done()]:
        await asyncio.wait(unfinished, timeout=_PATIENCE_SECONDS)
    return all(job.done() for job in jobs)
