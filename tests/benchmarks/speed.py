"""Starting, and the cost of doing nothing."""

import time

from tests.benchmarks.measure import families, idle_cpu, report


async def start(stack, _provider, _folder):
    seconds = []
    for _ in range(5):
        stack.down()
        began = time.perf_counter()
        stack.terret("up", "--detach")
        seconds.append(time.perf_counter() - began)
    stack.up()
    report("warm `terret up`", seconds, "s", "8 s")


async def idle(stack, _provider, _folder):
    for name, percent in await idle_cpu(stack):
        report(f"idle {name}", [percent], "% of a core", "under 1%")
    memory = sum(process.memory_full_info().pss for _, family in families(stack) for process in family)
    report("idle memory (proportional set size)", [memory / 1e6], "MB", "900 MB")
