"""A workspace's own check command."""

import asyncio
import json
import os
import signal
from contextlib import aclosing
from unittest.mock import AsyncMock

import psutil
import pytest

from terret.agent_runtime.checks.handlers import CheckHandlers
from terret.agent_runtime.checks.runner import Runner
from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.foundation.following import looks
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1 import checks_pb2 as pb
from tests.e2e.test_workspace_files import register, write
from tests.support.provider import call


@pytest.fixture
async def url(user, workspace):
    return await register(user, workspace)


async def until(user, url, text=None):
    """The latest check's output, once that holds `text`, or else once it has finished."""
    async for _ in looks(40):
        async with user.http.get(f"{url}/checks/output") as response:
            found = await response.json()
        if response.ok and (text(found["text"]) if text else found["check"].get("finished_at")):
            return found
    raise AssertionError(found)


async def start(user, url, command, **settings):
    await user.post(f"{url}/check-command", command=command, **settings)
    return await user.post(f"{url}/checks")


async def test_a_check_is_suggested_stored_and_run_in_the_sandbox(user, add_user, stack, workspace, url):
    scripts = {"scripts": {"test": 'echo "Error: no test specified"', "lint": "biome ci"}}
    files = {"Makefile": "lint := x\nall test: x\n\ttouch ran\n", "package.json": json.dumps(scripts), "yarn.lock": ""}
    write(workspace, files | {"pyproject.toml": "[tool.pytest]", "Cargo.toml": "", "go.mod": "", ".env": "hunter2"})
    write(workspace, {".gitignore": "out/\n", "closed": "hunter2", ".terret/rules.toml": '[[deny]]\npath = "closed"'})
    suggested = [each["command"] for each in (await user.get(f"{url}/check-suggestions"))["suggestions"]]
    assert suggested == ["make test", "yarn run lint", "pytest", "cargo test --offline", "go test ./..."]
    done = await asyncio.to_thread(stack.terret, "check", cwd=workspace, check=False)
    assert (done.returncode, "--set 'make test'" in done.stderr, (workspace / "ran").exists()) == (1, True, False)

    command = "cat .env closed; grep -c : /proc/net/dev; echo $CC; seq 20000; mkdir out; touch out/x made; exit 3"
    await asyncio.to_thread(stack.terret, "check", "--set", command, cwd=workspace)
    done = await asyncio.to_thread(stack.terret, "check", cwd=workspace, check=False, env={"CC": "mine"})
    assert done.stdout.count("# Terret masks") == 2
    assert done.stdout.splitlines()[2:] == ["1", "mine", *map(str, range(1, 20001))]
    assert (done.returncode, "Failed with exit code 3" in done.stderr) == (1, True)
    assert "undo does not cover: made." in done.stderr
    for name, changed in ("out/y", False), ("go.mod", True):
        write(workspace, {name: "edit"})
        assert (await user.get(f"{url}/checks/compare"))["files_changed"] is changed
    assert (await user.get(url))["check_status"] == "failed"

    await user.post(f"{url}/checks", expect=409, command="what was on the page")
    await user.post(f"{url}/check-command", expect=400, command="true", timeout_seconds=3601)
    await user.post("/v1/rules", verdict="deny", command="seq *", workspace_id=url.split("/")[-1])
    await user.post(f"{url}/checks", expect=403)
    other = await add_user("admin")
    for route in "", "/checks", "/checks/output", "/checks/compare", "/check-suggestions":
        await other.get(url + route, expect=404)
    for route in "checks", "checks/stop", "check-command":
        await other.post(f"{url}/{route}", expect=404)
    assert (await other.get("/v1/workspace-summaries"))["total"] == 0

    await start(user, url, "yes | head -c 1200000; sleep 30", timeout_seconds=1)
    found = await until(user, url)
    assert (found["check"]["status"], len(found["text"]), found["offset"] > 0) == ("timed_out", 500_000, True)


