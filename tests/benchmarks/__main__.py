"""Measures the default stack against an instant stand-in provider: `make bench`."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.provider import Provider, call
from tests.support.stack import Stack, lab_config
from tests.support.user import User

IDLE_SECONDS = 30


def report(name, values, unit, target):
    spread = f" (from {min(values):.2f} to {max(values):.2f}, {len(values)} tries)" if len(values) > 1 else ""
    print(f"{name}: {statistics.median(values):.2f} {unit}{spread}{f'; target {target}' if target else ''}", flush=True)


def warm_start(stack):
    seconds = []
    for _ in range(5):
        stack.down()
        began = time.perf_counter()
        stack.terret("up", "--detach")
        seconds.append(time.perf_counter() - began)
    stack.up()
    report("warm `terret up`", seconds, "s", "8 s")


def idle(stack):
    status = stack.status()
    families = {"supervisor": [psutil.Process(status["pid"])]}
    for entry in status["services"] + status["servers"]:
        process = psutil.Process(entry["pid"])
        families[f"{entry['name']} ({entry['address']})"] = [process, *process.children(recursive=True)]

    def used():
        return {
            name: sum(sum(p.cpu_times()[:2]) for p in family if p.is_running()) for name, family in families.items()
        }

    time.sleep(5)
    before = used()
    time.sleep(IDLE_SECONDS)
    for name, seconds in used().items():
        report(f"idle {name}", [(seconds - before[name]) / IDLE_SECONDS * 100], "% of a core", "under 1%")
    memory = sum(p.memory_full_info().pss for family in families.values() for p in family if p.is_running())
    report("idle memory (proportional set size)", [memory / 1e6], "MB", None)


async def tool_loop(stack, provider, folder, steps):
    """From the request that starts the run to its last event, as a client sees it."""
    for number in range(steps):
        (folder / f"{number}.txt").write_text(f"{number:>4} lorem ipsum dolor sit amet\n" * 64)
    milliseconds = []
    async with User(stack.url, stack.token) as user:
        for _ in range(11):
            provider.script(*(call("read_file", path=f"{number}.txt") for number in range(steps)), "Done.")
            began = time.perf_counter()
            events = await user.run(folder)
            milliseconds.append((time.perf_counter() - began) * 1000 / steps)
            assert (events.status, events.results) == ("completed", ["ok"] * steps)
    # The first run warms connections and caches.
    report(f"a step of a {steps}-step read_file loop", milliseconds[1:], "ms", "under 20 ms" if steps == 20 else None)


def main():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        folder = Path(scratch, "workspace")
        folder.mkdir()
        with Stack(Path(scratch, "home"), lab_config(provider)) as stack:
            warm_start(stack)
            for steps in 20, 200:
                asyncio.run(tool_loop(stack, provider, folder, steps))
            idle(stack)


if __name__ == "__main__":
    main()
