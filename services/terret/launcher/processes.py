"""Starts processes so that they cannot outlive their parent, and ends those that did."""

import ctypes
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from terret.foundation.private import write_private
from terret.launcher.state import run_path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

# Anything else in the user's environment may be a secret.
_PLAIN_NAMES = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH"}
_PLAIN_PREFIXES = ("LC_", "XDG_", "SSL_CERT_")


def plain_environment(*prefixes: str) -> dict[str, str]:
    """The variables that any program needs, and those that start with one of `prefixes`."""
    return {k: v for k, v in os.environ.items() if k in _PLAIN_NAMES or k.startswith((*_PLAIN_PREFIXES, *prefixes))}


def die_with_parent(number: signal.Signals) -> Callable[[], None]:
    """Gives a function for a new child to call, after which Linux sends it `number` if this process dies."""
    parent = os.getpid()

    def arm() -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
        if os.getppid() != parent:
            os._exit(1)

    return arm


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent dies becomes this process's child, and so can still be found."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def is_watchdog(process: psutil.Process) -> bool:
    """A worker's watchdog outlives it on purpose: to end its tools before their lock is free, and to keep servers."""
    try:
        return process.cmdline()[-2:] == ["-m", "terret.agent_runtime.workspace.watchdog"]
    except psutil.Error:
        return False


def kill(processes: Iterable[psutil.Process]) -> None:
    """psutil checks each start time first, so a pid that has been reused is left alone."""
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()


def kill_descendants(seconds: float = 5) -> None:
    """Goes round again for whatever was forked meanwhile."""
    deadline = time.monotonic() + seconds
    while (left := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        kill(left)
        psutil.wait_procs(left, timeout=0.2)


def record(pids: Iterable[int]) -> None:
    """Notes the stack's processes for `kill_recorded`."""
    started = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            started.append((pid, psutil.Process(pid).create_time()))
    write_private(run_path("processes.json"), json.dumps(started))


def kill_recorded() -> None:
    """Ends what an earlier stack left running, knowing each process by its pid and start time together."""
    path = run_path("processes.json")
    with suppress(FileNotFoundError):
        left = []
        for pid, started in json.loads(path.read_bytes()):
            with suppress(psutil.NoSuchProcess):
                if (process := psutil.Process(pid)).create_time() == started:
                    left += family(process)
        kill(left)
        psutil.wait_procs(left, timeout=2)
        path.unlink()
