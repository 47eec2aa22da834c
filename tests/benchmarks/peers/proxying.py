"""The CPU that `/v1/chat/completions` costs, beside the LiteLLM proxy's."""

import asyncio
import json
import re
import socket
import statistics
from contextlib import asynccontextmanager, suppress

import aiohttp
import psutil

from tests.benchmarks.measure import cpu_seconds, report, root
from tests.benchmarks.peers.installing import LITELLM, QUIET, programs

_KEY = "sk-benchmark-0123456789abcdef"
# The target, and the calls, chunks and pace of a round. Terret sends on as one the chunks that come close together.
_WORK = {
    "one reply": (0.2, 300),
    "a 200-chunk stream": (0.1, 50, 200),
    "ten such streams at once, at 50 chunks a second": (None, 10, 200, 50),
}


@asynccontextmanager
async def _litellm(http, provider, folder):
    """With no database, so it keeps no record of calls or spending. Terret does."""
    model = {"model": "openai/coder", "api_base": provider, "api_key": "none"}
    config = {
        "model_list": [{"model_name": "lab/coder", "litellm_params": model}],
        "general_settings": {"master_key": _KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)
    with (folder / "litellm.log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            programs(LITELLM) / "litellm", *options, cwd=folder, env=QUIET, stdout=log, stderr=log
        )
    try:
        while True:
            assert process.returncode is None, (folder / "litellm.log").read_text()
            with suppress(aiohttp.ClientError):
                async with http.get(f"http://127.0.0.1:{port}/health/liveliness"):
                    break
            await asyncio.sleep(0.2)
        yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def cpu_per_call(http, url, key, process, calls, chunks=0, pace=0):
    """In milliseconds. It includes the work that follows the last reply. Paced calls are all made at once."""

    async def call(number):
        messages = [{"role": "user", "content": f"Say something about {number}. chunks={chunks or 20} pace={pace}"}]
        body = {"model": "lab/coder", "messages": messages, "stream": bool(chunks)}
        headers = {"Authorization": f"Bearer {key}"}
        async with http.post(f"{url}/v1/chat/completions", json=body, headers=headers) as got:
            text = await got.text()
            assert len(re.findall(r"\d\.\d{4} " if pace else "word ", text)) == (chunks or 20), text

    before = cpu_seconds(process)
    if pace:
        await asyncio.gather(*map(call, range(calls)))
    else:
        for number in range(calls):
            await call(number)
    await asyncio.sleep(1)
    return (cpu_seconds(process) - before) * 1000 / calls


async def completions(stack, provider, folder):
    async with aiohttp.ClientSession() as http, _litellm(http, provider, folder) as (url, proxy):
        contenders = {
            "Terret": (stack.url, stack.token, root(stack)),
            "LiteLLM": (url, _KEY, proxy),
        }
        for work, (target, *calls) in _WORK.items():
            costs = {name: [] for name in contenders}
            for _ in range(6):
                for name, contender in contenders.items():
                    costs[name].append(await cpu_per_call(http, *contender, *calls))
            # The first round warms connections and caches.
            for name, each in costs.items():
                report(f"{name}, {work}", each[1:], "ms of CPU")
            ours, theirs = (statistics.median(each[1:]) for each in costs.values())
            report("Terret's share", [ours / theirs], "", target)
