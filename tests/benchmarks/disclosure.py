"""What a library adds to a turn: bytes in its first request, and time."""

import asyncio
import json
import random
import tempfile
import time
from pathlib import Path

from tests.benchmarks.measure import report
from tests.support.provider import Provider
from tests.support.skills import add_skills, skill
from tests.support.stack import Stack, lab_config
from tests.support.user import User

SIZES = 0, 20, 1000, 10_000
TURNS = 30
VERBS = "audit archive compare convert export import index merge publish redact rotate sort split validate"
THINGS = "charts contracts disks invoices keys logs maps payslips photos queues receipts slides tickets videos"


def made_up(number):
    """Every name and description is as long as any other, so that only the library's size varies."""
    draw = random.Random(number).choice
    steps = ", then ".join(f"{draw(VERBS.split())} {draw(THINGS.split())}" for _ in range(14))
    return skill(f"chore-{number:05}", f"{steps[:199]}.")


async def measure(stack, provider, folder):
    async with User(stack.url, stack.token) as user:
        for had, size in zip((0, *SIZES), SIZES, strict=False):
            await add_skills(user, *map(made_up, range(had, size)))
            while (await user.get("/v1/skill-index", wait="true"))["waiting_skills"]:
                pass
            draw, milliseconds, sizes = random.Random(0).choice, [], []
            for _ in range(TURNS + 2):
                provider.script("Done.")
                began = time.perf_counter()
                events = await user.run(folder, f"Please {draw(VERBS.split())} last month's {draw(THINGS.split())}.")
                milliseconds.append((time.perf_counter() - began) * 1000)
                assert events.status == "completed" and not events.of("notice"), events.of("notice")
                sizes.append(len(json.dumps(provider.requests[0])))
            # The first two warm connections and caches.
            report(f"a one-step turn with {size:,} skills", milliseconds[2:], "ms")
            report(f"its request with {size:,} skills", sizes[2:], "bytes", "as with 1,000" * (size > 1000))


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        (folder := Path(scratch, "workspace")).mkdir()
        asyncio.run(measure(stack, provider, folder))
