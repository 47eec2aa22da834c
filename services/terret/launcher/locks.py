"""File locks. The kernel releases one when its holders die, so none is ever stale."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.launcher.progress import say


def try_lock(file: IO[bytes], *, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_cache_lock(name: str) -> IO[bytes]:
    folder = paths.cache() / "locks"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return (folder / name).open("ab")
    except OSError as error:
        raise TerretError(
            Kind.INVALID, f"{paths.cache()} cannot be written: {error.strerror}. Set TERRET_CACHE to another folder."
        ) from None


@asynccontextmanager
async def cache_lock(name: str) -> AsyncIterator[None]:
    """Homes share the cache, so they take turns to add to it."""
    with open_cache_lock(name) as file:
        if not try_lock(file):
            say(f"Waiting for another Terret, which is downloading {name}.")
            while not try_lock(file):  # noqa: ASYNC110 (a blocking flock could not be cancelled)
                await asyncio.sleep(0.1)
        yield
