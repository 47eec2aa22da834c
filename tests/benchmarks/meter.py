"""What one request costs: its time, the CPU time of the whole stack, and the pages that Postgres reads."""

import statistics
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

# Postgres may change to a generic plan at a statement's sixth use, so the tries before that are not counted.
_WARM_UP, _TRIES = 5, 7
# Fewer pages than this are the levels that an index gains.
_FEW_PAGES = 100
_READ = """
SELECT shared_blks_hit + shared_blks_read AS pages, query FROM pg_stat_statements
WHERE query !~ 'pg_stat_statements' ORDER BY 1 DESC
"""


class Cost(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    pages: int
    heaviest_query: str

    def outgrew(self, usual):
        return self.pages > max(2 * usual.pages, _FEW_PAGES)


def _cpu_nanoseconds(processes):
    """From the clocks that Linux's clock_getcpuclockid names, since psutil counts in steps of 10 ms."""
    used = {}
    for process in processes:
        with suppress(OSError):
            used[process.pid] = time.clock_gettime_ns(~process.pid << 3 | 2)
    return used


class Meter:
    """Needs pg_stat_statements. The CPU time leaves out programs that a request starts, such as a tool's shell."""

    def __init__(self, stack, pool):
        self._supervisor, self._pool = psutil.Process(stack.status()["pid"]), pool

    async def cost(self, request, tries=_TRIES, warm_up=_WARM_UP, before=None):
        """The median time, and the least CPU time and pages, since sweeps work at the same time.

        `before` is not counted, and gives the request its argument.
        """

        async def arguments():
            return [await before()] if before else []

        for _ in range(warm_up):
            await request(*await arguments())
        processes = self._supervisor.children(recursive=True)
        costs = [await self._once(request, await arguments(), processes) for _ in range(tries)]
        return min(costs, key=lambda cost: cost.pages)._replace(
            milliseconds=statistics.median(cost.milliseconds for cost in costs),
            cpu_milliseconds=min(cost.cpu_milliseconds for cost in costs),
        )

    async def _once(self, request, arguments, processes):
        await self._pool.execute("SELECT pg_stat_statements_reset()")
        used, began = _cpu_nanoseconds(processes), time.perf_counter()
        await request(*arguments)
        seconds = time.perf_counter() - began
        cpu = sum(now - used.get(pid, now) for pid, now in _cpu_nanoseconds(processes).items())
        rows = await self._pool.fetch(_READ)
        return Cost(seconds * 1000, cpu / 1e6, sum(row["pages"] for row in rows), rows[0]["query"] if rows else "")
