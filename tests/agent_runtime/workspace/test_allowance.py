"""What a sandbox may use, and what a guest's may reach."""

from dataclasses import replace
from pathlib import Path

import pytest

from terret.agent_runtime.workspace import background, process
from terret.agent_runtime.workspace.layout import Layout
from terret.foundation import paths
from tests.agent_runtime.tools.support import SECRET, put, running, until

pytestmark = pytest.mark.usefixtures("sandboxed")


def as_guest(agent):
    agent.workspace = replace(agent.workspace, guest="ann", shared=True)
    agent.context = replace(agent.context, workspace=agent.workspace)
    return agent


@pytest.fixture
def limited(agent):
    settings = put(paths.home(), {"config.toml": "[sandbox]\nmemory_mb = 48\nprocesses = 20\noutput_mb = 1\n"})
    yield as_guest(agent)
    # A file that is gone or empty would leave these in force.
    put(settings, {"config.toml": "[sandbox]\n"})
    process.live_settings.current()


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("for n in 1 2 3; do head -c 30M /dev/zero | tail -c 30M | sleep 77.3 & done; wait", "memory_mb"),
        ("head -c 30M /dev/zero | tee /tmp/a > /dev/shm/b; sleep 77.3", "memory_mb"),
        ("for n in $(seq 25); do setsid sleep 77.3 & done; sleep 77.3", "processes"),
        ("yes 77.3", "output_mb"),
    ],
)
async def test_a_command_past_a_limit_is_stopped_and_told_which(limited, command, setting):
    assert f"(sandbox.{setting})" in (await limited.fails(command, timeout=30))[-300:]
    assert not running(" 77.3")


async def test_a_background_command_has_the_same_limits(limited):
    await limited.call("shell", command="head -c 60M /dev/zero > /tmp/a; sleep 77.4", background=True)
    await until(lambda: not background.find("", 1).running)
    assert "sandbox.memory_mb" in background.find("", 1).ending


async def test_a_link_that_takes_a_mounts_place_leads_nowhere_new(workspace, tmp_path):
    """As when a background command changes a folder between the survey and the start of another command."""
    put(tmp_path / "theirs", {"notes": SECRET})
    (workspace / "folder").symlink_to("../theirs")

    async def seen(untrusted):
        layout = Layout()
        layout.bind(str(workspace), writable=True)
        layout.place(str(workspace / "folder"), "/run/folder")
        layout.untrusted = untrusted
        job = process.Job(["/bin/cat", "/run/folder/notes"], "/", {}, 30, layout=layout)
        return (await process.execute(job)).output.text()

    assert [await seen([]), await seen([str(workspace)])] == [SECRET, ""]


async def test_a_background_command_is_seen_and_stopped_from_another_machine(agent, monkeypatch):
    await as_guest(agent).sh("echo ready; sleep 77.5", background=True)
    monkeypatch.setattr(background.resident, "machine", lambda: "another")
    # On a shared volume, each machine has a pipe of its own by this name.
    Path(background.find("", 1).folder, background.STOP).unlink()
    assert "is running" in await agent.text("background_list")
    assert "another of the server's machines" in await agent.fails("false")
    assert "it was stopped" in await agent.text("background_stop", id=1)
    assert not running("sleep 77.5")
