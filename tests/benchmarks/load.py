"""Many runs streaming at once, each with three watchers."""

import asyncio
import statistics
import time
from typing import NamedTuple

import aiohttp
import orjson

from tests.benchmarks.measure import cpu_seconds, root
from tests.support.user import User

_PACE = 30
_WATCHERS = 3
_TARGET_MS = 250


class Shape(NamedTuple):
    """How the runs come and go. Its times are in seconds."""

    name: str
    length: int
    # So many times the number of runs start evenly, each lot over this long.
    lots: int
    ramp: int
    # The tokens that are sent between these two count.
    start: int
    end: int


_STREAMING = Shape("streaming", length=40, lots=1, ramp=20, start=20, end=40)
_REPLACED = Shape("replaced every 20 s", length=20, lots=2, ramp=20, start=20, end=40)
_BURST = Shape("begun within 5 s", length=20, lots=1, ramp=5, start=0, end=25)


async def _watch(http, run, tokens, arrivals):
    """Gives whether it saw each token once and in order, and the run complete. A token holds the time it was sent."""
    text, whole, status, rest = "", None, None, b""
    async with http.get(f"/v1/runs/{run['run_id']}/events") as response:
        if "Retry-After" in response.headers:
            return False
        response.raise_for_status()
        # The watchers share the stack's cores, so they do little until the end.
        async for piece in response.content.iter_any():
            *lines, rest = (rest + piece).split(b"\n")
            for event in [orjson.loads(line[5:]) for line in lines if line.startswith(b"data:")]:
                if event["type"] == "text_delta":
                    if event["offset"] != len(text):
                        return False
                    text += event["text"]
                    arrivals.append((time.monotonic(), event["text"]))
                elif event["type"] == "message":
                    whole = event["text"]
                else:
                    status = event.get("status")
    return text == whole and len(text.split()) == tokens and status == "completed"


async def _one(http, workspace_id, after, tokens, arrivals):
    await asyncio.sleep(after)
    prompt, began = f"Talk. chunks={tokens} pace={_PACE}", time.monotonic()
    async with http.post("/v1/runs", json={"prompt": prompt, "workspace_id": workspace_id}) as response:
        if "Retry-After" in response.headers:
            return False, 0
        response.raise_for_status()
        run = await response.json()
    seen = await asyncio.gather(*(_watch(http, run, tokens, arrivals) for _ in range(_WATCHERS)))
    return all(seen), time.monotonic() - began


async def _cores(process, start, end):
    await asyncio.sleep(start - time.monotonic())
    before = cpu_seconds(process)
    await asyncio.sleep(end - time.monotonic())
    return (cpu_seconds(process) - before) / (end - start)


async def _holds(stack, folder, runs, shape):
    starts = [number / runs * shape.ramp for number in range(runs * shape.lots)]
    process, arrivals = root(stack), []
    async with (
        User(stack.url, stack.token) as user,
        aiohttp.ClientSession(stack.url, headers=user.http.headers, connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        workspace_id = (await user.post("/v1/workspaces", path=str(folder)))["workspace_id"]
        start, end = time.monotonic() + shape.start, time.monotonic() + shape.end
        streams = (_one(http, workspace_id, after, _PACE * shape.length, arrivals) for after in starts)
        cores, *results = await asyncio.gather(_cores(process, start, end), *streams)
    lost, longest = sum(not whole for whole, _ in results), max(seconds for _, seconds in results)
    delays = [now - sent for now, text in arrivals for sent in map(float, text.split()) if start <= sent <= end]
    percentiles = statistics.quantiles(delays, n=100)
    median, slowest = percentiles[49] * 1000, percentiles[98] * 1000
    print(
        f"{runs} runs {shape.name}, {runs * _WATCHERS} watchers: {lost} with a loss or a refusal; "
        f"token delay {median:.0f} ms, p99 {slowest:.0f} ms (target {_TARGET_MS} ms); longest run {longest:.1f} s; "
        f"{cores:.2f} cores",
        flush=True,
    )
    # A run that had to queue was not streaming with the others.
    return not lost and slowest < _TARGET_MS and longest < shape.length + 2


async def load(stack, _provider, folder):
    await _holds(stack, folder, 10, _BURST)
    most = 0
    while await _holds(stack, folder, runs := max(100, most + 25), _STREAMING):
        most = runs
    print(f"The most that it sustains: {most or 'under 100'}")
    for shape in _REPLACED, _BURST:
        await _holds(stack, folder, 100, shape)
