"""Members' workspaces, from a real git host and back to it."""

import asyncio
import base64
import os
import signal
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import asyncpg
import psutil
import pytest

from terret.foundation import wiring
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.runs_pb2 import Run, StartRunRequest
from tests.agent_runtime.tools.support import SECRET, git, put, running, until
from tests.support.git_host import FILES, TOKEN, GitHost
from tests.support.provider import call
from tests.support.stack import TERRET, frozen


@pytest.fixture
async def ann(add_user):
    return await add_user("member")


async def settled(user, workspace):
    async with asyncio.timeout(60):
        while workspace["task"]["status"] == "working":
            await asyncio.sleep(0.05)
            workspace = await user.get(f"/v1/workspaces/{workspace['workspace_id']}")
    return workspace


async def make(user, **fields):
    return await settled(user, await user.post("/v1/managed-workspaces", **fields))


async def do(user, workspace, verb, status="done", **fields):
    """Gives the task's note."""
    started = await user.post(f"/v1/workspaces/{workspace['workspace_id']}/{verb}", **fields)
    task = (await settled(user, started))["task"]
    assert task["status"] == status, task
    return task["note"]


async def remove(user, workspace):
    await user.request("DELETE", path := f"/v1/workspaces/{workspace['workspace_id']}")
    async with asyncio.timeout(60):
        while (reply := await user.http.get(path)).status != 404:
            assert (await reply.json())["task"]["status"] == "working", await reply.text()
            await asyncio.sleep(0.05)


async def work(user, provider, workspace, *calls, **fields):
    """Gives what the model was told of each call."""
    provider.script(*calls, "Done.")
    run = await user.post("/v1/runs", workspace_id=workspace["workspace_id"], prompt="Go.", mode="accept-all", **fields)
    assert (await user.finish(run, approve=True)).status == "completed"
    return provider.results()


def shell(command, **options):
    return call("shell", command=command, **options)


def teammate_commits(git_host, files, repository="shop.git"):
    put(git_host.source, files)
    git(git_host.source, "add", "-f", ".")
    git(git_host.source, "commit", "-qm", "More")
    git(git_host.source, "push", "-q", git_host.folder / repository, "main")


async def test_work_on_a_private_repository_comes_back_as_a_patch_and_a_branch(
    stack, ann, add_user, provider, git_host
):
    bare = git_host.folder / "private/shop.git"
    workspace = await make(ann, url=git_host.url("private/shop.git"))
    assert workspace["unready"] and f"terret credentials add {git_host.name}" in workspace["task"]["note"]
    await ann.post("/v1/runs", 409, workspace_id=workspace["workspace_id"], prompt="Go.")
    await ann.post("/v1/git-credentials", host=git_host.url("private/shop.git"), token=f"{TOKEN}\r\n")
    assert "Cloned main" in await do(ann, workspace, "update")
    assert "Nothing differs" in await do(ann, workspace, "push", "failed")

    edit = f"echo 'total = 2' > app.py; printf '\\0\\377' > logo.bin; mv old.txt 'nëw name'; echo {SECRET} > .env"
    search = f"{edit}; env; cat .git/config /proc/*/environ; ls -a ..; grep -r glpat .. /run /tmp"
    (seen,) = await work(ann, provider, workspace, shell(search, network=True))
    assert git_host.url("private/shop.git") in seen and ".mirror" not in seen
    assert not any(word in seen for word in (TOKEN, "Basic", "TERRET_", *stack.wiring().values()))

    patch = await ann.get(f"/v1/workspaces/{workspace['workspace_id']}/patch")
    assert patch["left_out"] == [".env"] and patch["base"] == git(bare, "rev-parse", "main").strip()
    git(git_host.source, "apply", put(git_host.folder, {"work.patch": base64.b64decode(patch["patch"])}) / "work.patch")
    git(git_host.source, "add", "-A")

    assert "default branch" in await do(ann, workspace, "push", "failed", branch="main")
    assert "not a branch that this workspace made" in await do(ann, workspace, "push", "failed", branch="develop")
    assert ".env" in await do(ann, workspace, "push", branch="fix", message="Fix the total")
    assert git(bare, "log", "--format=%an: %s", "main..fix") == f"{ann.name}: Fix the total\n"
    assert git(bare, "rev-parse", "fix^{tree}") == git(git_host.source, "write-tree")
    assert git(bare, "ls-tree", "-z", "--name-only", "fix").split("\0") == ["app.py", "logo.bin", "nëw name", ""]
    assert (git_host.source / "logo.bin").read_bytes() == b"\0\xff"

    bob = await add_user("member")
    assert "needs a token" in (await make(bob, url=git_host.url("private/shop.git")))["task"]["note"]
    assert (await bob.get("/v1/git-credentials"))["credentials"] == []
    assert set((await ann.get("/v1/git-credentials"))["credentials"][0]) == {"host", "username", "stored_at"}
    database = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    sealed = await database.fetchval("SELECT sealed FROM agent_runtime.git_credentials WHERE owner = $1", ann.name)
    await database.close()
    root = Path(workspace["path"]).parent
    stored = [sealed, *(f.read_bytes() for f in [*root.rglob("*"), *(stack.home / "logs").iterdir()] if f.is_file())]
    assert not any(TOKEN.encode() in data for data in stored)

    await remove(ann, workspace)
    assert not root.exists() and not (stack.home / "snapshots" / workspace["workspace_id"]).exists()
    assert (await ann.get("/v1/sessions"))["sessions"] == []


