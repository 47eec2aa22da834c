"""What one request costs: its time, the CPU time of the whole stack, and the pages that Postgres reads."""

import statistics
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil

# Postgres may change to a generic plan at a statement's sixth use, so the tries before that are not counted.
_WARM_UP, _TRIES = 5, 7
# What a page of 50 rows can take in look-ups, to which Postgres turns once a table is too large to read whole.
_FEW_PAGES = 400
_READ = """
SELECT query, sum(shared_blks_hit + shared_blks_read)::bigint FROM pg_stat_statements
WHERE query !~ 'pg_stat_statements' GROUP BY query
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
        """Medians. That of pages is taken for each statement, which leaves out the sweeps that fall into some tries.

        `before` is not counted, and gives the request its argument.
        """

        async def arguments():
            return [await before()] if before else []

        for _ in range(warm_up):
            await request(*await arguments())
        processes = self._supervisor.children(recursive=True)
        times, cpu, reads = zip(
            *[await self._once(request, await arguments(), processes) for _ in range(tries)], strict=True
        )
        pages = {query: statistics.median_low(read[query] for read in reads) for query in set().union(*reads)}
        heaviest = max(pages, key=pages.get, default="")
        return Cost(statistics.median(times), statistics.median_low(cpu), sum(pages.values()), heaviest)

    async def _once(self, request, arguments, processes):
        await self._pool.execute("SELECT pg_stat_statements_reset()")
        used, began = _cpu_nanoseconds(processes), time.perf_counter()
        await request(*arguments)
        seconds = time.perf_counter() - began
        cpu = sum(now - used.get(pid, now) for pid, now in _cpu_nanoseconds(processes).items())
        return seconds * 1000, cpu / 1e6, Counter(dict(await self._pool.fetch(_READ)))