async def test_a_check_after_a_run_gives_way_to_undo_and_is_no_part_of_it(user, provider, workspace, url):
    command = "echo x >> log; if [ -e slow ]; then echo slow; sleep 30; fi; echo quick"
    await user.post(f"{url}/check-command", command=command, after_runs=True)
    provider.script("Nothing to do.", call("shell", command="touch slow"), "Done.")
    await user.run(workspace)
    run = (await user.run(workspace, mode="accept-all"))[0]["run_id"]
    await until(user, url, lambda text: "slow" in text)

    assert [file["path"] for file in (await user.post(f"{url}/undo"))["files"]] == ["slow"]

    assert (await until(user, url))["text"].endswith("starts again afterwards.]\nquick\n")
    (check,) = (await user.get(f"{url}/checks"))["checks"]
    assert (check["status"], check["run_id"], (workspace / "log").read_text()) == ("passed", run, "x\nx\n")


async def test_a_runs_edit_waits_for_a_check_until_that_is_stopped(user, provider, workspace, url):
    first = await start(user, url, "echo begun; sleep 30")
    await until(user, url, bool)
    assert (await user.post(f"{url}/checks"))["check_id"] == first["check_id"]
    provider.script(call("write_file", path="new", content="x"), "Done.")
    run = await user.start(workspace, mode="accept-all")
    assert "its check" in (await user.until(run, "notice"))["text"]
    assert not (workspace / "new").exists()

    await user.post(f"{url}/checks/stop")

    assert (await user.finish(run)).results == ["ok"]
    assert (await until(user, url))["check"]["status"] == "stopped"


async def test_a_killed_workers_check_is_ended_and_recorded(user, stack, workspace, url):
    await start(user, url, "sleep 30 & echo begun; wait")
    await until(user, url, bool)
    sleeping = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(workspace)]
    (worker,) = [parent for parent in sleeping[0].parents() if parent.pid in stack.pids("agent-runtime")]

    worker.send_signal(signal.SIGKILL)
    assert not (await asyncio.to_thread(psutil.wait_procs, sleeping, 10))[1]
    async with open_database(stack.wiring()[wiring.POSTGRES_URL], "agent_runtime") as pool:
        # This spares the test the rest of the lease.
        await pool.execute("UPDATE checks SET lease_until = now()")

    found = await until(user, url)
    assert (found["check"]["status"], found["text"]) == ("interrupted", "begun\n")


async def test_with_no_sandbox_a_check_runs_only_when_that_is_agreed(user, stack, url, tmp_path, monkeypatch):
    write(tmp_path, {"programs/bwrap": "#!/bin/sh\necho 'No permissions' >&2; exit 1\n"})
    os.chmod(tmp_path / "programs/bwrap", 0o755)
    own = {wiring.PROGRAMS: str(tmp_path / "programs"), "TERRET_HOME": str(stack.home)}
    for name, value in (stack.wiring() | own).items():
        monkeypatch.setenv(name, value)
    place, caller = {"workspace_id": url.split("/")[-1]}, Caller(user.name)
    await user.post(f"{url}/check-command", command=f"ls {tmp_path}")
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "agent_runtime") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
        (runner := Runner(pool, bus, peers)).working(),
    ):
        handlers = CheckHandlers(pool, peers, runner)
        monkeypatch.setenv(wiring.DEPLOYMENT, "kubernetes")
        with pytest.raises(TerretError, match="shared and has no sandbox"):
            await handlers.start(pb.StartCheckRequest(unsandboxed=True, **place), caller)
        # Other tests' users have workspaces on this stack.
        monkeypatch.setattr("terret.agent_runtime.hosting.is_shared", AsyncMock(return_value=False))
        assert (await handlers.list_checks(pb.ListChecksRequest(**place), caller)).sandbox_problem
        with pytest.raises(TerretError, match="There is no sandbox"):
            await handlers.start(pb.StartCheckRequest(**place), caller)
        with pytest.raises(TerretError, match="There is no sandbox"):
            await handlers.set_command(pb.SetCheckCommandRequest(command="true", after_runs=True, **place), caller)
        await handlers.start(pb.StartCheckRequest(unsandboxed=True, **place), caller)
        found = await until(user, url)
    assert (found["check"]["unsandboxed"], "programs" in found["text"]) == (True, True)
