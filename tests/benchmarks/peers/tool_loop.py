"""A step of a tool loop, and what it stores, beside LangGraph on the same Postgres."""

import asyncio
import itertools
import json
import statistics
import time
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg

from terret.foundation.wiring import POSTGRES_URL
from tests.benchmarks.measure import report
from tests.benchmarks.peers.installing import LANGGRAPH, QUIET, programs
from tests.support.user import User

RESULT_BYTES = 2048
# With "exit", nothing is stored until the run ends, so a crash loses it all.
SET_UPS = [
    {"deltas": deltas, "asyncio": uses_asyncio, "durability": durability}
    for deltas, uses_asyncio, durability in itertools.product((True, False), (True, False), ("async", "sync", "exit"))
]


def write_files(folder, count):
    """Of source code, which compresses no better than what agents really read."""
    code = "".join(file.read_text() for file in sorted(Path(asyncio.__file__).parents[1].glob("*.py")))
    code = itertools.cycle(code.encode("ascii", "ignore"))
    for number in range(count):
        (folder / f"{number}.txt").write_bytes(bytes(itertools.islice(code, RESULT_BYTES)))


async def terret_step(user, folder, steps):
    """In milliseconds, from the request that starts the run to its last event."""
    workspace_id = (await user.post("/v1/workspaces", path=str(folder)))["workspace_id"]
    began = time.perf_counter()
    run = await user.post("/v1/runs", prompt=f"Read the files. steps={steps}", workspace_id=workspace_id)
    events = await user.finish(run)
    assert (events.status, events.results) == ("completed", ["ok"] * steps), events[-1]
    return (time.perf_counter() - began) * 1000 / steps


@asynccontextmanager
async def _langgraph(stack, provider, folder):
    script = Path(__file__).with_name("langgraph_agent.py")
    command = programs(LANGGRAPH) / "python", "-P", script, provider, stack.wiring()[POSTGRES_URL], folder
    process = await asyncio.create_subprocess_exec(*command, env=QUIET, stdin=-1, stdout=-1)

    async def step(steps, set_up):
        process.stdin.write(json.dumps(set_up | {"steps": steps}).encode() + b"\n")
        return float(await process.stdout.readline()) * 1000 / steps

    try:
        yield step
    finally:
        process.stdin.close()
        await process.wait()


async def steps(stack, provider, folder):
    write_files(folder, 200)
    async with User(stack.url, stack.token) as user, _langgraph(stack, provider, folder) as langgraph_step:
        for count, target, trials, rounds in (20, 0.6, 4, 11), (200, 0.5, 2, 5):
            times = [min([await langgraph_step(count, set_up) for _ in range(trials)]) for set_up in SET_UPS]
            ranked = [SET_UPS[at] for at in sorted(range(len(SET_UPS)), key=times.__getitem__)]
            durable = next(set_up for set_up in ranked if set_up["durability"] != "exit")
            forgetful = next(set_up for set_up in ranked if set_up["durability"] == "exit")
            await terret_step(user, folder, count)
            # In turns, since the machine's speed wanders.
            ours, theirs, unstored = [], [], []
            for _ in range(rounds):
                ours.append(await terret_step(user, folder, count))
                # What Terret does after a run must not slow its peer.
                await asyncio.sleep(0.5)
                theirs.append(await langgraph_step(count, durable))
                unstored.append(await langgraph_step(count, forgetful))
            report(f"Terret, a step of {count}", ours, "ms")
            report(f"LangGraph, a step of {count}, {durable}", theirs, "ms")
            report(f"LangGraph storing only at the end, a step of {count}, {forgetful}", unstored, "ms")
            for peer, times in ("the first", theirs), ("the second", unstored):
                report(f"Terret's share of {peer}", [statistics.median(ours) / statistics.median(times)], "", target)


async def _stored_bytes(connection):
    """Of every service's tables and indexes, as they lie on the disk after autovacuum."""
    await connection.execute("VACUUM")
    return await connection.fetchval(
        "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname <> 'public'"
    )


async def storage(stack, _provider, folder):
    write_files(folder, 2000)
    async with (
        User(stack.url, stack.token) as user,
        asyncpg.create_pool(stack.wiring()[POSTGRES_URL], min_size=1) as db,
    ):
        await terret_step(user, folder, 20)
        for count, runs in (200, 5), (2000, 1):
            before = await _stored_bytes(db)
            for _ in range(runs):
                await terret_step(user, folder, count)
            await asyncio.sleep(3)
            times = (await _stored_bytes(db) - before) / (runs * count * RESULT_BYTES)
            report(f"stored after {count:,} steps", [float(times)], "times the tool output", 2.5)
