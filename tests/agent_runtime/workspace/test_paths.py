import os
import shutil

import pytest

from terret.agent_runtime.workspace.survey import survey_before
from terret.agent_runtime.workspace.workspace import check_root
from terret.foundation import secrets
from terret.foundation.environment import allowed_variables
from terret.foundation.errors import Kind, TerretError
from terret.foundation.sandbox_probe import explain, sandbox_problem
from tests.agent_runtime.tools.support import SECRET, Agent, git, make_repository, put


@pytest.fixture
def outside(tmp_path, workspace):
    folder = put(tmp_path / "workspace-other", {"file": SECRET})
    for name, target in {"to-file": folder / "file", "to-folder": folder, "dangling": folder / "new"}.items():
        (workspace / name).symlink_to(target)
    return folder


@pytest.mark.parametrize(
    "path", ["../workspace-other/file", "{}/file", "to-file", "to-folder/file", "dangling", "no/../to-file", "~/x"]
)
async def test_no_path_leads_out(agent, outside, path):
    path = path.format(outside)
    for name, more in {
        "read_file": {},
        "list_files": {},
        "write_file": {"content": "x"},
        "grep": {"pattern": "h"},
    }.items():
        assert "outside the workspace" in await agent.refusal(name, path=path, **more)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"file": SECRET}


@pytest.mark.parametrize("swapped", ["sub", "sub/file"])
async def test_a_link_swapped_in_after_the_check_leads_nowhere(agent, workspace, outside, swapped):
    put(workspace, {"sub/file": SECRET})
    location = agent.workspace.locate("sub/file")
    plan = await agent.plan("write_file", path="sub/file", content="x")
    (workspace / swapped).rename(workspace / "away")
    (workspace / swapped).symlink_to(outside if swapped == "sub" else outside / "file")
    for attempt in plan.run, lambda: agent.workspace.read_bytes(location):
        with pytest.raises(TerretError):
            await attempt()
    assert (outside / "file").read_text() == SECRET


async def test_a_write_does_not_go_through_a_hard_link(agent, workspace, outside):
    os.link(outside / "file", workspace / "twin")
    await agent.call("write_file", path="twin", content="new")
    assert ((workspace / "twin").read_text(), (outside / "file").read_text()) == ("new", SECRET)


async def test_a_link_within_the_workspace_is_followed_and_kept(agent, workspace):
    put(workspace, {"real": "a"})
    (workspace / "link").symlink_to("real")
    assert (await agent.call("edit_file", path="link", old="a", new="b")).changed_files == ["real"]
    assert (workspace / "link").is_symlink()


async def test_terrets_own_folders_and_the_users_keys_are_hidden(tmp_path, home, monkeypatch):
    monkeypatch.setenv("TERRET_CACHE", str(tmp_path / "cache"))
    paths = ["terret-home/token", "cache/x", "home/.ssh/config", "home/.aws/config"]
    agent = Agent(put(tmp_path, dict.fromkeys(paths, SECRET)), home)
    (tmp_path / "link").symlink_to("terret-home")
    for path in [*paths, "link/token"]:
        assert "is hidden" in await agent.refusal("read_file", path=path)
        assert "is hidden" in await agent.refusal("write_file", path=path, content="")
    assert await agent.text("list_files") == "home/\nlink"
    assert (await agent.plan("write_file", path="home/.bashrc", content="")).intent.secret


@pytest.mark.parametrize(
    "path",
    [".git/config", ".GIT/config", ".git./x", "GIT~1/x", ".g\u200cit/x", "new/.git", "new/.git/config", "link/hooks/x",
     "bare/config", "half/objects/x", ".husky/post-index-change", "shared.inc"],
)  # fmt: skip
async def test_file_tools_cannot_change_what_git_obeys(agent, workspace, path):
    make_repository(workspace, {"half/HEAD": "ref: refs/heads/main\n"})
    git(workspace, "init", "--bare", "bare")
    git(workspace, "config", "core.hooksPath", ".husky")
    git(workspace, "config", "include.path", "../shared.inc")
    (workspace / "link").symlink_to(".git")
    assert "git's own" in await agent.refusal("write_file", path=path, content="x")


