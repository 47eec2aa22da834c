"""Steady mixed work, and what the stack holds meanwhile. SOAK_MINUTES (20) and SOAK_PACE (4 chores a second) set it.

After each period the work in hand ends and the stack is counted at rest, so that a figure is what work left behind.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import asyncpg
import nats
import psutil
from redis.asyncio import Redis

from terret.foundation import wiring
from tests.benchmarks.chores import PIECES, Chores, answer, furnish
from tests.benchmarks.measure import families
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import new_user

_PEOPLE = 8
_PERIODS, _WARM_UP = 20, 6
_REST_SECONDS = 2
# Longer than the consumers gather work, of which the index of runs does so longest.
_AFTERMATH_SECONDS = 21
# How far a figure may climb after warm-up. Pools grow with the busiest moment so far, whereas whatever leaks once in
# each round of the chores climbs by more than a hundred in 20 minutes.
_ALLOWED = {"MB": 12, "descriptors": 12, "threads": 8, "children": 4, "connections": 12, "subscriptions": 4}
# Each connection's process caches plans and tables, until its pool closes it.
_NOT_JUDGED = {("postgres", "MB")}


async def _held(stack):
    """By member and kind. Memory is without mapped files, which come and go with the machine's other work."""
    held, addresses, members = Counter(), stack.wiring(), families(stack)
    held["no member's", "children"] = len(_working_in(stack.home.parent).difference(*(each for _, each in members)))
    for name, (process, *children) in members:
        held[name, "children"] += len(children)
        held[name, "threads"] += process.num_threads()
        for each in process, *children:
            with suppress(psutil.NoSuchProcess):
                memory = each.memory_info()
                held[name, "MB"] += (memory.rss - memory.shared) / 1e6
                held[name, "descriptors"] += each.num_fds()
    # Postgres has a process for each connection, which opens each table's files as it comes to them.
    del held["postgres", "descriptors"], held["postgres", "children"]
    query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    held["postgres", "connections"] = (await _fetch(stack, query))[0][0]
    async with Redis.from_url(addresses[wiring.REDIS_URL]) as redis:
        held["redis", "connections"] = (await redis.info("clients"))["connected_clients"]
    async with await nats.connect(addresses[wiring.NATS_URL]) as bus:
        clients = json.loads((await bus.request("$SYS.REQ.ACCOUNT.PING.CONNZ", timeout=10)).data)["data"]["connections"]
    held["nats", "connections"] = len(clients)
    held["nats", "subscriptions"] = sum(client["subscriptions"] for client in clients)
    return held


def _working_in(scratch):
    """The stack's processes and its tools', even those whose parent has ended."""
    found = psutil.process_iter(["cwd"])
    return {process for process in found if Path(process.info["cwd"] or "/").is_relative_to(scratch.resolve())}


async def _fetch(stack, query):
    connection = await asyncpg.connect(stack.wiring()[wiring.POSTGRES_URL])
    try:
        return await connection.fetch(query)
    finally:
        await connection.close()


def climb(values):
    """Along the fitted line, from the first value to the last."""
    return statistics.linear_regression(range(len(values)), values).slope * (len(values) - 1)


