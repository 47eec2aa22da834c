"""Starting, the cost of a step, and the cost of doing nothing."""

import time

from tests.benchmarks.measure import families, idle_cpu, report
from tests.support.provider import call
from tests.support.user import User


async def start(stack, _provider, _folder):
    seconds = []
    for _ in range(5):
        stack.down()
        began = time.perf_counter()
        stack.terret("up", "--detach")
        seconds.append(time.perf_counter() - began)
    stack.up()
    report("warm `terret up`", seconds, "s", "8 s")


async def loop(stack, provider, folder):
    """From the request that starts the run to its last event, as a client sees it."""
    for number in range(200):
        (folder / f"{number}.txt").write_text(f"{number:>4} lorem ipsum dolor sit amet\n" * 64)
    async with User(stack.url, stack.token) as user:
        for steps, target in (20, "under 20 ms"), (200, None):
            milliseconds = []
            for _ in range(12):
                provider.script(*(call("read_file", path=f"{number}.txt") for number in range(steps)), "Done.")
                began = time.perf_counter()
                events = await user.run(folder)
                milliseconds.append((time.perf_counter() - began) * 1000 / steps)
                assert (events.status, events.results) == ("completed", ["ok"] * steps)
            # The first two runs warm connections and caches.
            report(f"a step of a {steps}-step read_file loop", milliseconds[2:], "ms", target)


async def idle(stack, _provider, _folder):
    for name, percent in await idle_cpu(stack):
        report(f"idle {name}", [percent], "% of a core", "under 1%")
    memory = sum(process.memory_full_info().pss for _, family in families(stack) for process in family)
    report("idle memory (proportional set size)", [memory / 1e6], "MB")
