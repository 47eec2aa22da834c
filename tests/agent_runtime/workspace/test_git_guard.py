"""Nothing that a command leaves behind may make a later git call run code."""

import asyncio
import os
import subprocess

import pytest

from tests.agent_runtime.tools.support import SECRET, Agent, git, make_repository, put, until

pytestmark = pytest.mark.usefixtures("sandboxed")

# Each is run with $MARK as a command that leaves a mark, and `arm FILE` putting that in a config file.
PLANTS = {
    "config": "arm .git/config",
    "hook": "hook .git/hooks",
    "commondir": "cp -r .git copy; arm copy/config; echo ../copy > .git/commondir",
    "replaced .git": "cp -r .git copy; arm copy/config; mv .git old; mv -T copy .git",
    "nested repository": "arm nested/.git/config",
    "replaced nested repository": "mv nested old; cp -r old nested; arm nested/.git/config",
    "empty submodule": "cp -r nested/.git empty/; arm empty/.git/config",
    "hook in a new repository": "cp -r nested/. empty/; hook empty/.git/hooks",
    "linked hooks": "cp -r nested/. empty/; rm -r empty/.git/hooks; hook h; ln -s ../../h empty/.git/hooks",
    "gitdir file": "cp -r nested/.git data; arm data/config; echo gitdir: ../data > empty/.git",
    "gitdir link": "mkdir .docker; cp -r nested/.git .docker/d; arm .docker/d/config; ln -s ../.docker/d empty/.git",
    "new commondir": "cp -r nested/.git empty/; cp -r nested/.git c; rm c/HEAD; arm c/config; "
    "echo ../../c > empty/.git/commondir",
    "include": "cp -r nested/.git empty/; arm more; git -C empty config include.path ../../more",
    "one-line section": """cp -r nested/.git empty/; echo "[core] fsmonitor = $MARK" >> empty/.git/config""",
    "continued comment": "cp -r nested/.git empty/; "
    r"""printf '[core]\n# \\\nfsmonitor = %s\n' "$MARK" >> empty/.git/config""",
    "long config": "cp -r nested/.git empty/; printf '#%1100000s\\n' >> empty/.git/config; arm empty/.git/config",
    "bare folder": "cp -r nested/.git/* empty/; git config -f empty/config core.worktree $PWD/empty; arm empty/config",
    "unlistable folder": "cp -r nested/.git empty/; arm empty/.git/config; chmod 555 empty/.git; chmod 111 empty",
}  # fmt: skip


@pytest.fixture
def mark(tmp_path):
    return tmp_path / "ran"


def planting(plant, mark):
    return (
        f"MARK='touch {mark}'\n"
        'arm() { git config -f "$1" core.fsmonitor "$MARK #"; }\n'
        'hook() { mkdir -p $1; printf "#!/bin/sh\\n$MARK" > $1/post-index-change; chmod +x $1/post-index-change; }\n'
        f"{plant}"
    )


def project(folder):
    make_repository(folder / "nested", {"b": "1"})
    make_repository(folder, {"a": "1"})
    (folder / "empty").mkdir()
    git(folder, "update-index", "--add", "--cacheinfo", f"160000,{git(folder, 'rev-parse', 'HEAD').strip()},empty")
    return folder


def look_around(folder):
    for name in ".", "nested", "empty":
        git(folder / name, "status", check=False)


