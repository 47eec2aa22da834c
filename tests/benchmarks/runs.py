"""Finding one of 100,000 runs, and looking at a run of 1,000 steps."""

import asyncio
import itertools
import random
import string
import tempfile
import time
from pathlib import Path

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.benchmarks.measure import report
from tests.support.browser import browser, signed_in
from tests.support.provider import Provider, call
from tests.support.stack import Stack, lab_config
from tests.support.user import User

RUNS = 100_000
STEPS = 1000
_COPIES = """
INSERT INTO runs (id, owner, local_only, session_id, workspace_id, number, status, kind, prompt, mode, request,
                  traceparent, model, rating, finished_at)
SELECT 'run_' || lpad(to_hex(n), 21, '0'), owner, false, session_id, workspace_id, n + 1,
       CASE n % 500 WHEN 0 THEN 'failed' ELSE 'completed' END, kind, prompt, mode, request, traceparent,
       CASE n % 5000 WHEN 0 THEN 'lab/rare' ELSE model END, (n % 1000 = 0)::int, now()
FROM runs, generate_series(1, $2) n WHERE id = $1
"""


async def _timed(name, work, target, tries=9):
    milliseconds = []
    for _ in range(tries):
        began = time.perf_counter()
        await work()
        milliseconds.append((time.perf_counter() - began) * 1000)
    report(name, milliseconds, "ms", target)


async def _long_run(stack, provider, user, folder):
    for number in range(STEPS):
        (folder / f"{number}.txt").write_text(f"{number:>4} lorem ipsum dolor sit amet\n" * 16)
    steps = iter([*(call("read_file", path=f"{number}.txt") for number in range(STEPS)), "Done."])
    provider.always(lambda _: next(steps))
    events = await user.run(folder, model="lab/vast")
    assert events.results == ["ok"] * STEPS
    path = f"/runs/{events[0]['run_id']}"
    await _timed(f"what the model was sent at step {STEPS:,}", lambda: user.get(f"/v1{path}/sent"), None)
    async with browser() as chromium, signed_in(chromium, stack.url, user, path) as page:

        async def reopen():
            await page.reload()
            await page.get_by_role("list", name="Steps").wait_for()

        await _timed(f"opening a run of {STEPS:,} steps", reopen, "1 s", 5)


async def _search(stack, provider, user, folder):
    """Each run has 120 words, drawn by Zipf's law from 50,000."""
    provider.script("Done.")
    first = (await user.run(folder))[0]
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(50_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        async with pool.acquire() as connection, connection.transaction():
            await connection.execute(_COPIES, first["run_id"], RUNS)
            await connection.execute("DELETE FROM unindexed_runs WHERE run_id < 'run_1'")
        for start in range(1, RUNS, 5000):
            ids = [f"run_{number:021x}" for number in range(start, start + 5000)]
            texts = [" ".join(chance.choices(words, cum_weights=weights, k=120)) for _ in ids]
            await pool.execute(
                "INSERT INTO run_words SELECT id, 0, $3, false, words::tsvector FROM unnest($1::text[], $2::text[]) "
                "each (id, words)",
                *(ids, texts, await pool.fetchval("SELECT owner FROM runs LIMIT 1")),
            )
        await pool.execute("VACUUM ANALYZE runs, run_words, unindexed_runs")
    queries = {
        "the commonest word": {"search": words[0]},
        "a word in one run of a hundred": {"search": words[1000]},
        "a rare word": {"search": words[40_000]},
        "three common words and a rare one": {"search": " ".join([*words[:3], words[9000]])},
        "the commonest word, among rare failures": {"search": words[0], "status": "failed"},
        "the first two letters of a word": {"search": words[40_000][:2]},
        "a rare model": {"model": "lab/rare"},
        "a rating": {"rating": "good"},
    }
    for name, query in queries.items():
        assert (await user.get("/v1/runs", **query))["runs"], name
        await _timed(f"{RUNS:,} runs, {name}", lambda query=query: user.get("/v1/runs", **query), None)


async def _measure(stack, provider, folder):
    async with User(stack.url, stack.token) as user:
        await _long_run(stack, provider, user, folder)
        await _search(stack, provider, user, folder)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        (folder := Path(scratch, "workspace")).mkdir()
        asyncio.run(_measure(stack, provider, folder))
