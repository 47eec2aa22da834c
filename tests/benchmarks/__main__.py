"""Measures the default stack against an instant stand-in provider: `make bench`, or `make bench ARGS="loop idle"`."""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import recovery, snapshot, speed
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config

BENCHMARKS = [speed.start, speed.loop, speed.idle, recovery.takeover, recovery.cancel, recovery.waiting]


def main(names):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        for benchmark in BENCHMARKS:
            if benchmark.__name__ in names or not names:
                folder = Path(scratch, benchmark.__name__)
                folder.mkdir()
                asyncio.run(benchmark(stack, provider, folder))
    if "snapshot" in names or not names:
        snapshot.main()


if __name__ == "__main__":
    main(sys.argv[1:])
