"""Keeps a transfer within the size that a workspace may have.

It is measured twice a second, or less often in a large tree, so a transfer may pass the limit before it is stopped.
"""

import asyncio
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError

T = TypeVar("T")

_LOOK_SECONDS = 0.5
# An empty file or folder still takes an inode.
_LEAST_BYTES = 4096


def size_of(folder: Path) -> int:
    """Git's folder is left out: what comes into it has been counted in the mirror."""
    size, pending = 0, [str(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    size += max(entry.stat(follow_symlinks=False).st_size, _LEAST_BYTES)
                    if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                        pending.append(entry.path)
    return size


async def within_room(folder: Path, work: Coroutine[Any, Any, T], besides: int = 0) -> T:
    """Ends `work` once `folder` is over the limit. `besides` are the bytes in it that do not count."""
    limit, task, pause = live_settings.current().workspaces.size_mb, asyncio.create_task(work), _LOOK_SECONDS
    try:
        while True:
            done, _ = await asyncio.wait([task], timeout=pause)
            began = time.monotonic()
            if await asyncio.to_thread(size_of, folder) - besides > limit << 20:
                raise TerretError(
                    Kind.TOO_LARGE, f"The repository takes over {limit:,} MiB. An admin can raise workspaces.size_mb."
                )
            if done:
                return task.result()
            pause = max(_LOOK_SECONDS, 4 * (time.monotonic() - began))
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
