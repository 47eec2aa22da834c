"""Lets a session's runs find the worker that has its servers, which may keep state, such as an open page."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terret.foundation import paths

_here: Counter[str] = Counter()


def _mark(session_id: str) -> Path:
    return paths.home() / "locks" / "mcp" / session_id


@contextmanager
def held(session_id: str) -> Iterator[None]:
    mark = _mark(session_id or "none")
    mark.parent.mkdir(0o700, parents=True, exist_ok=True)
    with mark.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        _here[session_id] += 1
        try:
            yield
        finally:
            _here[session_id] -= 1
            if not _here[session_id]:
                del _here[session_id]
                mark.unlink(missing_ok=True)


def held_elsewhere(session_id: str) -> bool:
    if session_id in _here:
        return False
    try:
        with suppress(FileNotFoundError), open(_mark(session_id), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its worker has died.
            os.unlink(file.name)
    except BlockingIOError:
        return True
    return False
