"""Times what the loop calls around a change, Postgres included, in a repository of 20,000 files."""

import asyncio
import json
import os
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from terret.agent_runtime.run_state import Call
from terret.agent_runtime.undo import snapshots, steps
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.events_pb2 import ToolCalled
from tests.agent_runtime.undo.trees import git, write
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

FILES = 20_000
FILES_IN_A_FOLDER = 20
TRIES = 15


def name(number):
    folder = number // FILES_IN_A_FOLDER
    return f"package{folder // 40}/module{folder}/file{number}.py"


def report(what, times, target=""):
    wall, cpu = (statistics.median(column) for column in zip(*times, strict=True))
    spread = f"from {min(times)[0]:.0f} to {max(times)[0]:.0f}, {len(times)} tries; " * (len(times) > 1)
    print(f"{what}: {wall:.0f} ms ({spread}{cpu:.0f} ms of CPU){target and f'; target {target}'}", flush=True)


async def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = await work
    return result, ((time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000)


async def stat_all(folders):
    for path, names in folders.items():
        folder = os.open(path, os.O_RDONLY)
        for each in names:
            os.lstat(each, dir_fd=folder)
        os.close(folder)


async def step(turn, number, tool, other_worker=False):
    """The times of `begin` and of `end`."""
    path = name(number * 401 % FILES)
    call = Call(ToolCalled(call_id=f"call{number}", name=tool, arguments=json.dumps({"path": path})))
    if other_worker:
        snapshots._recent.clear()
    _, begin = await timed(steps.begin(turn, call, "Change a file"))
    write(turn.workspace.root, {path: f"changed = {number}\n" * 100})
    changed, end = await timed(steps.end(turn, call, [path]))
    assert changed == [path]
    return begin, end


async def measure(stack, root):
    async with User(stack.url, stack.token) as user:
        run = await user.start(root)
        await user.finish(run)
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        # The steps are added to that run, as its worker would add them.
        lease = SimpleNamespace(**await pool.fetchrow("SELECT *, id AS run_id FROM runs WHERE id = $1", run["run_id"]))
        lease.clone, workspace = None, Workspace(root, {}, local_only=False)
        turn = SimpleNamespace(lease=lease, pool=pool, workspace=workspace, role=AgentRole())
        first, _ = await step(turn, 0, "shell")
        report(f"the first snapshot of {FILES:,} files", [first])
        folders = {folder: names for folder, _, names in os.walk(root) if "/.git" not in folder}
        tries = [(*await step(turn, n, "shell"), (await timed(stat_all(folders)))[1]) for n in range(1, TRIES + 1)]
        before, after, floor = zip(*tries, strict=True)
        report("the snapshot after a command changes one of them", after, "under 150 ms")
        report("a bare lstat of each file, for comparison", floor)
        report("the snapshot before a command", before)
        moved = [(await step(turn, 100 + number, "shell", other_worker=True))[0] for number in range(5)]
        report("the same on a worker that is new to the workspace", moved)
        edits = [await step(turn, 200 + number, "edit_file") for number in range(TRIES)]
        report("both snapshots around a file tool's edit", [tuple(map(sum, zip(*e, strict=True))) for e in edits])


def main():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        root, home = Path(scratch, "repository").resolve(), Path(scratch, "home")
        write(root, {name(number): f"value = {number}\n" * 100 for number in range(FILES)})
        write(root, {".gitignore": "".join(f"*.x{n}\nbuild{n}/\n" for n in range(50)), "build0/out": "ignored"})
        git(root, "init")
        git(root, "add", "-A")
        provider.script("Done.")
        with Stack(home, lab_config(provider)) as stack, patch.dict(os.environ, TERRET_HOME=str(home)):
            asyncio.run(measure(stack, root))
