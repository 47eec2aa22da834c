"""Times the tools on an empty workspace and on a large one."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from terret.foundation import wiring
from terret.foundation.environment import allowed_variables
from terret.launcher import programs
from tests.agent_runtime.tools.support import Agent, make_repository

CALLS = {
    "read_file": ("read_file", {"path": "0/0.py"}),
    "shell `true`, read-only": ("shell", {"command": "true", "read_only": True}),
    "shell `true`": ("shell", {"command": "true"}),
    "grep": ("grep", {"pattern": "needle"}),
    "git_status": ("git_status", {}),
}


async def measure():
    await programs.ensure_tools()
    os.environ[wiring.PROGRAMS] = str(programs.tools_folder())
    for count in 1, 20_000:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
            os.environ["TERRET_HOME"] = home
            root = make_repository(folder, {f"{n // 20}/{n}.py": f"value = {n}\n" for n in range(count)})
            agent = Agent(root.resolve(), Path.home(), **allowed_variables(os.environ))
            for label, (name, arguments) in CALLS.items():
                times = []
                for _ in range(21):
                    start = time.perf_counter()
                    await agent.call(name, **arguments)
                    times.append(time.perf_counter() - start)
                print(f"{count:>6} files  {label:<26}{statistics.median(times) * 1000:8.2f} ms")


def main():
    with patch.dict(os.environ):
        asyncio.run(measure())
