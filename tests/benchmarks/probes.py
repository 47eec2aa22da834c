"""How often the probes recover planted values, over many seeds, and how long the whole suite takes."""

import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.benchmarks.measure import report
from tests.support.planted import Planted, probe
from tests.support.stack import Stack
from tests.support.user import User

SEEDS = int(os.environ.get("PROBE_SEEDS", "100"))
PLANTED = {"tool_chain_depth": 3, "effective_context": 4000, "json_mode_compliance": 0.8}


async def recover(stack, endpoint):
    found, profiles = defaultdict(list), defaultdict(list)
    async with User(stack.url, stack.token) as admin:
        for seed in range(SEEDS):
            endpoint.seed = seed
            # A model for each seed, so that each profile rests on one probe.
            run = await probe(admin, f"p{seed}/planted", probes=list(PLANTED), seed=str(seed))
            for trait in run["traits"]:
                found[trait["key"]].append(trait)
                profiles[trait["key"]].append((await admin.get(f"/v1/atlas/profiles/{trait['profile_id']}"))["profile"])
    for key, planted in PLANTED.items():
        own, learned = (sum(t["low"] <= planted <= t["high"] for t in each[key]) for each in (found, profiles))
        mean = statistics.fmean(trait["value"] for trait in found[key])
        width = statistics.fmean(trait["high"] - trait["low"] for trait in found[key])
        print(
            f"{key}, planted at {planted}: within the probe's interval for {own} of {SEEDS} seeds, and the profile's "
            f"for {learned}; mean {mean:.4g}, mean width {width:.3g}; target 95%",
            flush=True,
        )
    told = sum(trait["high"] < 0.95 for trait in found["json_mode_compliance"])
    print(f"JSON broken 20% of the time: the interval ends under 0.95 for {told} of {SEEDS} seeds")


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Planted(chain=3, memory=4000, broken_json=0.2) as endpoint,
        Planted() as sound,
    ):
        config = sound.config("sound", context=200_000) + "".join(endpoint.config(f"p{n}") for n in range(SEEDS))
        with Stack(Path(scratch, "home"), config) as stack:
            seconds = []
            for _ in range(3):
                began = time.monotonic()
                stack.terret("atlas", "probe", "--model", "sound/planted", "--json")
                seconds.append(time.monotonic() - began)
            report("the whole suite on an instant model that passes it", seconds, "s", "20 s")
            asyncio.run(recover(stack, endpoint))


if __name__ == "__main__":
    main()
