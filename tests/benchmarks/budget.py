"""What a budget adds to a call."""

import time
from contextlib import contextmanager
from dataclasses import replace

import orjson

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from terret.router import limits
from terret.router.ledger import RESERVATION_LIFE, Call
from tests.benchmarks.measure import report
from tests.support.provider import call
from tests.support.user import User

STEPS = 20


@contextmanager
def budgeted(stack):
    file = stack.home / "config.toml"
    before = file.read_text()
    file.write_text(f"{before}\n[budget]\ndaily_usd = 1000.0\nuser_daily_usd = 1000.0\nrun_usd = 100.0\n")
    try:
        yield
    finally:
        file.write_text(before)


async def budget(stack, provider, folder):
    for number in range(STEPS):
        (folder / f"{number}.txt").write_text(f"{number:>4} lorem ipsum dolor sit amet\n" * 64)
    milliseconds = []
    with budgeted(stack):
        async with User(stack.url, stack.token) as user:
            for _ in range(12):
                provider.script(*(call("read_file", path=f"{number}.txt") for number in range(STEPS)), "Done.")
                began = time.perf_counter()
                assert (await user.run(folder)).status == "completed"
                milliseconds.append((time.perf_counter() - began) * 1000 / STEPS)
    report(f"a step of a {STEPS}-step read_file loop under three budgets", milliseconds[2:], "ms", "under 20 ms")
    async with open_database(stack.wiring()[POSTGRES_URL], "router") as pool:
        await reservations(pool)


async def reservations(pool):
    accounts = ["benchmark day", "benchmark user", "benchmark run"]
    template = Call("", "benchmark", False, "", "", "none/m", "none", "", False, limits.now(), accounts)

    def calls(ids, outcome):
        return [replace(template, id=f"benchmark {id}", outcome=outcome, cost_usd=0.001) for id in ids]

    for earlier in 0, 50_000:
        for first in range(0, earlier, 100):
            await pool.execute("SELECT settle($1)", orjson.dumps(calls(range(first, first + 100), "ok")).decode())
        milliseconds = []
        for orphan in calls(range(-earlier - 200, -earlier), "orphaned"):
            began = time.perf_counter()
            [row, *_] = await pool.fetch(
                "SELECT * FROM reserve($1, $2, $3, 0, 0.01, 1e-5, 256, 4096, 8192, $4)",
                *(orjson.dumps(orphan).decode(), accounts, [1000.0] * 3, RESERVATION_LIFE),
            )
            milliseconds.append((time.perf_counter() - began) * 1000)
            assert row["cap"] == 8192
            await pool.execute("SELECT settle($1)", orjson.dumps([replace(orphan, outcome="ok")]).decode())
        report(f"a reservation after {earlier:,} calls", milliseconds, "ms")
    # Later benchmarks should not find them.
    await pool.execute("DELETE FROM calls WHERE owner = 'benchmark'")
