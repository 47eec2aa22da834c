import asyncio
import os
import signal
import time
from dataclasses import replace

import psutil
import pytest

from terret.agent_runtime.workspace import watch
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.agent_runtime.workspace.guard import exclusive
from tests.agent_runtime.tools.support import SECRET, Agent, git, make_repository, running, until
from tests.launcher.support import alive


async def nobody():
    pass


def lease(agent, seconds):
    agent.workspace = replace(agent.workspace, deadline=Deadline(time.monotonic() + seconds))
    agent.context = replace(agent.context, workspace=agent.workspace)
    return agent.workspace.deadline


@pytest.mark.parametrize("tool", ["write_file", "shell"])
async def test_nothing_starts_after_the_deadline(agent, workspace, tool):
    deadline = lease(agent, 60)
    arguments = {"command": "touch a"} if tool == "shell" else {"path": "a", "content": ""}
    plan = await agent.plan(tool, **arguments)
    async with exclusive(agent.workspace, nobody):
        deadline.extend(time.monotonic())
        with pytest.raises(Lapsed):
            await plan.run()
    assert not os.listdir(workspace)


async def test_a_read_only_program_ends_at_the_deadline(agent, sandboxed):
    deadline = lease(agent, 60)
    task = asyncio.create_task(agent.sh("echo up; sleep 600.5501", read_only=True))
    await until(lambda: agent.shown)
    deadline.extend(time.monotonic() + 0.1)
    with pytest.raises(Lapsed):
        await task
    assert not running("sleep 600.5501")


async def test_waiting_for_the_lock_is_told_and_can_be_cancelled(agent, workspace, home):
    other = Agent(workspace, home)
    async with exclusive(agent.workspace, nobody):
        task = asyncio.create_task(other.call("write_file", path="a", content=""))
        await until(lambda: other.waited)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    await other.call("write_file", path="b", content="")
    assert os.listdir(workspace) == ["b"]


@pytest.mark.parametrize("victim", ["keeper", "watchdog and keeper"])
async def test_the_next_holder_makes_good_what_a_killed_keeper_left(agent, workspace, sandboxed, victim):
    make_repository(workspace, {".env": SECRET})
    command = "git init -q new; echo true > new/.git/hooks/pre-commit; echo up; sleep 600.5502"
    plan = await agent.plan("shell", command=command, git_write=True)
    async with exclusive(agent.workspace, nobody):
        pids = [await watch.perform(os.getppid)] * (victim != "keeper") + [await watch.perform(os.getpid)]
        task = asyncio.create_task(plan.run())
        await until(lambda: agent.shown)
        assert git(workspace, "ls-files", "-t") == "S .env\n"
        victims = [psutil.Process(pid) for pid in pids]
        for each in victims:
            each.kill()
        await until(lambda: not alive(victims))
        with pytest.raises(Lapsed):
            await task
    async with exclusive(agent.workspace, nobody):
        assert not running("sleep 600.5502")
        assert (workspace / "new/.git/hooks/pre-commit.disabled").exists()
        assert git(workspace, "ls-files", "-t") == "H .env\n"


async def test_with_no_sandbox_the_lock_outlasts_a_killed_keepers_processes(agent, no_sandbox):
    plan = await agent.plan("shell", command="(setsid sleep 600.5503 &); echo up; sleep 600.5503")
    async with exclusive(agent.workspace, nobody):
        pid = await watch.perform(os.getpid)
        task = asyncio.create_task(plan.run())
        await until(lambda: agent.shown)
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(Lapsed):
            await task
    async with exclusive(agent.workspace, nobody):
        assert not running("sleep 600.5503")
