"""What becomes of a tool whose worker dies, freezes or is slow."""

import asyncio
import os
import signal
from contextlib import contextmanager

from tests.agent_runtime.tools.support import git, make_repository, running, until
from tests.support.provider import call


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


async def begin(user, workspace, **fields):
    """A run, and the task that follows it to its end and approves all that it asks."""
    run = await user.start(workspace, **fields)
    return run, asyncio.create_task(user.finish(run, approve=True))


def noting(mark, seen):
    """The model's next step, which looks at what is still running."""

    def step(_):
        seen.extend(running(mark))
        return "Done."

    return step


async def test_a_worker_frozen_in_mid_command(stack, user, provider, workspace):
    left = []
    command = "echo once >> log; (setsid sleep 600.6601 &); while :; do echo . >> beats; sleep 0.05; done"
    provider.script(call("shell", command=command), noting("sleep 600.6601", left))
    run, following = await begin(user, workspace)
    await until((workspace / "beats").exists)
    with frozen(stack.holder(run)):
        assert running("sleep 600.6601")
        events = await following
    beats = (workspace / "beats").read_text()
    await asyncio.sleep(1)

    assert (events.status, events.results, left) == ("completed", ["unknown"], [])
    assert "outcome is unknown" in provider.results()[0]
    assert ((workspace / "log").read_text(), (workspace / "beats").read_text()) == ("once\n", beats)
    assert (await user.finish(run, approve=None))[-1] == events[-1]
    assert len(provider.requests) == 2


async def test_a_worker_frozen_just_before_its_tool_starts(stack, user, provider, workspace, tmp_path):
    # The user's git settings are read after the call is stored as begun. A pipe in their place holds it there.
    os.mkfifo(tmp_path / ".gitconfig")
    provider.script(call("shell", command="touch ran"), "Done.")
    run, following = await begin(user, workspace, environment={"HOME": str(tmp_path), "PATH": os.environ["PATH"]})
    await user.until(run, "tool_started")
    with frozen(stack.holder(run)):
        (tmp_path / ".gitconfig").unlink()
        events = await following
    await asyncio.sleep(1.5)

    assert (events.status, events.results) == ("completed", ["unknown"])
    assert not os.listdir(workspace)


async def test_a_slow_tool_runs_once_and_another_sessions_change_waits_its_turn(user, provider, workspace):
    slow, quick = "echo began >> log; sleep 8; echo ended >> log", "echo second >> log"
    provider.script(call("shell", command=slow), call("shell", command=quick), "Done.", "Done.")
    _, first = await begin(user, workspace)
    await until((workspace / "log").exists)
    second = await user.run(workspace, approve=True)

    assert (await first).results == second.results == ["ok"]
    assert (workspace / "log").read_text() == "began\nended\nsecond\n"
    assert any("Waiting for another run" in notice["text"] for notice in second.of("notice"))


async def test_a_cancel_does_not_wait_for_the_next_sessions_change(user, provider, workspace):
    provider.script(*(call("shell", command=f"touch {name}; sleep 600") for name in "ab"))
    first = await user.start(workspace, mode="accept-all")
    await until((workspace / "a").exists)
    second = await user.start(workspace, mode="accept-all")
    await user.until(second, "notice")

    for run, name in (first, "a"), (second, "b"):
        await until((workspace / name).exists)
        await user.post(f"/v1/runs/{run['run_id']}/cancel")
        assert (await user.finish(run)).one("tool_finished")["changed_files"] == [name]


async def test_a_worker_killed_in_mid_command(stack, user, provider, workspace):
    left = []
    make_repository(workspace, {".env": "A=1"})
    command = "git init -q new; echo true > new/.git/hooks/pre-commit; echo once >> log; sleep 600.6602"
    provider.script(call("shell", command=command, git_write=True), noting("sleep 600.6602", left))
    run, following = await begin(user, workspace)
    await until((workspace / "log").exists)
    assert git(workspace, "ls-files", "-t") == "S .env\n"
    os.kill(stack.holder(run), signal.SIGKILL)
    events = await following

    assert (events.status, events.results, left) == ("completed", ["unknown"], [])
    assert (workspace / "log").read_text() == "once\n"
    assert (workspace / "new/.git/hooks/pre-commit.disabled").exists()
    assert git(workspace, "ls-files", "-t") == "H .env\n"