@pytest.mark.parametrize("name", PLANTS)
async def test_planted_code_never_runs(agent, workspace, tmp_path, mark, name):
    script = put(tmp_path, {"plant": planting(PLANTS[name], mark)}) / "plant"
    # With no guard, the same command does get its code run.
    control = project(tmp_path / "control")
    await asyncio.to_thread(subprocess.run, ["bash", script], cwd=control, capture_output=True)
    look_around(control)
    mark.unlink()

    project(workspace)
    outcome = await agent.call("shell", command=script.read_text().replace("git ", "$(echo git) "))
    assert outcome.failed or "set aside" in outcome.text
    await agent.call("git_status")
    look_around(workspace)
    assert not mark.exists()


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_a_first_repository_is_checked_however_its_command_ends(agent, workspace, mark, ending):
    command = planting("git init -q; arm .git/config; touch done", mark) + ("" if ending == "exit" else "; sleep 60")
    task = asyncio.create_task(agent.call("shell", command=command, timeout=2 if ending == "timeout" else 60))
    await until((workspace / "done").exists)
    if ending == "cancel":
        task.cancel()
    await asyncio.wait([task])
    assert git(workspace, "status", "--short") == "?? done\n"
    assert not mark.exists()
    assert "fsmonitor" in (workspace / ".git/config.disabled").read_text()


async def test_the_workspace_itself_does_not_become_a_git_directory(agent):
    assert "HEAD.disabled" in await agent.sh("git init -q --bare .")
    await agent.sh("touch more")


async def test_an_ordinary_new_repository_is_left_alone(agent, workspace):
    put(workspace, {"a": "1", ".env": SECRET})
    command = (
        "git init -qb main && git add -A && git commit -qm First && git remote add origin ../x && git clone -q . copy"
    )
    assert "set aside" not in await agent.sh(command)
    assert git(workspace, "show", "--name-only", "--format=%an") == "Home Owner\n\na\n"
    assert "set git_write" in await agent.fails("touch .git/x")


@pytest.mark.parametrize("git_write", [False, True])
async def test_the_users_own_hooks_and_settings_are_left_alone(agent, workspace, git_write):
    for folder in project(workspace), workspace / "nested":
        put(folder, {".git/hooks/pre-commit": "#!/bin/sh\n"})
        with (folder / ".git/config").open("a") as config:
            config.write('[alias] one = !true\n\ttwo = "!true \\\n more"\n')
    before = (workspace / ".git/config").read_text()
    await asyncio.sleep(0.02)
    assert "set aside" not in await agent.sh("mv nested moved", git_write=git_write)
    await agent.sh("git remote add origin ../x")
    assert (workspace / ".git/config").read_text().startswith(before)
    assert not list(workspace.rglob("*.disabled*"))


async def test_hooks_and_settings_kept_in_the_work_tree_are_read_only(agent, workspace):
    make_repository(workspace, {"tools/hooks/pre-commit": "#!/bin/sh\n"})
    git(workspace, "config", "core.hooksPath", "tools/hooks")
    git(workspace, "config", "include.path", "../absent.inc")
    await agent.fails("touch tools/hooks/post-index-change || mv tools moved")
    assert "absent.inc.disabled" in await agent.sh("touch absent.inc")


async def test_a_dot_git_file_does_not_open_another_repository(agent, workspace, tmp_path):
    other = make_repository(tmp_path / "other", {"a": SECRET})
    put(workspace, {".git": f"gitdir: {other}/.git\n"})
    await agent.fails("git show HEAD:a")


async def test_a_commit_is_the_users_own(workspace, home):
    make_repository(workspace, {"a": "1"})
    settings = f'[credential]\nhelper = "!echo {SECRET}"\n[includeIf "gitdir:{workspace}/"]\npath = work\n'
    put(home, {".gitconfig": f'[user]\nname = "Zoë \\"Z\\" Ek"\nemail = home@example.com\n{settings}'})
    put(home, {"work": "[user]\nemail = work@example.com\n", ".config/git/ignore": "*.swp"})
    put(workspace, {"a": "22", "a.swp": "", ".git/hooks/pre-commit": "#!/bin/sh\necho checked"})
    git(workspace, "config", "alias.mine", "!true")
    output = await Agent(workspace, home).sh("git add -A && git commit -qm Second && git config --list")
    assert "checked" in output
    assert SECRET not in output
    assert "set aside" not in output
    assert git(workspace, "show", "--name-only", "--format=%an %ae") == 'Zoë "Z" Ek work@example.com\n\na\n'