async def test_files_that_only_look_like_gits_can_be_written(agent, workspace):
    make_repository(workspace, {"a": ""})
    for path in ".gitignore", ".github/config", "docs/HEAD", "docs/refs/x":
        await agent.call("write_file", path=path, content="x")
    assert "git's own" in await agent.refusal("write_file", path="new/HEAD", content="ref: refs/heads/main")
    assert "refs/heads/main" in await agent.text("read_file", path=".git/HEAD")


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        *((name, "x", True) for name in [".env", ".ENV", "a/.env.local", "prod.env", "id_ed25519", "a/.aws/x"]),
        *((name, "x", False) for name in [".env.example", "id_rsa.pub", "env.py", "credentials.py", ".env/bin/python"]),
        (".npmrc", "save-exact=true", False),
        (".npmrc", "//example.com/:_authToken=abc", True),
        (".pypirc", "[main]\npassword: abc", True),
        ("tls.pem", "-----BEGIN PRIVATE KEY-----", True),
        ("tls.pem", "-----BEGIN CERTIFICATE-----", False),
    ],
)
async def test_which_files_are_secret(agent, workspace, name, content, secret):
    put(workspace, {name: content})
    assert (await agent.plan("read_file", path=name)).intent.secret == secret


def test_the_quick_check_passes_every_listed_name():
    names = [pattern.replace("*", "x").replace("?", "-") for pattern in secrets.SECRET_NAMES + secrets.DOUBTFUL_NAMES]
    assert set(secrets.worth_checking([*names, "main.py"])) == set(names)


async def test_the_file_behind_a_secret_link_is_secret(agent, workspace):
    put(workspace, {"c/real.cfg": SECRET, "c/far.cfg": SECRET, "app/main.py": ""})
    (workspace / ".env").symlink_to("c/real.cfg")
    (workspace / "app/.env").symlink_to("../c/far.cfg")
    assert (await agent.plan("read_file", path="c/real.cfg")).intent.secret
    assert not (await agent.plan("read_file", path="app/main.py")).intent.secret
    survey_before(agent.workspace, [str(workspace)], lambda: False)
    assert (await agent.plan("read_file", path="c/far.cfg")).intent.secret


async def test_no_command_runs_among_more_files_than_can_be_checked(agent, workspace, monkeypatch):
    monkeypatch.setattr("terret.agent_runtime.workspace.survey.MAX_ENTRIES", 20)
    put(workspace, {f"data/{number}": "" for number in range(20)})
    assert "over 20 files" in await agent.refusal("shell", command="touch ran")
    assert not (workspace / "ran").exists()


async def test_read_text_refuses_a_secret_by_any_name(agent, workspace):
    put(workspace, {".env": SECRET, "values": SECRET})
    (workspace / "AGENTS.md").symlink_to(".env")
    (workspace / "prod.env").symlink_to("values")
    for path in ".env", "AGENTS.md", "prod.env":
        with pytest.raises(TerretError, match="needs approval"):
            await agent.workspace.read_text(path)
    file = await agent.workspace.read_text("./AGENTS.md", secret=True)
    assert (file.path, file.text) == (".env", SECRET)
    with pytest.raises(TerretError) as raised:
        await agent.workspace.read_text("gone/file")
    assert raised.value.kind is Kind.NOT_FOUND


async def test_which_folders_can_be_workspaces(tmp_path, workspace, home):
    make_repository(workspace, {"file": ""})
    put(tmp_path, {"terret-home/data/x": ""})
    (tmp_path / "link").symlink_to(workspace)
    assert await check_root(str(tmp_path / "link")) == workspace
    for path, cause in [
        ("/", "system folder"),
        ("relative", "absolute"),
        (tmp_path / "gone", "does not exist"),
        (workspace / "file", "not a folder"),
        (workspace / ".git/hooks", "git's own"),
        (tmp_path / "terret-home/data", "Terret's own"),
    ]:
        with pytest.raises(TerretError, match=cause):
            await check_root(str(path))


def test_only_listed_variables_without_a_password_pass():
    plain = {"PATH": "/opt/homebrew/opt/python@3.12/bin:/bin", "NO_PROXY": "localhost", "MINE": "db://a:b@c"}
    others = {"OPENAI_API_KEY": "k", "HTTPS_PROXY": "http://a:b@proxy", "http_proxy": "a:b@proxy", "LANG": "\udce9"}
    assert allowed_variables(plain | others, ["MINE"]) == plain


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser"),
        ({".dockerenv": ""}, "--security-opt"),
        ({}, "WSL 2"),
    ],
)
def test_the_probe_names_the_fix(tmp_path, files, fix):
    assert fix in explain("bwrap", put(tmp_path, files))


async def test_the_probe_reports_a_missing_or_failing_bubblewrap():
    assert "not installed" in await sandbox_problem(None)
    assert "cannot start a sandbox (exit code 1)" in await sandbox_problem(shutil.which("false"))
