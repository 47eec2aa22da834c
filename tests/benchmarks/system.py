"""What watching the services costs, and how soon a frozen one is news."""

import asyncio
import time

from tests.benchmarks.measure import idle_cpu, report
from tests.support.stack import frozen
from tests.support.user import User


async def system(stack, _provider, _folder):
    async with User(stack.url, stack.token) as user, user.http.get("/v1/events") as stream:

        async def until(condition):
            async for line in stream.content:
                if b'"changed"' in line:
                    services = (await user.get("/v1/system"))["services"]
                    if {each["name"]: each["condition"] for each in services}["approval"] == condition:
                        return

        busiest, percent = max(await idle_cpu(stack), key=lambda member: member[1])
        report(f"the busiest service ({busiest}) with a page open", [percent], "% of a core", "under 1%")
        seconds = []
        for pause in range(5):
            # At different points between two roll calls.
            await asyncio.sleep(pause * 0.8)
            with frozen(*stack.pids("approval")):
                began = time.perf_counter()
                await until("down")
                seconds.append(time.perf_counter() - began)
            await until("up")
        report("from a service freezing to a page showing it", seconds, "s")
