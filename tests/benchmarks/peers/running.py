"""Starts what the comparisons share: the provider, and a stack with its default settings."""

import asyncio
import tempfile
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks.peers.instant import instant_provider
from tests.support.stack import Stack, lab_config


def run(benchmark):
    with (
        tempfile.TemporaryDirectory() as scratch,
        instant_provider() as provider,
        Stack(Path(scratch, "home"), lab_config(SimpleNamespace(url=provider))) as stack,
    ):
        folder = Path(scratch, "work")
        folder.mkdir()
        asyncio.run(benchmark(stack, provider, folder))
