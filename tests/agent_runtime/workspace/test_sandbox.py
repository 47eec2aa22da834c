import asyncio
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from terret.agent_runtime.workspace.enclosure import MASK
from terret.foundation.environment import allowed_variables
from tests.agent_runtime.tools.support import SECRET, SYSTEM_PATH, Agent, put

pytestmark = pytest.mark.usefixtures("sandboxed")


async def test_only_the_workspace_is_there_to_read_and_change(agent, workspace, home, tmp_path):
    put(tmp_path, {"other/file": SECRET, "home/notes": SECRET})
    (workspace / "link").symlink_to(tmp_path / "other")
    await agent.fails(f"cat link/file || cat {tmp_path}/other/file || cat ~/notes")
    await agent.sh("echo x > mine; echo x > ~/notes; echo x > ../beside")
    assert (workspace / "mine").exists()
    assert (home / "notes").read_text() == SECRET
    assert not (tmp_path / "beside").exists()


async def test_a_command_has_no_privileges_and_sees_only_its_own_processes(agent):
    status = await agent.sh("cat /proc/self/status")
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    await agent.sh("test ! -w /proc/sys/kernel/core_pattern -a ! -w /usr/bin -a ! -e /etc/shadow")
    assert len((await agent.sh("echo /proc/[0-9]*")).split()) == 2


async def test_the_network_is_closed_until_it_is_opened(agent):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        await agent.fails(command)
        await agent.sh(command, network=True)
        with server.accept()[0] as connection:
            assert connection.recv(10) == b"hello\n"
    assert "set network" in await agent.fails("echo 'Could not resolve host: example.com'; false")


