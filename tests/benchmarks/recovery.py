"""How soon a run is taken over or stopped, and what waiting runs cost."""

import asyncio
import os
import signal
import threading
import time

import psutil

from tests.benchmarks.measure import idle_cpu, report
from tests.support.provider import Reply, call
from tests.support.user import User


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


async def takeover(stack, provider, folder):
    """From the signal to the successor's model call."""
    async with User(stack.url, stack.token) as user:
        for name, number in ("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP):
            seconds = []
            for attempt in range(5):
                provider.script(Reply(["Going", threading.Event()]), "Done.")
                run = await user.start(folder)
                await user.until(run, "text_delta")
                await asyncio.sleep(attempt * 0.23)
                os.kill(worker := stack.holder(run), number)
                began = time.perf_counter()
                await until(lambda: len(provider.requests) == 2)
                seconds.append(time.perf_counter() - began)
                if number == signal.SIGSTOP:
                    os.kill(worker, signal.SIGCONT)
                assert (await user.finish(run)).status == "completed"
            report(f"takeover from a {name} worker", seconds, "s", "10 s")


async def cancel(stack, provider, folder):
    def sleeping():
        family = psutil.Process(stack.status()["pid"]).children(recursive=True)
        return [process for process in family if process.name() == "sleep"]

    async with User(stack.url, stack.token) as user:
        calls, commands = [], []
        for _ in range(10):
            provider.script(Reply(["Going", threading.Event()]), call("shell", command="sleep 600 & echo begun; wait"))
            for seen, milliseconds in ("text_delta", calls), ("tool_output", commands):
                run = await user.start(folder, mode="accept-all")
                await user.until(run, seen)
                running = sleeping()
                assert bool(running) == (seen == "tool_output")
                began = time.perf_counter()
                await user.post(f"/v1/runs/{run['run_id']}/cancel")
                await until(lambda r=running: provider.hung_up.is_set() and not any(p.is_running() for p in r))
                milliseconds.append((time.perf_counter() - began) * 1000)
                await user.finish(run)
        report("from cancel to the provider's connection closing", calls, "ms", "1,000 ms")
        report("from cancel to a command's processes ending", commands, "ms", "1,000 ms")


async def waiting(stack, provider, folder):
    provider.always(lambda _: call("write_file", path="a.txt", content="a"))
    async with User(stack.url, stack.token) as user:
        for _ in range(500):
            run = await user.start(folder)
            await user.until(run, "approval_requested")
        used = await idle_cpu(stack)
        runs = (await user.get("/v1/runs", workspace_id=run["workspace_id"], limit=500))["runs"]
    assert [run["status"] for run in runs] == ["waiting"] * 500
    for name, percent in used:
        report(f"{name}, with 500 runs waiting for approval", [percent], "% of a core", "as when idle")
