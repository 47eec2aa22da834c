"""Finds the terminal that a person could answer on."""

import os
import sys
from typing import NamedTuple, TextIO


class Terminal(NamedTuple):
    keyboard: TextIO
    display: TextIO


def find_terminal() -> Terminal | None:
    """There is one where output goes to a terminal, even if standard input is a pipe."""
    display = next((stream for stream in (sys.stdout, sys.stderr) if stream.isatty()), None)
    if display is None or _in_background(display):
        return None
    if sys.stdin and sys.stdin.isatty():
        return Terminal(sys.stdin, display)
    # After `su`, the device belongs to someone else, and only /dev/tty opens.
    for path in os.ttyname(display.fileno()), "/dev/tty":
        try:
            return Terminal(open(os.open(path, os.O_RDWR | os.O_NOCTTY), encoding="utf-8"), display)
        except OSError:
            continue
    return None


def _in_background(display: TextIO) -> bool:
    """The shell would stop a background job that read the keyboard."""
    try:
        return os.tcgetpgrp(display.fileno()) != os.getpgrp()
    except OSError:
        return False
