"""The workspace's lock. A keeper holds it, so a worker that is frozen or dead neither keeps it nor acts under it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from terret.agent_runtime.workspace import aftercare, git_view, watch
from terret.agent_runtime.workspace.workspace import Workspace

_MOMENT_SECONDS = 1


def lock_of(root: Path) -> Path:
    """Not the folder itself, which a command could lock. Named so that two paths to one folder share it.

    The device's number is left out, since each machine has its own for a shared volume.
    """
    notes = aftercare.stem(root)
    try:
        status = os.stat(root)
    except OSError:
        return notes.parent.with_name(notes.name)
    return notes.parent.with_name(f"folder-{status.st_ino}")


@asynccontextmanager
async def exclusive(workspace: Workspace, waiting: Callable[[], Awaitable[None]] | None = None) -> AsyncIterator[None]:
    """Holds the lock. `waiting` is called once if someone else keeps it for more than a moment."""
    notes = aftercare.stem(workspace.root)
    notes.parent.mkdir(0o700, parents=True, exist_ok=True)
    (lock := lock_of(workspace.root)).touch(0o600)
    async with watch.new_keeper(workspace.deadline, str(lock)) as keeper:
        taking = asyncio.create_task(keeper.ask(aftercare.take_over, notes))
        try:
            if waiting and not (await asyncio.wait([taking], timeout=_MOMENT_SECONDS))[0]:
                await waiting()
            marked = await taking
        finally:
            if taking.cancel():
                await asyncio.wait([taking])
        for found, note in marked:
            await git_view.unmark(workspace, found)
            note.unlink(missing_ok=True)
        yield
