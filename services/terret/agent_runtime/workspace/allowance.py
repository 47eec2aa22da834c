"""How much a sandbox may use, and the keeper's look at how much it does. None of this needs cgroups.

It reads the sandbox's own /proc ten times a second, so a command can pass a limit briefly. Behind that, the kernel ends
a sandbox's processes first when memory runs out, and refuses it twice its number of processes (from Linux 5.14, unless
Terret runs as root).
"""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

LOOK_SECONDS = 0.1
_THREADS = re.compile(rb"^Threads:\s*(\d+)", re.MULTILINE)
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Allowance:
    memory_bytes: int
    # Threads count too, as they do for the kernel.
    processes: int
    # The sandbox's own folders, whose files are in memory.
    folders: Sequence[str] = ()

    def prelude(self) -> str:
        """For the sandbox's first shell: what the kernel sees to, should a command outrun the keeper's next look."""
        lines = ["echo 1000 >/proc/self/oom_score_adj"]
        # Before Linux 5.14, the count was of the user's processes in all sandboxes and outside them.
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
            lines.append(f"ulimit -u {2 * self.processes} || ulimit -p {2 * self.processes}")
        return f"{{ {'; '.join(lines)}; }} 2>/dev/null; "


@cache
def machine_memory() -> int:
    """Or the container's, where that is less."""
    sizes = [psutil.virtual_memory().total]
    for file in "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            sizes.append(int(Path(file).read_text()))
    return min(sizes)


def first_process(pid: int) -> int:
    """The sandbox's, below the bubblewrap that has `pid`. 0 until the sandbox is set up."""
    with suppress(IndexError, psutil.Error):
        process = psutil.Process(pid)
        while process.cmdline()[0] != "/bin/sh":
            process = process.children()[0]
        return process.pid
    return 0


class Gauge:
    def __init__(self, allowance: Allowance, pid: int) -> None:
        self._allowance, self._pid = allowance, pid
        # The sandbox's /proc, which lists its processes and no others, and then its folders.
        self._opened: list[int] = []
        self.next_look = time.monotonic() + LOOK_SECONDS

    def exceeded(self) -> str:
        """Which limit the sandbox is past, if it is time to look."""
        if (began := time.monotonic()) < self.next_look:
            return ""
        if not self._opened and (first := first_process(self._pid)):
            for folder in ("/proc", *self._allowance.folders):
                with suppress(OSError):
                    self._opened.append(os.open(f"/proc/{first}/root{folder}", os.O_RDONLY | os.O_DIRECTORY))
        found = self._look(*self._opened) if self._opened else ""
        # With many processes, looking takes no more than a tenth of the time.
        self.next_look = time.monotonic() + min(max(LOOK_SECONDS, 10 * (time.monotonic() - began)), 1)
        return found

    def close(self) -> None:
        while self._opened:
            os.close(self._opened.pop())

    def _look(self, proc: int, *folders: int) -> str:
        allowance = self._allowance
        pids = [name for name in os.listdir(proc) if name.isdigit()]
        states = [_read(proc, f"{pid}/status") for pid in pids]
        if sum(_total(_THREADS, state) for state in states) > allowance.processes:
            return f"it had over {allowance.processes:,} processes and threads (sandbox.processes)"
        room = allowance.memory_bytes - sum((s.f_blocks - s.f_bfree) * s.f_frsize for s in map(os.fstatvfs, folders))
        sizes = [_total(_RESIDENT, state) << 10 for state in states]
        if sum(sizes) > room:
            # Forks share pages, which only this slower count takes once.
            shares = (_total(_PROPORTIONAL, _read(proc, f"{pid}/smaps_rollup")) << 10 for pid in pids)
            if sum(share or size for share, size in zip(shares, sizes, strict=True)) > room:
                limit = f"{allowance.memory_bytes >> 20:,} MiB of memory"
                return f"it used over {limit}, counting its files in /tmp and ~ (sandbox.memory_mb)"
        return ""


def _read(folder: int, path: str) -> bytes:
    with suppress(OSError), open(os.open(path, os.O_RDONLY, dir_fd=folder), "rb", buffering=0) as file:
        return file.read(8192)
    return b""


def _total(fields: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, fields.findall(text)))
