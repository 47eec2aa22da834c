"""Text piped to `run` or `chat`."""

import errno
import os
import select
import sys

from terret.cli.listing import remark
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.errors import Kind, TerretError

# A program that starts Terret may leave standard input open and never write to it.
SILENCE_SECONDS = 2


def read_piped(*, wait: bool) -> str | None:
    """Reads standard input to its end. Unless told to wait, it gives None for one that stays silent."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data = bytearray()
    noticed = False
    while True:
        if not noticed and not _readable(SILENCE_SECONDS):
            if not (wait or data):
                remark(f"No input came in {SILENCE_SECONDS} s, so the run goes on without it. --stdin waits for it.")
                return None
            noticed = True
            remark("Waiting for piped input.")
        _readable(None)
        if not (piece := _read()):
            break
        data += piece
        if len(data) > MAX_REQUEST_BYTES:
            message = f"The piped input is over {MAX_REQUEST_BYTES >> 20} MiB. Save it in the workspace, and name it."
            raise TerretError(Kind.TOO_LARGE, message)
    if b"\0" in data:
        raise TerretError(Kind.INVALID, "The piped input is binary or UTF-16. Pipe UTF-8 text.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def refuse_late_input() -> None:
    """For after a run that went on without its input."""
    if _readable(0) and _read():
        raise TerretError(Kind.INVALID, "The piped input came late, and the model never saw it. Repeat with --stdin.")


def _readable(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _read() -> bytes:
    try:
        return os.read(0, 1 << 16)
    except OSError as error:
        # nohup leaves standard input open for writing only.
        if error.errno == errno.EBADF:
            return b""
        raise
