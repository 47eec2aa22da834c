"""Many runs streaming at once, each with three watchers."""

import asyncio
import statistics
import time

import aiohttp
import orjson

from tests.benchmarks.measure import cpu_seconds, root
from tests.support.user import User

_PACE = 30
_SECONDS = 20
_WATCHERS = 3
_TARGET_MS = 250


async def _watch(http, run, delays):
    """Gives whether it saw each token once and in order, and the run complete. A token holds the time it was sent."""
    text, whole, status = "", None, None
    async with http.get(f"/v1/runs/{run['run_id']}/events") as response:
        response.raise_for_status()
        async for line in response.content:
            if not line.startswith(b"data:"):
                continue
            event, now = orjson.loads(line[5:]), time.monotonic()
            if event["type"] == "text_delta":
                if event["offset"] != len(text):
                    return False
                text += event["text"]
                delays.extend(now - float(token) for token in event["text"].split())
            elif event["type"] == "message":
                whole = event["text"]
            else:
                status = event.get("status")
    return text == whole and len(text.split()) == _PACE * _SECONDS and status == "completed"


async def _one(user, http, workspace_id, after, delays):
    await asyncio.sleep(after)
    prompt = f"Talk. chunks={_PACE * _SECONDS} pace={_PACE}"
    run = await user.post("/v1/runs", prompt=prompt, workspace_id=workspace_id)
    began = time.monotonic()
    seen = await asyncio.gather(*(_watch(http, run, delays) for _ in range(_WATCHERS)))
    return all(seen), time.monotonic() - began


async def _cores(stack):
    """In use while all the runs stream."""
    process = root(stack)
    await asyncio.sleep(_SECONDS * 0.35)
    before, began = cpu_seconds(process), time.monotonic()
    await asyncio.sleep(_SECONDS * 0.6)
    return (cpu_seconds(process) - before) / (time.monotonic() - began)


async def _holds(stack, folder, runs):
    delays = []
    async with (
        User(stack.url, stack.token) as user,
        aiohttp.ClientSession(stack.url, headers=user.http.headers, connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        workspace_id = (await user.post("/v1/workspaces", path=str(folder)))["workspace_id"]
        # They start over a quarter of their length, and so all stream together for the rest.
        starts = [number / runs * _SECONDS / 4 for number in range(runs)]
        streams = (_one(user, http, workspace_id, after, delays) for after in starts)
        cores, *results = await asyncio.gather(_cores(stack), *streams)
    lost, longest = sum(not whole for whole, _ in results), max(seconds for _, seconds in results)
    percentiles = statistics.quantiles(delays, n=100)
    median, slowest = percentiles[49] * 1000, percentiles[98] * 1000
    print(
        f"{runs} runs, {runs * _WATCHERS} watchers: {lost} with a loss; token delay {median:.0f} ms, "
        f"p99 {slowest:.0f} ms (target {_TARGET_MS} ms); longest run {longest:.1f} s; {cores:.2f} cores",
        flush=True,
    )
    # A run that had to queue was not streaming with the others.
    return not lost and slowest < _TARGET_MS and longest < _SECONDS * 1.1


async def load(stack, _provider, folder):
    runs = 100
    await _holds(stack, folder, 10)
    while await _holds(stack, folder, runs):
        runs += 50
