"""The full storm: `make chaos`, or `python -m tests.chaos [SEED [RUNS [FAULTS]]]`."""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.chaos.storm import Storm
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config


def main(seed=1, runs=200, faults=54):
    with (
        tempfile.TemporaryDirectory(prefix="terret-chaos-") as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        try:
            tally = asyncio.run(Storm(stack, provider, Path(scratch), seed).blow(runs, faults))
        except BaseException:
            print(stack.terret("logs", "-n", 40).stdout)
            raise
    print(f"seed {seed}: {tally}")
    assert tally.outcomes["completed"] >= 0.95 * runs


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