def leaks(values, allowed):
    """A pool or cache that has filled is level by the second half, and a library that loads late rises only once."""
    rises = [later - earlier for earlier, later in pairwise(values)]
    rises[rises.index(max(rises))] = statistics.median(rises)
    values = [*accumulate(rises, initial=0)]
    return climb(values) > allowed and climb(values[len(values) // 2 :]) > allowed / 4


async def _work(people, seconds, pace, done):
    async def keep_busy(person, mix):
        due = time.monotonic() + random.random() * _PEOPLE / pace
        while max(due, time.monotonic()) < end:
            await asyncio.sleep(due - time.monotonic())
            chore = next(mix)
            await chore()
            done[chore.__name__] += 1
            due += _PEOPLE / pace

    end = time.monotonic() + seconds
    await asyncio.gather(*(keep_busy(person, mix) for person, mix in people.items()))
    await asyncio.sleep(max(end - time.monotonic(), 0) + _REST_SECONDS)


def _rounds(person, seed):
    chance, mix = random.Random(seed), person.mix()
    while True:
        yield from chance.sample(mix, len(mix))


def _judge(samples, minutes):
    """Prints each figure by period, and gives those that leak."""
    found = []
    print(f"At rest after each period of {minutes * 60 / _PERIODS:.0f} s. The first {_WARM_UP} are warm-up.")
    for key in sorted(samples[0], key=lambda key: list(_ALLOWED).index(key[1])):
        values = [sample[key] for sample in samples]
        slope = climb(values[_WARM_UP:]) / (_PERIODS - _WARM_UP - 1) * _PERIODS / minutes
        print(f"{' '.join(key):<27}{''.join(f'{value:5.0f}' for value in values)} {slope:+6.2f} a minute", flush=True)
        if key not in _NOT_JUDGED and leaks(values[_WARM_UP:], _ALLOWED[key[1]]):
            found.append(" ".join(key))
    return found


def _cpu(stack):
    used = Counter()
    for name, family in families(stack):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                used[name] += sum(process.cpu_times()[:4])
    return used


async def _bytes(stack):
    """By schema, with indexes."""
    query = """SELECT schemaname, sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables GROUP BY 1"""
    return Counter(dict(await _fetch(stack, query)))


async def _idle(stack):
    """Seconds of CPU in each second without work."""
    await asyncio.sleep(_AFTERMATH_SECONDS)
    cpu, began = _cpu(stack), time.monotonic()
    await asyncio.sleep(_AFTERMATH_SECONDS)
    return {name: (seconds - cpu[name]) / (time.monotonic() - began) for name, seconds in _cpu(stack).items()}


async def _cost(stack, idle, chore, times):
    """Milliseconds of CPU beyond `idle`, and stored bytes, for one, with what the services do about it afterwards."""
    stored, cpu, began = await _bytes(stack), _cpu(stack), time.monotonic()
    for _ in range(times):
        await chore()
    await asyncio.sleep(_AFTERMATH_SECONDS)
    used, seconds = _cpu(stack), time.monotonic() - began
    return (
        {name: (used[name] - cpu[name] - idle[name] * seconds) * 1000 / times for name in used},
        {name: (size - stored[name]) / times for name, size in (await _bytes(stack)).items()},
    )


async def _costs(stack, person, times):
    idle = await _idle(stack)
    shares = ", ".join(f"{name} {value * 100:.2f}" for name, value in idle.items())
    print(f"idle: {sum(idle.values()) * 100:.2f}% of a core ({shares})", flush=True)
    cost = partial(_cost, stack, idle)
    run = await cost(person.talk, times)

    def each_further(longer, count):
        return [
            {name: (more[name] - less[name]) / count for name in more} for more, less in zip(longer, run, strict=True)
        ]

    costs = {
        "a new session with one reply": run,
        "a further step that reads 2 KB": each_further(await cost(partial(person.read, 20), times // 4), 20),
        "a further piece of a reply, with one watcher": each_further(await cost(person.stream, times // 4), PIECES),
        "a new session with five file and shell tools": await cost(person.edit, times // 4),
        "a completion": await cost(person.complete, times * 5),
    }
    for title, parts in costs.items():
        for part, unit, digits in zip(parts, ("ms of CPU", "stored bytes"), (2, 0), strict=True):
            shares = ", ".join(
                f"{name} {value:,.{digits}f}" for name, value in part.items() if round(value, digits) > 0
            )
            print(f"{title}: {sum(part.values()):,.{digits}f} {unit} ({shares})", flush=True)


async def _soak(stack, scratch, minutes, pace):
    async with AsyncExitStack() as users:
        people, samples, done = {}, [], Counter()
        for number in range(_PEOPLE):
            user = await users.enter_async_context(await new_user(stack, "admin"))
            await furnish(user)
            person = Chores(user, scratch / f"workspace-{number}")
            people[person] = _rounds(person, number)
        for _ in range(_PERIODS):
            await _work(people, minutes * 60 / _PERIODS - _REST_SECONDS, pace, done)
            samples.append(await _held(stack))
        print(f"{done.total():,} chores in {minutes:g} minutes: {', '.join(f'{n} {name}' for name, n in done.items())}")
        found = _judge(samples, minutes)
        await _costs(stack, person, max(round(minutes * 10), 8))
    return found


def main():
    minutes, pace = float(os.environ.get("SOAK_MINUTES", "20")), float(os.environ.get("SOAK_PACE", "4"))
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        provider.always(answer)
        with Stack(Path(scratch, "home"), lab_config(provider)) as stack:
            found = asyncio.run(_soak(stack, Path(scratch), minutes, pace))
        found += [f"process {process.pid}, left by `terret down`" for process in _working_in(Path(scratch))]
    if found:
        sys.exit(f"These leak: {', '.join(found)}")
    print("Nothing leaks.")
