"""Times a clone's life, Postgres included, in a repository of 2,000 files and in one of 20,000."""

import asyncio
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from terret.agent_runtime.clones import lifecycle, merging
from terret.agent_runtime.workspace.limits import Limits
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.agent_runtime.undo.trees import git, write
from tests.benchmarks.snapshot import name, report, timed
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

TRIES = 3


async def life(pool, workspace_id, root, number):
    clone_id, making = await timed(lifecycle.make(pool, "owner", workspace_id, str(number), "benchmark"))
    async with lifecycle.opened(pool, clone_id, {}) as clone:
        write(clone.root, {name(number): "the agent's\n"})
    write(root, {name(100 + number): "a person's\n"})
    _, updating = await timed(merging.update(pool, clone_id, Limits()))
    merged, merge = await timed(merging.merge(pool, clone_id, Limits(), only_if_current=True))
    assert merged.files == [name(number)]
    kept, finishing = await timed(lifecycle.finish(pool, clone_id))
    assert not kept
    return making, updating, merge, finishing


async def measure(stack, root, files):
    async with User(stack.url, stack.token) as user:
        workspace_id = (await user.post("/v1/workspaces", path=str(root)))["workspace_id"]
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        # The first also takes the workspace's first snapshot.
        _, *lives = [await life(pool, workspace_id, root, number) for number in range(TRIES + 1)]
    for what, times in zip(("make", "update", "merge", "remove"), zip(*lives, strict=True), strict=True):
        report(f"A clone of {files:,} files, {what}", times)


def main(sizes=(2_000, 20_000)):
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        home = Path(folder, "home")
        with Stack(home, lab_config(provider)) as stack, patch.dict(os.environ, TERRET_HOME=str(home)):
            for files in sizes:
                write(root := Path(folder, str(files)), {name(n): f"value = {n}\n" * 100 for n in range(files)})
                git(root, "init", "-q")
                git(root, "add", ".")
                asyncio.run(measure(stack, root, files))
