"""One bounded log for each process of the stack, in `$TERRET_HOME/logs/`."""

import json
import os
from contextlib import suppress
from pathlib import Path

from terret.foundation import paths

# Each log keeps its current file and the one before.
MAX_FILE_BYTES = 5_000_000
_LAST_LINES = 8


def log_path(name: str) -> Path:
    return paths.home() / "logs" / f"{name}.log"


def open_log(name: str) -> int:
    path = log_path(name)
    path.parent.mkdir(0o700, exist_ok=True)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def append(name: str, data: bytes) -> None:
    # A full disk must not stop the stack as well as its logs.
    with suppress(OSError), open(open_log(name), "ab") as file:
        file.write(data)
        if file.tell() > MAX_FILE_BYTES and (data.endswith(b"\n") or file.tell() > MAX_FILE_BYTES * 1.1):
            log_path(name).replace(log_path(name).with_suffix(".log.1"))


def read_lines(name: str) -> list[str]:
    """Oldest first."""
    files = log_path(name).with_suffix(".log.1"), log_path(name)
    return [line.decode(errors="replace") for file in files if file.exists() for line in file.read_bytes().splitlines()]


def last_words(output: bytes) -> str:
    """Why a process stopped: the error that a service logged, or else the end of what it printed."""
    lines = output.decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
    for line in reversed(lines):
        with suppress(ValueError, LookupError, TypeError):
            if (entry := json.loads(line))["level"] == "error":
                return str(entry["error"])
    return "\n".join(lines)
