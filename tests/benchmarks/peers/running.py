"""Starts what the comparisons share: the provider, and a stack that has its default settings but for that provider."""

import asyncio
import tempfile
from pathlib import Path

import uvloop

from tests.benchmarks.peers.instant import instant_provider
from tests.support.stack import Stack

# The window is wide enough that a loop of 2,000 steps is never compacted, as LangGraph's is not.
_SETTINGS = """
[[providers]]
name = "lab"
dialect = "openai-chat"
base_url = "{url}"

[[providers.models]]
id = "coder"
context = 4000000
tools = true
input_price = 1.0
output_price = 10.0
"""


def run(benchmark):
    with (
        tempfile.TemporaryDirectory() as scratch,
        instant_provider() as provider,
        Stack(Path(scratch, "home"), _SETTINGS.format(url=provider)) as stack,
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
    ):
        folder = Path(scratch, "work")
        folder.mkdir()
        runner.run(benchmark(stack, provider, folder))
