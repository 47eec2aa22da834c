"""Until when a step could still write, kept where the next worker can read it.

A stack may be down for days before a step that was cut off is looked at, and what people did meanwhile is not the
step's doing.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from terret.agent_runtime.undo.reading import born
from terret.agent_runtime.undo.store import PULSE, Store
from terret.agent_runtime.workspace.workspace import Workspace

# For the watchdog to end the step's processes.
_GRACE_SECONDS = 1
_LONGEST_SECONDS = 24 * 3600


def _mark(store: Store, step_id: str) -> Path:
    return Path(store.path, PULSE + step_id)


def start(workspace: Workspace, store: Store, step_id: str) -> None:
    """Keeps the worker's deadline as a file's time, until the deadline first passes."""
    deadline, mark = workspace.deadline, _mark(store, step_id)
    until = math.inf

    def beat() -> None:
        nonlocal until
        if (now := time.monotonic()) < until:
            until = deadline.until
            with suppress(OSError):
                os.utime(mark, (0, time.time() + min(until - now, _LONGEST_SECONDS) + _GRACE_SECONDS))

    _detach(workspace)
    with suppress(OSError):
        mark.touch(0o600)
    beat()
    deadline.listeners.add(workspace.remembered.setdefault("pulse", beat))


def began(store: Store, step_id: str) -> float:
    """By the clock that dates files, or 0."""
    return born(_mark(store, step_id))


def last_write(store: Store, step_id: str) -> float:
    try:
        return _mark(store, step_id).stat().st_mtime
    except OSError:
        return math.inf


def stop(workspace: Workspace, store: Store, step_id: str) -> None:
    _detach(workspace)
    with suppress(OSError):
        _mark(store, step_id).unlink()


def _detach(workspace: Workspace) -> None:
    workspace.deadline.listeners.discard(workspace.remembered.pop("pulse", None))
