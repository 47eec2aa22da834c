"""How long a short command takes, from the start of its process to its end."""

import time

from tests.benchmarks.measure import report
from tests.support.user import User

LISTED_RUNS = 50


async def commands(stack, provider, folder):
    async with User(stack.url, stack.token) as user:
        for _ in range(LISTED_RUNS):
            provider.script("Done.")
            await user.run(folder)
    for line, target in ("--help", "0.2 s"), ("runs list", "0.5 s"):
        seconds = []
        for _ in range(21):
            began = time.perf_counter()
            stack.terret(*line.split())
            seconds.append(time.perf_counter() - began)
        # The first may have to compile.
        report(f"`terret {line}`", seconds[1:], "s", target)