async def test_a_socket_or_pipe_in_the_workspace_is_masked(agent, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    os.mkfifo("pipe")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("app.sock")
        await agent.sh("test ! -S app.sock -a ! -p pipe")
        plan = await agent.plan("shell", command="test -S app.sock", write_paths=["app.sock"])
        assert plan.intent.opens == ["talking to the program behind app.sock"]
        assert not (await plan.run()).failed


async def test_secret_files_are_masked_and_stay_so(agent, workspace):
    names = [".env", "deep/er/.env.local", "node_modules/x/.npmrc", ".aws/config", "values", "tls.pem"]
    put(workspace, dict.fromkeys(names, f"PRIVATE KEY {SECRET}") | {".env.example": "sample"})
    (workspace / "prod.env").symlink_to("values")
    (workspace / "odd.env").symlink_to(shutil.which("cat"))
    assert await agent.sh("cat .env .env.example") == MASK + "sample"
    await agent.fails("mv .env x || ln .env y || rm .env || echo x > .env || mv .aws z")
    await agent.sh("mv deep moved && chmod 111 moved/er")
    assert SECRET not in (await agent.call("shell", command="cat moved/er/.env.local; grep -Rs . .")).text
    assert SECRET in (workspace / ".env").read_text()


async def test_wider_paths_open_what_they_name_and_no_more(agent, workspace, tmp_path):
    put(tmp_path, {"workspace/.env": SECRET, "other/file": "plain", "other/.env": SECRET, "terret-home/token": SECRET})
    plan = await agent.plan("shell", command="cat .env", read_paths=[".env"])
    assert plan.intent.opens == ["reading .env, which holds secrets"]
    assert (await plan.run()).text == SECRET
    seen = await agent.sh("grep -rh . ..; touch mine", read_paths=[".."])
    assert "plain" in seen
    assert SECRET not in seen
    assert "set write_paths" in await agent.fails("touch ../other/new", read_paths=["../other"])
    await agent.sh("touch ../other/new", write_paths=["../other"])
    assert (tmp_path / "other/new").exists()


async def test_terrets_folders_are_hidden_inside_the_workspace(workspace, home, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(workspace / "var/home"))
    monkeypatch.setenv("TERRET_CACHE", str(workspace / "cache"))
    agent = Agent(put(workspace, {"var/home/token": SECRET, "cache/model": SECRET}), home)
    assert await agent.sh("find . -type f | wc -l") == "0\n"
    await agent.fails("touch var/home/config.toml || touch cache/x")
    await agent.call("shell", command="mv var elsewhere")
    assert SECRET not in (await agent.call("shell", command="grep -r . .")).text
    assert (workspace / "var/home/token").read_text() == SECRET


@pytest.mark.parametrize("above", [False, True])
async def test_a_home_as_the_workspace_keeps_its_dot_files(home, above):
    put(home, dict.fromkeys([".ssh/work", ".config/gh/hosts.yml", ".bash_history"], SECRET))
    put(home, {"notes": "plain", ".local/bin/hello": "#!/bin/sh\necho hi"})
    agent = Agent(home.parent if above else home, home, PATH=f"{home}/.local/bin:{SYSTEM_PATH}")
    seen = await agent.sh("grep -rh . ~; hello")
    assert {"plain", "hi"} <= set(seen.split())
    assert SECRET not in seen
    await agent.fails("echo x >> ~/.gitconfig || touch ~/.ssh/x || touch ~/.local/bin/x")


async def test_path_entries_bring_programs_and_not_the_home(workspace, home):
    put(home, dict.fromkeys(["notes", ".local/share/keyrings/login", ".cargo/credentials.toml", "bin/.netrc"], SECRET))
    put(home, {".cargo/config.toml": f'token = "{SECRET}"', ".local/share/pipx/venvs/two/pyvenv.cfg": ""})
    put(
        home,
        {".nvm/versions/node/v1/include/node/node.h": "", ".nvm/versions/node/v1/etc/npmrc": f"_authToken={SECRET}"},
    )
    programs = ["bin/one", ".local/share/pipx/venvs/two/bin/two", ".cargo/bin/three", ".nvm/versions/node/v1/bin/four"]
    put(home, {path: f"#!/bin/sh\necho {Path(path).name}" for path in programs})
    (home / ".local/bin").mkdir()
    (home / ".local/bin/two").symlink_to(home / programs[1])
    (home / ".nvm/current").symlink_to("versions/node/v1")
    folders = ["", "..", "bin", ".local/bin", ".cargo/bin", ".nvm/current/bin", ".local"]
    agent = Agent(workspace, home, PATH=":".join([*(f"{home}/{name}" for name in folders), ".", SYSTEM_PATH]))
    assert await agent.sh("one; two; three; four") == "one\ntwo\nthree\nfour\n"
    assert SECRET not in await agent.sh("grep -R . ~")
    await agent.fails("touch ~/bin/x || touch ~/.cargo/bin/x")


async def test_a_command_cannot_point_the_toolchain_at_other_files(workspace, home, tmp_path):
    other = put(tmp_path / "other", {"bin/python": SECRET, "lib/data": SECRET})
    variables = {"PATH": f"{workspace}/tools:{workspace}/.venv/bin:{SYSTEM_PATH}", "VIRTUAL_ENV": f"{workspace}/.venv"}
    await Agent(workspace, home, **variables).sh(
        f"ln -s {other}/bin tools; mkdir -p .venv/bin; ln -s {other}/bin/python .venv/bin; "
        f"echo home = {other}/bin > .venv/pyvenv.cfg"
    )
    await Agent(workspace, home, **variables).fails(f"cat {other}/bin/python || cat {other}/lib/data")


@pytest.mark.parametrize("place", ["workspace/.venv", "environments/app"])
def test_python_runs_in_a_virtual_environment(workspace, home, tmp_path, place):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / place], check=True)
    (site,) = (tmp_path / place).glob("lib/*/site-packages")
    put(site, {"installed.py": "import sqlite3, ssl; print('imported')"})
    agent = Agent(workspace, home, PATH=f"{tmp_path / place}/bin:{SYSTEM_PATH}")
    assert asyncio.run(agent.sh("python -c 'import installed'")) == "imported\n"


@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("pyenv", "$(pyenv root)/shims/python3 -c 'print(6 * 7)'"),
        ("node", "node -e 'console.log(6 * 7)'"),
        ("cc", "echo 'int main() { return 42; }' | cc -xc - && ./a.out || echo $?"),
        ("cargo", "cargo new -q app && cd app && sed -i 's/Hello, world!/42/' src/main.rs && cargo run -q"),
    ],
)
async def test_this_machines_toolchains_work(workspace, program, command):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    assert await Agent(workspace, Path.home(), **allowed_variables(os.environ)).sh(command) == "42\n"
