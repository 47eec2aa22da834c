"""Calls tools as the loop does, on a workspace and a home that the test makes."""

import asyncio
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest

from terret.agent_runtime.tools import background, files, search, shell
from terret.agent_runtime.tools import git as git_tools
from terret.agent_runtime.tools.base import ToolContext
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.guard import exclusive
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import wiring
from terret.foundation.errors import TerretError
from terret.launcher import programs
from terret.v1.approvals_pb2 import ACCESS_READ

TOOLS = {tool.name: tool for module in (files, search, git_tools, shell, background) for tool in module.TOOLS}
SECRET = "hunter2-7731"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Agent:
    def __init__(self, root, home, local_only=False, room=100_000, **variables):
        self.root = Path(root)
        self.workspace = Workspace(self.root, {"PATH": SYSTEM_PATH, "HOME": str(home)} | variables, local_only)
        self.seen = {}
        self.shown = []
        self.waited = False
        self.context = ToolContext(self.workspace, self.seen, room, self._show, None)

    async def _show(self, text):
        self.shown.append(text)

    async def _wait(self):
        self.waited = True

    async def plan(self, name, **arguments):
        return await TOOLS[name].plan(TOOLS[name].arguments(**arguments), self.context)

    async def call(self, name, **arguments):
        plan = await self.plan(name, **arguments)
        async with nullcontext() if plan.intent.access == ACCESS_READ else exclusive(self.workspace, self._wait):
            outcome = await plan.run()
        self.seen.update(outcome.seen_files)
        return outcome

    async def text(self, name, **arguments):
        return (await self.call(name, **arguments)).text

    async def refusal(self, name, **arguments):
        with pytest.raises(TerretError) as raised:
            await self.call(name, **arguments)
        return raised.value.message

    async def sh(self, command, **options):
        """The output of a command that must succeed."""
        outcome = await self.call("shell", command=command, **options)
        assert not outcome.failed, outcome.text
        return outcome.text

    async def fails(self, command, **options):
        outcome = await self.call("shell", command=command, **options)
        assert outcome.failed, outcome.text
        assert "bwrap:" not in outcome.text
        return outcome.text


def put(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
    return Path(folder)


def git(folder, *arguments, check=True):
    """The user's own git, outside any sandbox."""
    settings = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *settings, *map(str, arguments)], cwd=folder, env=environment, capture_output=True)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout.decode()


def make_repository(folder, files):
    put(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", "First")
    return Path(folder)


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or [])]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture(scope="session")
def tool_programs():
    asyncio.run(programs.ensure_tools())
    return programs.tools_folder()


@pytest.fixture
def home(tmp_path, tool_programs, monkeypatch):
    monkeypatch.setenv(wiring.PROGRAMS, str(tool_programs))
    monkeypatch.setenv("TERRET_HOME", str(tmp_path / "terret-home"))
    return put(tmp_path / "home", {".gitconfig": "[user]\nname = Home Owner\nemail = owner@example.com\n"})


@pytest.fixture
def agent(workspace, home):
    return Agent(workspace, home)


@pytest.fixture
async def sandboxed(home):
    if problem := await sandbox.sandbox_problem():
        pytest.skip(problem)


@pytest.fixture
def no_sandbox(home, tmp_path, tool_programs, monkeypatch):
    """A machine on which bubblewrap is refused."""
    folder = put(tmp_path / "programs", {"bwrap": "#!/bin/sh\necho 'No permissions' >&2; exit 1\n"})
    monkeypatch.setenv(wiring.PROGRAMS, str(folder))
    monkeypatch.setenv("PATH", f"{tool_programs}:{os.environ['PATH']}")