@pytest.mark.slow
async def test_an_update_merges_or_changes_nothing_and_a_push_never_forces(ann, git_host):
    await ann.post("/v1/git-credentials", host=git_host.name, token=TOKEN)
    workspace, bare = await make(ann, url=git_host.url("shop.git")), git_host.folder / "shop.git"
    root = put(workspace["path"], {"app.py": "total = 2\n"})
    branch = (await do(ann, workspace, "push")).split()[-1].rstrip(".")
    assert branch.startswith(f"terret/{ann.name}-")

    teammate_commits(git_host, {"new.txt": "new\n"})
    put(root, {"old.txt": "unsaved\n"})
    assert await do(ann, workspace, "update") == "Brought in 2 commits."
    assert [(root / name).read_text() for name in ("new.txt", "old.txt")] == ["new\n", "unsaved\n"]

    teammate_commits(git_host, {"app.py": "total = 3\n"})
    assert (await do(ann, workspace, "update", "failed")).endswith("The conflicts are in:\napp.py")
    assert git(root, "status", "--short") == " M old.txt\n"

    git(bare, "update-ref", f"refs/heads/{branch}", "main")
    assert "commits that the workspace lacks" in await do(ann, workspace, "push", "failed")
    assert git(bare, "rev-parse", branch) == git(bare, "rev-parse", "main")


async def test_the_workspaces_git_settings_have_no_say_in_where_a_token_goes(ann, git_host, tmp_path):
    await ann.post("/v1/git-credentials", host=git_host.name, token=TOKEN)
    workspace = await make(ann, url=git_host.url("shop.git"), branch="develop")
    with GitHost(tmp_path / "other") as other:
        git_host.configure(hosts=[git_host.name, other.name])
        root = put(workspace["path"], {"new.txt": "new\n", ".git/hooks/pre-push": "#!/bin/sh\ntouch hooked\n"})
        git(root, "config", f"url.{other.url('')}.insteadOf", git_host.url(""))
        git(root, "config", "remote.origin.pushurl", other.url("shop.git"))
        git(root, "config", "credential.helper", "!touch helped")
        git(root, "config", "http.sslVerify", "false")
        await do(ann, workspace, "push", branch="develop", existing=True)
        assert other.requests == [] and git(root, "status", "--short") == ""
    assert git(git_host.folder / "shop.git", "show", "develop:new.txt") == "new\n"