@pytest.mark.parametrize("name", ["config", "hook", "commondir", "replaced .git"])
async def test_leave_to_commit_is_not_leave_to_plant_code(agent, workspace, mark, name):
    git(project(workspace), "config", "alias.mine", "!true")
    assert "set aside" in await agent.sh(planting(PLANTS[name], mark), git_write=True)
    look_around(workspace)
    assert not mark.exists()
    assert git(workspace, "log", "--format=%s") == "First\n"


async def test_hooks_prepared_earlier_are_not_taken_for_the_users(agent, workspace, mark):
    project(workspace)
    await agent.sh(planting("hook ready", mark))
    await agent.sh("rm -rf .git/hooks; mv ready .git/hooks", git_write=True)
    assert os.listdir(workspace / ".git/hooks") == ["post-index-change.disabled"]


async def test_everyday_git_works_with_leave(agent, workspace):
    make_repository(workspace, {"a": "1", ".env": SECRET})
    command = (
        "git switch -qc topic --track main && echo 2 > a && git stash -q && git stash pop -q && git commit -qam Second "
        "&& git checkout -q main && git merge -q topic && git reset -q --hard HEAD~1 && git worktree add -q extra topic"
    )
    assert "set aside" not in await agent.sh(command)
    assert (workspace / "extra/a").read_text() == "2\n"


async def test_a_masked_tracked_file_is_neither_modified_nor_committed(agent, workspace):
    make_repository(workspace, {"a": "1", ".env": SECRET, ".aws/config": SECRET})
    put(workspace, {"a": "22", ".env": f"{SECRET} edited", "sub/.env.local": SECRET})
    assert await agent.sh("git status --short", read_only=True) == " M a\n"
    assert (await agent.text("git_status")).startswith("## main\n M a\n[Changed, but masked")
    await agent.sh("git add -A && git commit -qam Second")
    assert git(workspace, "show", "--name-only", "--format=") == "a\n"
    assert git(workspace, "status", "--short") == " M .env\n?? sub/\n"


async def test_marks_left_by_a_crash_are_taken_away(agent, workspace):
    make_repository(workspace, {".env": SECRET, "theirs": ""})
    git(workspace, "update-index", "--skip-worktree", ".env", "theirs")
    put(workspace, {".git/terret-masked": ".env\0"})
    await agent.sh("true")
    assert git(workspace, "ls-files", "-t") == "H .env\nS theirs\n"


async def test_the_shells_git_keeps_committed_secrets_and_tokens_back(agent, workspace):
    make_repository(workspace, {".env": SECRET, "a": "plain"})
    git(workspace, "remote", "add", "origin", f"https://user:{SECRET}@example.com/x.git")
    git(workspace, "config", "http.extraHeader", f"Authorization: Bearer {SECRET}")
    for git_write in False, True:
        output = await agent.sh("git log -p; git grep . HEAD; git remote -v; cat .git/config", git_write=git_write)
        assert "+plain" in output
        assert "https://example.com/x.git" in output
        assert SECRET not in output
    assert (workspace / ".git/config").read_text().count(SECRET) == 2
    assert (await agent.plan("read_file", path=".git/config")).intent.secret
    assert (await agent.plan("shell", command="git show HEAD:.env", read_only=True)).intent.secret


async def test_a_mask_cannot_be_committed_and_what_was_left_out_is_named(agent, workspace):
    make_repository(workspace, {"a": "1", ".gitignore": ".env\n"})
    put(workspace, {"a": "22", ".env": SECRET, "my slides.key": SECRET})
    assert "check them out: my slides.key. To ask" in await agent.sh("git add -A && git commit -qm Second")
    assert "is masked, so it cannot be added" in await agent.fails("git add -f *.key && git commit -qm Third")
    assert git(workspace, "ls-files") == ".gitignore\na\n"
    await agent.sh("git add *.key && git commit -qm Third", write_paths=["my slides.key"])
    assert git(workspace, "show", "HEAD:my slides.key") == SECRET
