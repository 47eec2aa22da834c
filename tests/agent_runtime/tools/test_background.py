import os
from dataclasses import replace

import pytest

from terret.agent_runtime.workspace import background, resident
from tests.agent_runtime.tools.support import SECRET, git, make_repository, put, running, until


@pytest.fixture
async def agent(agent):
    agent.workspace = replace(agent.workspace, session_id="ses_test")
    agent.context = replace(agent.context, workspace=agent.workspace)
    yield agent
    await background.stop_session("ses_test")


async def test_one_that_fails_at_once_says_so(agent, sandboxed):
    assert await agent.fails("echo no; exit 3", background=True) == "no\n[Background command 1 exited with code 3.]"
    assert "cannot change .git" in await agent.refusal("shell", command="make", background=True, git_write=True)
    assert "The session has: 1." in await agent.refusal("background_stop", id=2)


async def test_output_is_bounded_and_says_what_is_missing(agent, sandboxed):
    await agent.sh("until [ -e go ]; do sleep 0.02; done; yes é | head -c 9000000; echo end", background=True)
    put(agent.root, {"go": ""})
    await until(lambda: not background.find("ses_test", 1).running)
    text = await agent.text("background_output", id=1)
    assert text.startswith(f"[Output before byte {3 * resident.PIECE_BYTES} is no longer kept.]\n[2,")
    assert text.endswith("é\nend\n[Background command 1 exited with code 0.]")
    assert "No new output" in await agent.text("background_output", id=1)
    across = await agent.text("background_output", id=1, offset=4 * resident.PIECE_BYTES - 2)
    assert across.startswith("é\né\n")
    assert "\ufffd" not in across
    assert sum(f.stat().st_size for f in background.find("ses_test", 1).folder.iterdir()) < 2 * resident.PIECE_BYTES


async def test_with_no_sandbox_it_is_limited_and_stopped_with_all_that_it_started(agent, no_sandbox, monkeypatch):
    monkeypatch.setattr(background, "MAX_RUNNING", 1)
    await agent.sh("(setsid sleep 600.4401 &); sleep 600.4402", background=True)
    assert running("sleep 600.4401")
    assert "at most 1" in await agent.refusal("shell", command="true", background=True)
    assert "it was stopped" in await agent.text("background_stop", id=1)
    assert not running("sleep 600.440")


async def test_it_ends_when_its_session_is_idle(agent, sandboxed):
    await agent.sh("sleep 600", background=True)
    os.utime(background.find("ses_test", 1).folder.parent, (0, 0))
    assert "had no run for 2 hours" in await agent.text("background_output", id=1, wait=10)


async def test_it_ends_when_a_mask_is_lost_but_not_for_everyday_git(agent, workspace, sandboxed):
    make_repository(workspace, {"a b/.env": SECRET, "a": "1"})
    await agent.sh("sleep 600", background=True)
    put(workspace, {"a": "2"})
    git(workspace, "commit", "-qam", "Second")
    git(workspace, "worktree", "add", "-q", "extra")
    assert "is running" in await agent.text("background_output", id=1, wait=1.2)
    os.replace(put(workspace, {"draft": SECRET}) / "draft", workspace / "a b/.env")
    assert "a b/.env was replaced" in await agent.text("background_output", id=1, wait=10)
    assert not list(workspace.rglob("*.disabled"))


async def test_a_hook_that_it_writes_is_set_aside_while_it_runs(agent, workspace, sandboxed):
    await agent.sh("git init -q new; echo true > new/.git/hooks/pre-commit; sleep 600", background=True)
    assert "pre-commit.disabled" in await agent.text("background_output", id=1, wait=15)
    assert not (workspace / "new/.git/hooks/pre-commit").exists()