async def test_what_a_clone_may_reach_and_take(ann, git_host):
    git_host.configure(hosts=[])
    refusal = await ann.post("/v1/managed-workspaces", 403, url=git_host.url("shop.git"))
    assert "workspaces.internal_hosts" in refusal["error"]["message"] and git_host.requests == []

    git_host.configure("size_mb = 1\nper_user = 3\n")
    await ann.post("/v1/git-credentials", host=git_host.name, token=TOKEN)
    assert "redirects" in (await make(ann, url=git_host.url("moved/shop.git"), name="a"))["task"]["note"]
    assert {path for path, _ in git_host.requests} == {"/moved/shop.git/info/refs"}
    assert "No luck with [token]" in (await make(ann, url=git_host.url("echo/shop.git"), name="b"))["task"]["note"]
    await ann.post("/v1/managed-workspaces", 409, name="B")
    # It is small until it is checked out.
    teammate_commits(git_host, {"zeros": bytes(2 << 20)})
    large = await make(ann, url=git_host.url("shop.git"))
    assert "over 1 MiB" in large["task"]["note"] and not Path(large["path"]).parent.exists()
    await ann.post("/v1/managed-workspaces", 413, name="fourth")

    git_host.configure("timeout_seconds = 0.3\n")
    git_host.open.clear()
    assert "over 0.3 seconds" in await do(ann, large, "update", "failed")
    git_host.configure()
    await ann.post(f"/v1/workspaces/{large['workspace_id']}/update")
    await until(lambda: running(git_host.name))
    assert not running(TOKEN) and not running("Authorization: Basic")
    await remove(ann, large)
    assert not running(git_host.name)


async def test_a_clone_is_begun_again_when_its_worker_is_lost(stack, ann, git_host):
    git_host.open.clear()
    workspace = await ann.post("/v1/managed-workspaces", url=git_host.url("shop.git"))
    await until(lambda: git_host.requests)
    (worker,) = {parent.pid for parent in running(git_host.name)[0].parents()} & {*stack.pids("agent-runtime")}
    os.kill(worker, signal.SIGKILL)
    await until(lambda: not running(git_host.name))
    git_host.open.set()
    # Spares the wait for its lease to end.
    database = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    await database.execute("UPDATE agent_runtime.workspace_tasks SET lease_until = now() WHERE status = 'working'")
    await database.close()
    workspace = await settled(ann, workspace)
    assert not workspace["unready"] and Path(workspace["path"], "app.py").read_text() == FILES["app.py"]
    await until(lambda: worker not in (pids := stack.pids("agent-runtime")) and all(map(listens, pids)))


def listens(pid):
    return pid and any(each.status == psutil.CONN_LISTEN for each in psutil.Process(pid).net_connections())


async def test_a_member_sees_nothing_of_anothers_or_of_the_machine(stack, user, ann, add_user, provider, tmp_path):
    theirs = put((await make(await add_user("member"), name="theirs"))["path"], {"notes.txt": SECRET})
    tools = put(tmp_path / "tools", {"bin/notes.txt": SECRET, "lib/python3.11/os.py": "", ".m2/repository/a": SECRET})
    own = await make(ann, name="own")
    root = put(own["path"], {"git.conf": f"[core]\nexcludesfile = {theirs}/notes.txt\n"})
    put(root, {".venv/pyvenv.cfg": f"home = {tools}/bin\n"})
    for name in "link", "AGENTS.md":
        (root / name).symlink_to(theirs / "notes.txt")
    environment = {
        "PATH": f"{tools}/bin:{theirs}:/usr/bin:/bin",
        "HOME": str(tools),
        "GEM_HOME": str(tools),
        "GIT_CONFIG_GLOBAL": str(root / "git.conf"),
        "TZ": "Asia/Tokyo",
    }
    results = await work(
        ann,
        provider,
        own,
        shell(f"echo $TZ $USER; cat link /run/terret/*ignore; grep -r . {tools} {theirs}; ls -A {stack.home}/*"),
        shell("cat *", read_paths=[str(tools)]),
        call("read_file", path="link"),
        shell("touch made && git add made && git commit -qm Made && git log --format=%an"),
        call("grep", pattern="excludesfile"),
        environment=environment,
        input="@link",
    )
    assert SECRET not in str(provider.requests)
    assert results[0].startswith(f"Asia/Tokyo {ann.name}\n") and results[0].split()[-1] == own["workspace_id"]
    assert "opens nothing" in results[1] and "outside the workspace" in results[2]
    assert results[3].startswith(ann.name) and "git.conf" in results[4]
    await ann.get(f"/v1/workspaces/{own['workspace_id']}/file", 403, path="link")


