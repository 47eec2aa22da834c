import pytest

from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ
from tests.agent_runtime.tools.support import SECRET, Agent, git, make_repository, put

pytestmark = pytest.mark.usefixtures("sandboxed")


async def test_status_diff_log_and_blame(agent, workspace):
    make_repository(workspace, {"a.txt": "one\ntwo\n", "é b.txt": "b\n"})
    assert await agent.text("git_status") == "## main\n[No changes.]"
    put(workspace, {"a.txt": "one\n2\n", "new": ""})
    assert await agent.text("git_status") == "## main\n M a.txt\n?? new\n"
    assert "-two\n+2\n" in await agent.text("git_diff")
    assert "No differences" in await agent.text("git_diff", staged=True)
    git(workspace, "commit", "-qam", "Second")
    assert await agent.text("git_diff", revision="HEAD~1..HEAD", stat=True) == "1\t1\ta.txt\n"
    log = await agent.text("git_log", limit=1)
    assert "Tester: Second\n[There are more commits" in log
    assert (await agent.text("git_log", path="é b.txt")).endswith("Tester: First\n")
    assert "+2" in await agent.text("git_log", patch=True, limit=1)
    blame = await agent.text("git_blame", path="a.txt", offset=2, limit=1)
    assert blame.startswith(log[:7])
    assert blame.endswith(" 2) 2\n")
    assert (await agent.text("git_blame", path="a.txt", revision="HEAD~1")).endswith(" two\n")
    assert (await agent.plan("git_log")).intent.access == ACCESS_READ


async def test_a_masked_file_that_changed_is_named(agent, workspace):
    make_repository(workspace, {".env": SECRET, "a/.env": SECRET, "b/.env": SECRET})
    assert await agent.text("git_status") == "## main\n[No changes.]"
    put(workspace, {"a/.env": f"{SECRET}2", "b/.env": "", "untracked.env": SECRET})
    note = "[Changed, but masked, so git neither shows nor stages them: a/.env, b/.env.]"
    assert await agent.text("git_status") == f"## main\n{note}"
    assert await agent.text("git_diff") == note
    assert "No differences" in await agent.text("git_diff", path=".env")


async def test_wrong_input_is_explained(agent, workspace):
    assert "not in a git repository" in await agent.refusal("git_status")
    make_repository(workspace, {"a": "", "--output=x": "1\n"})
    for revision in "--output=x", "HEAD:a", "HEAD..--all", "a b":
        assert "not a revision" in await agent.refusal("git_diff", revision=revision)
    assert "bad revision 'gone'" in await agent.refusal("git_log", revision="gone")
    assert "First" in await agent.text("git_log", path="--output=x")


@pytest.mark.parametrize("machine", ["sandboxed", "no_sandbox"])
async def test_history_does_not_show_secret_files(agent, workspace, request, machine):
    if machine == "no_sandbox":
        request.getfixturevalue(machine)
    key = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n"
    make_repository(workspace, {".env": SECRET, 'a "b/.env': SECRET, "old.pem": key, ".aws/x": SECRET, "z": "plain\n"})
    put(workspace, {".env": f"{SECRET}2", ".gitattributes": "* diff\n"})
    git(workspace, "rm", "-q", "old.pem")
    git(workspace, "commit", "-qam", "Second")
    put(workspace, {".env": f"{SECRET}3"})
    git(workspace, "config", "diff.noprefix", "true")
    history = await agent.text("git_log", patch=True)
    assert "+plain" in history
    assert "may hold secrets" in history
    assert SECRET not in history + await agent.text("git_diff") + await agent.text("git_diff", revision="HEAD~1")
    for path in ".env", "old.pem", ".aws/x":
        assert "may hold secrets" in await agent.refusal("git_blame", path=path, revision="HEAD~1")
    blobs = git(workspace, "rev-parse", "HEAD:.env", "HEAD:z").split()
    assert SECRET not in await agent.refusal("git_diff", revision="..".join(blobs))


async def test_a_repositorys_programs_do_not_reach_the_machine(agent, workspace, tmp_path):
    make_repository(workspace, {"a": "1\n", ".gitattributes": "* diff=x filter=x\n"})
    for key in "core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean":
        git(workspace, "config", key, f"touch {tmp_path}/ran {workspace}/ran; cat")
    put(workspace, {"a": "2\n"})
    assert "+2" in await agent.text("git_diff")
    assert "M a" in await agent.text("git_status")
    assert not list(tmp_path.rglob("ran"))


async def test_a_workspace_that_is_a_folder_of_a_repository(workspace, home):
    make_repository(workspace, {"app/a": "1\n", "other/b": "elsewhere\n", ".gitignore": "*.log\n"})
    put(workspace, {"app/a": "22\n", "app/x.log": "", "private": SECRET})
    agent = Agent(workspace / "app", home)
    assert await agent.text("git_status") == "## main\n M a\n"
    assert "elsewhere" not in await agent.text("git_log", patch=True)
    assert "+++ b/a\n" in await agent.text("git_diff")
    assert await agent.sh("git status --short") == " M a\n"
    await agent.fails("cat ../private")
    plan = await agent.plan("shell", command="git commit -am Second")
    assert f"changing the rest of the repository, {workspace}" in plan.intent.opens
    await plan.run()
    assert git(workspace, "show", "--name-status", "--format=") == "M\tapp/a\n"


async def test_a_linked_worktree(tmp_path, home):
    main = make_repository(tmp_path / "main", {"a": "1\n"})
    git(main, "worktree", "add", "-q", "../linked")
    agent = Agent(put(tmp_path / "linked", {"a": "22\n"}), home)
    assert await agent.text("git_status") == "## linked\n M a\n"
    await agent.fails(f"touch {main}/.git/x || touch {main}/.git/worktrees/linked/x || echo > .git || cat {main}/a")
    assert "set aside" not in await agent.sh("git commit -qam Second")
    assert git(main, "log", "-1", "--format=%s", "linked") == "Second\n"


async def test_a_submodule_inside_the_workspace_or_as_it(tmp_path, workspace, home):
    make_repository(workspace, {"a": ""})
    git(workspace, "submodule", "add", make_repository(tmp_path / "library", {"b": "1\n"}), "lib")
    put(workspace, {"lib/b": "22\n"})
    assert "+22" in await Agent(workspace, home).text("git_diff", path="lib")
    assert "+22" in await Agent(workspace / "lib", home).text("git_diff")
    assert "set aside" not in await Agent(workspace, home).sh("cd lib && git commit -qam Second")


async def test_without_a_sandbox_they_count_as_commands(agent, workspace, no_sandbox):
    make_repository(workspace, {"a": ""})
    plan = await agent.plan("git_status")
    assert (plan.intent.access, plan.intent.unsandboxed) == (ACCESS_COMMAND, True)
    assert "## main" in (await plan.run()).text
