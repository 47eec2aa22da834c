"""A task's merge outlives its worker."""

import asyncio
import json
import os
import signal

import pytest

from tests.e2e.test_tasks import Queue, kinds
from tests.support.provider import call

FILES = 1500


@pytest.mark.slow
async def test_a_merge_whose_worker_is_killed_is_made_once(stack, user, provider, workspace):
    queue = Queue(user, (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"])
    provider.script(call("shell", command=f"for n in $(seq {FILES}); do echo $n > $n; done"), "Done.")
    task = await queue.until(await queue.submit("Go."), lambda task: task["status"] == "checking")
    async with asyncio.timeout(60):
        while not (workspace / "1").exists():  # noqa: ASYNC110
            await asyncio.sleep(0.002)
    lines = (stack.home / "logs/agent-runtime.log").read_text().splitlines()
    taken = next(line for line in reversed(lines) if task["task_id"] in line and "taken up" in line)
    os.kill(json.loads(taken)["pid"], signal.SIGKILL)
    assert len(os.listdir(workspace)) < FILES

    task = await queue.until(task)
    assert kinds(task) == ["assigned", "merged"]
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {
        str(number): f"{number}\n" for number in range(1, FILES + 1)
    }