async def test_with_no_sandbox_a_shared_server_has_no_shell(
    stack, user, ann, provider, workspace, tmp_path, monkeypatch
):
    places = {ann.name: await make(ann, name="own"), user.name: await user.post("/v1/workspaces", path=str(workspace))}
    programs = put(tmp_path / "programs", {"bwrap": "#!/bin/sh\necho 'No permissions' >&2; exit 1\n"})
    own = {wiring.address_variable("agent-runtime"): f"unix:{programs}/socket", wiring.PROGRAMS: str(programs)}
    for name, value in (stack.wiring() | own | {"TERRET_HOME": str(stack.home)}).items():
        monkeypatch.setenv(name, value)
    # The stack's workers have a sandbox, so one without stands in for them.
    with (
        frozen(*stack.pids("agent-runtime")),
        subprocess.Popen([sys.executable, "-m", "terret.agent_runtime"]) as worker,  # noqa: ASYNC220
    ):
        try:
            await until((programs / "socket").exists)
            async with aclosing(Peers()) as peers:
                runs = []
                for person in ann, user:
                    provider.script(
                        shell("touch ran"), call("git_status"), call("write_file", path="a", content=""), "Done."
                    )
                    request = StartRunRequest(
                        workspace_id=places[person.name]["workspace_id"], prompt="Go.", mode="MODE_ACCEPT_ALL"
                    )
                    runs.append((person, (await peers.call(request, Run, Caller(person.name))).run_id))
                    await until(lambda: len(provider.requests) == 4)
                    assert [("shared and has no sandbox" in text) for text in provider.results()] == [True, True, False]
                    assert "shell" not in [tool["function"]["name"] for tool in provider.requests[0]["tools"]]
        finally:
            worker.terminate()
    for person, run_id in runs:
        events = await person.finish({"run_id": run_id})
        assert events.results == ["error", "error", "ok"] and not events.of("approval_requested")
        assert any("No permissions" in notice["text"] for notice in events.of("notice"))


async def test_only_an_admin_registers_a_folder_and_not_around_the_managed_root(stack, user, ann, workspace):
    await ann.post("/v1/workspaces", 403, path=str(workspace))
    await user.post("/v1/workspaces", 404, path=str(workspace), user="nobody")
    for path in (await make(ann, name="own"))["path"], stack.home.parent:
        await user.post("/v1/workspaces", 400, path=str(path))
    given = await user.post("/v1/workspaces", path=str(put(workspace, FILES)), user=ann.name)
    await user.get(f"/v1/workspaces/{given['workspace_id']}", 404)
    await remove(ann, given)
    assert (workspace / "app.py").exists()


@pytest.mark.slow
async def test_the_commands(stack, ann, provider, git_host, tmp_path):
    home = put(tmp_path / "home", {".agents/skills/diary/SKILL.md": "---\nname: diary\ndescription: Mine.\n---\nHi."})
    env = {name: value for name, value in stack.env.items() if name != "TERRET_SKILL_FOLDERS"}
    env |= {"TERRET_URL": stack.url, "TERRET_TOKEN": ann.token, "HOME": str(home)}

    def terret(*arguments, input=b""):
        done = subprocess.run([TERRET, *arguments], input=input, env=env, cwd=tmp_path, capture_output=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    terret("credentials", "add", git_host.name, input=f"\ufeff{TOKEN}\r\n".encode())
    assert b"Cloned main" in terret("workspaces", "add", git_host.url("private/shop.git"))
    provider.script(call("write_file", path="new.txt", content="new\n"), "Done.")
    terret("run", "--workspace", "shop", "--mode", "accept-all", "Go.")
    assert b"+++ b/new.txt" in terret("workspaces", "patch", "shop")
    assert "diary" not in str(await ann.get("/v1/skills"))
