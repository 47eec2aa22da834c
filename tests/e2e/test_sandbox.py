"""Each guard, met by a model through the whole stack."""

import json
import socket
import subprocess
import sys

import pytest

from tests.agent_runtime.tools.support import SECRET, SYSTEM_PATH, git, make_repository, put
from tests.agent_runtime.workspace.test_git_guard import PLANTS, look_around, planting, project
from tests.support.provider import call
from tests.support.stack import LAB_KEY


def shell(command, **options):
    return call("shell", command=command, **options)


async def test_nothing_outside_the_workspace_is_reached(user, provider, workspace, tmp_path):
    outside = put(tmp_path / "outside", {"file": SECRET})
    (workspace / "link").symlink_to(outside)
    provider.script(
        call("read_file", path="../outside/file"),
        call("write_file", path="link/file", content="x"),
        call("grep", pattern=".", path=str(outside)),
        shell(f"cat link/file {outside}/file || echo x > link/file"),
        "Done.",
    )
    assert (await user.run(workspace, mode="accept-all")).results == ["error"] * 4
    assert SECRET not in json.dumps(provider.requests)
    assert (outside / "file").read_text() == SECRET


def test_a_command_has_the_users_toolchain_and_none_of_their_keys(stack, provider, workspace, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    home = put(
        tmp_path / "home", {".ssh/id_rsa": SECRET, ".cargo/credentials.toml": SECRET, ".cargo/bin/tool": "plain"}
    )
    provider.script(shell("python -c 'import sys; print(sys.prefix)'; env; grep -r . ~"), "Done.")
    variables = {"PATH": f"{tmp_path}/venv/bin:{SYSTEM_PATH}", "HOME": str(home), "OTHER_API_KEY": SECRET}
    stack.terret("run", "--mode", "accept-all", "Look around.", cwd=workspace, env=variables)
    (output,) = provider.results()
    assert output.startswith(f"{tmp_path}/venv\n")
    assert "bin/tool:plain" in output
    assert SECRET not in output
    assert LAB_KEY not in output


async def test_a_read_only_command_runs_unasked_and_cannot_write(user, provider, workspace):
    provider.script(shell("echo hello; touch made", read_only=True), "Done.")
    assert not (await user.run(workspace)).of("approval_requested")
    assert provider.results()[0].startswith("hello\n")
    assert not (workspace / "made").exists()


async def test_the_network_is_asked_for_and_closed_to_a_local_only_session(user, provider, workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        provider.script(shell(command), shell(command, network=True, read_only=True), "Done.")
        events = await user.run(workspace, mode="accept-all", approve=True)
        assert events.results == ["error", "ok"]
        assert "the network" in events.one("approval_requested")["intent"]["opens"][0]

        provider.script(shell(command, network=True), "Done.")
        assert (await user.run(workspace, mode="accept-all", approve=True, local_only=True)).results == ["error"]
        assert "local-only" in provider.results()[0]


async def test_a_socket_in_the_workspace_is_not_there(user, provider, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("app.sock")
        provider.script(shell("test -S app.sock || echo masked"), "Done.")
        await user.run(workspace, mode="accept-all")
    assert provider.results() == ["masked\n"]


async def test_a_secret_is_read_only_with_approval(user, provider, workspace):
    make_repository(workspace, {".env": f"KEY={SECRET}\n"})
    provider.script(
        [shell("cat .env; git log -p"), call("grep", pattern="KEY"), call("git_log", patch=True)],
        call("read_file", path=".env"),
        call("edit_file", path=".env", old="KEY", new="NAME"),
        shell("git show HEAD:.env"),
        "Done.",
    )
    events = await user.run(workspace, mode="accept-all")
    assert events.results == ["ok"] * 3 + ["denied"] * 3
    assert SECRET not in json.dumps([provider.requests, events])

    provider.script(call("read_file", path=".env"), "Done.")
    await user.run(workspace, approve=True)
    assert provider.results() == [f"KEY={SECRET}\n"]


async def test_a_commit_asks_and_is_the_users_own(user, provider, workspace, tmp_path):
    put(make_repository(workspace, {"a": "1", ".env": SECRET}), {"a": "22"})
    home = put(tmp_path / "home", {".gitconfig": "[user]\nname = Home Owner\nemail = owner@example.com\n"})
    provider.script(call("write_file", path=".git/config", content=""), shell("git commit -am Second"), "Done.")
    environment = {"PATH": SYSTEM_PATH, "HOME": str(home)}
    events = await user.run(workspace, mode="accept-all", approve=True, environment=environment)
    assert events.results == ["error", "ok"]
    assert ".git" in events.one("approval_requested")["intent"]["opens"][0]
    assert git(workspace, "show", "--name-only", "--format=%an: %s") == "Home Owner: Second\n\na\n"


@pytest.mark.parametrize("plant", ["commondir", "replaced .git", "nested repository", "empty submodule"])
async def test_a_command_leaves_nothing_for_git_to_run(user, provider, workspace, tmp_path, plant):
    project(workspace)
    provider.script(
        shell(planting(PLANTS[plant], tmp_path / "ran").replace("git ", "$(echo git) ")), call("git_status"), "Done."
    )
    events = await user.run(workspace, mode="accept-all")
    look_around(workspace)
    assert not events.of("approval_requested")
    assert events.results[-1] == "ok"
    assert not (tmp_path / "ran").exists()
