"""Times what the dashboard asks about a repository of 20,000 files, through the gateway."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.agent_runtime.undo.trees import git, write
from tests.benchmarks.snapshot import FILES, name
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

# Longer than the finder keeps a listing.
PAUSE_SECONDS = 3.2


async def measure(stack, root):
    async with User(stack.url, stack.token) as user:
        url = f"/v1/workspaces/{(await user.post('/v1/workspaces', path=str(root)))['workspace_id']}"

        async def report(what, route, tries=15, pause=0.0, **query):
            times = []
            for _ in range(tries):
                await asyncio.sleep(pause)
                began = time.perf_counter()
                await user.get(f"{url}/{route}", **query)
                times.append((time.perf_counter() - began) * 1000)
            print(f"{what}: {statistics.median(times):.0f} ms ({tries} tries)", flush=True)

        await report("finding a file, the first letter", "find", 5, PAUSE_SECONDS, query="f")
        await report("finding a file, a later letter", "find", query="mod12fi")
        await report("listing a folder", "folder", path="package3")
        await report("reading a file", "file", path=name(7))
        await report("git status", "git")
        await report("one file's git diff", "git/diff", path=name(7))


def main():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        root = Path(scratch, "repository").resolve()
        write(root, {name(number): f"value = {number}\n" * 100 for number in range(FILES)})
        git(root, "init")
        git(root, "add", "-A")
        git(root, "commit", "-m", "All")
        write(root, {name(7): "changed\n"})
        with Stack(Path(scratch, "home"), lab_config(provider)) as stack:
            asyncio.run(measure(stack, root))
