"""Passes each limit on a stack under a memory cap, and prints how long the refusal took and what memory it cost.

A time includes making and sending the input. Growth is a process's peak during the case, less its size before. The
command and the parsers start anew, so all of their peak counts. A parser sets a cap of its own.
Arguments are patterns that choose cases by name.
"""

import asyncio
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.limits.cases import CASES
from tests.limits.rig import CAP, MIB, capped_stack, open_rig, services


def peak(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def children(pid):
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


@contextmanager
def growth(members):
    """Fills a dictionary with the bytes that each service, the command and research's parsers grew by."""
    grown, done = {}, threading.Event()
    for process in members.values():
        # Sets the kernel's record of the peak back to the present size.
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    before = {name: peak(process.pid) for name, process in members.items()}
    parents = {"command": os.getpid(), "parser": members["research"].pid}
    old = {child for parent in parents.values() for child in children(parent)}

    def sample():
        while not done.wait(0.02):
            for name, parent in parents.items():
                with suppress(OSError, psutil.Error):
                    for child in set(children(parent)) - old:
                        # Until it starts its own program, it has its parent's pages.
                        if psutil.Process(child).cmdline() != psutil.Process(parent).cmdline():
                            grown[name] = max(grown.get(name, 0), peak(child))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield grown
    finally:
        done.set()
        sampler.join()
    grown |= {name: peak(process.pid) - before[name] for name, process in members.items() if process.is_running()}


async def measure(stack, provider, case):
    async with open_rig(stack, provider) as rig:
        with growth(services(stack)) as grown:
            began = time.monotonic()
            told = await asyncio.wait_for(case.attempt(rig), 90)
            seconds = time.monotonic() - began
    process = max(grown, key=grown.get)
    print(f"{seconds:6.2f} s {grown[process] / MIB:4.0f} MiB {process:15} {case.name}", flush=True)
    assert re.search(case.says, told), f"it said: {told[-500:]}"
    return seconds, grown[process] / MIB, case.name


def main(words=()):
    results, failed = [], 0
    with tempfile.TemporaryDirectory() as scratch, capped_stack(scratch) as (stack, provider):
        for case in CASES:
            if words and not any(re.search(word, case.name) for word in words):
                continue
            try:
                results.append(asyncio.run(measure(stack, provider, case)))
            except Exception as error:
                failed += 1
                print(f"FAILED {case.name}: {error!r}", flush=True)
        sizes = ", ".join(f"{name} {each.memory_info().rss // MIB}" for name, each in services(stack).items())
    slowest = max(results)
    print(f"refused by name under a cap of {CAP // MIB} MiB: {len(results)} of {len(results) + failed}")
    print(f"time: {statistics.median(r[0] for r in results):.3f} s at the median; {slowest[0]:.1f} s for {slowest[2]}")
    print(f"MiB in use afterwards: {sizes}")
    for _, megabytes, name in sorted(results, key=lambda result: -result[1])[:3]:
        print(f"largest growth: {megabytes:.0f} MiB, for {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
