import asyncio
import os
import random

import pytest

from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES
from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ
from tests.agent_runtime.tools.support import Agent, make_repository, put, running, until


@pytest.fixture(params=["sandboxed", "no_sandbox"])
def either_way(request):
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture
def nap():
    """A command that no other test runs."""
    return f"sleep 600.{random.SystemRandom().randrange(10**9)}"


async def test_output_and_exit_code(agent, workspace, either_way):
    outcome = await agent.call("shell", command=r"pwd; echo err >&2; cat; printf 'a\0\xff'; exit 3")
    assert (outcome.text, outcome.failed) == (f"{workspace}\nerr\na\u2400\ufffd\n[Exit code 3.]", True)
    assert await agent.sh("true") == "[Exit code 0, and no output.]"


async def test_only_the_runs_variables_are_set(workspace, home, either_way, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-service")
    variables = await Agent(workspace, home, LANG="C.UTF-8").sh("env")
    assert "LANG=C.UTF-8" in variables
    assert "sk-service" not in variables
    assert "TERRET" not in variables


async def test_output_is_shown_while_it_runs(agent, workspace, either_way):
    task = asyncio.create_task(agent.sh("echo first; until [ -e go ]; do sleep 0.02; done; echo second"))
    await until(lambda: agent.shown)
    put(workspace, {"go": ""})
    assert await task == "".join(agent.shown) == "first\nsecond\n"


async def test_a_flood_keeps_its_head_and_tail(agent, either_way):
    text = await agent.sh("echo start; yes | head -c 30000000; echo end")
    assert text.startswith("start\n")
    assert text.endswith("end\n")
    assert f"[{30_000_010 - MAX_OUTPUT_BYTES:,} bytes were dropped here" in text
    assert len(text) < MAX_OUTPUT_BYTES + 200
    assert max(map(len, agent.shown)) < 9000


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_no_process_outlives_its_command(agent, workspace, nap, either_way, ending):
    command = f"trap '' TERM; {nap} & (setsid {nap} >/dev/null 2>&1 &); echo up; until [ -e go ]; do sleep 0.02; done"
    task = asyncio.create_task(agent.call("shell", command=command, timeout=2 if ending == "timeout" else 60))
    await until(lambda: sum(process.info["cmdline"] == nap.split() for process in running(nap)) == 2)
    if ending == "cancel":
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    elif ending == "exit":
        put(workspace, {"go": ""})
        assert (await task).text == "up\n"
    else:
        assert (await task).text.startswith("up\n[Stopped after 2 seconds.")
    assert not running(nap)


async def test_cancelling_at_any_moment_leaves_nothing_and_harms_nothing(agent, workspace, nap, sandboxed):
    make_repository(workspace, {".env": "A=1"})
    hook = put(workspace, {".git/hooks/pre-commit": "#!/bin/sh\n"}) / ".git/hooks/pre-commit"
    for delay in range(0, 60, 4):
        task = asyncio.create_task((await agent.plan("shell", command=nap)).run())
        await asyncio.sleep(delay / 1000)
        task.cancel()
        await asyncio.wait([task])
        assert not running(nap)
    assert hook.exists()


async def test_changed_files(agent, workspace, either_way):
    put(workspace, dict.fromkeys(["kept", "edited", "deleted", "folder/moved"], "1"))
    await asyncio.sleep(0.02)
    command = "echo 2 > edited; rm deleted; mv folder new; touch made; mkdir __pycache__; touch __pycache__/x; cat kept"
    outcome = await agent.call("shell", command=command)
    assert outcome.changed_files == ["deleted", "edited", "folder/moved", "made", "new/moved"]


async def test_only_a_confined_read_only_command_counts_as_a_read(agent, workspace, tmp_path, sandboxed):
    assert (await agent.plan("shell", command="ls", read_only=True)).intent.access == ACCESS_READ
    assert "leave out read_only" in await agent.fails("touch x", read_only=True)
    for wider in {"network": True}, {"git_write": True}, {"read_paths": [".."]}, {"write_paths": [str(tmp_path)]}:
        intent = (await agent.plan("shell", command="ls", read_only=True, **wider)).intent
        assert (intent.access, len(intent.opens)) == (ACCESS_COMMAND, 1)
    assert not (await agent.plan("shell", command="ls", write_paths=["."])).intent.opens


async def test_with_no_sandbox_every_command_says_so(agent, no_sandbox):
    intent = (await agent.plan("shell", command="ls", read_only=True)).intent
    assert (intent.access, intent.unsandboxed) == (ACCESS_COMMAND, True)


async def test_refusals(workspace, home):
    agent = Agent(workspace, home, local_only=True)
    assert "local-only" in await agent.refusal("shell", command="ls", network=True)
    assert "at most 120,000 bytes" in await agent.refusal("shell", command="x" * 120_001)
    assert "Terret's own" in await agent.refusal("shell", command="ls", read_paths=["../terret-home"])
    assert "does not exist" in await agent.refusal("shell", command="ls", read_paths=["../gone"])
    workspace.rmdir()
    assert "moved or deleted" in await agent.refusal("shell", command="ls")


async def test_git_commands_that_change_a_repository_ask(agent, workspace, sandboxed):
    async def asks(command):
        return bool((await agent.plan("shell", command=command)).intent.opens)

    assert not await asks("git init && git add . && git commit -m x")
    make_repository(workspace, {"src/a": ""})
    for command in [
        *("git commit -am x", "make && git -C src -c a=b add .", "echo $(git stash)", "A=1 /usr/bin/git 'reset'"),
        *("cd src; git branch new", "bash -c 'git tag v1'", "ls | xargs git rm", "git config user.name x"),
        "git commit -F - <<EOF\nmessage\nEOF",
    ]:
        assert await asks(command), command
    for command in [
        *("git status", "git branch -a", "git tag -l 'v*'", "git stash list", "echo git commit", "git remote -v"),
        *("git config user.name", "git log --grep commit", "cd /tmp && git init x && git -C x commit", "((((", "git"),
        "git init new && cd new && git commit",
    ]:
        assert not await asks(command), command


async def test_the_folders_that_it_changed_are_named_for_their_instructions(agent, sandboxed):
    assert (await agent.call("shell", command="mkdir -p a/b; touch a/b/1 a/b/2 c")).folders == [".", "a/b"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
async def test_root_in_another_users_workspace(agent, workspace, sandboxed):
    os.chown(workspace, 1234, 1235)
    assert "run Terret as the workspace's owner" in await agent.fails("touch a")
    await agent.call("write_file", path="new/a", content="1")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in workspace.rglob("*")} == {(1234, 1235)}
