"""Paths that rules close, and the workspace's rules file."""

import os

import pytest

from terret.agent_runtime.workspace.enclosure import WITHHELD
from terret.agent_runtime.workspace.limits import MAX_RULES_BYTES, confined, workspace_rules
from terret.foundation.errors import TerretError
from terret.foundation.rules_file import RULES_FILE
from tests.agent_runtime.tools.support import SECRET, git, make_repository, put

pytestmark = pytest.mark.usefixtures("sandboxed")
RULES = '[[deny]]\npath = "data"\n'


async def test_an_unreadable_path_is_closed_to_every_program(agent, workspace):
    put(workspace, dict.fromkeys(["Data/a", "data/.env", "x/y/pay.csv", "target"], SECRET) | {"open": "hunter"})
    (workspace / "x/y/link.csv").symlink_to("../../target")
    with confined(["data/", "x/y/*.csv"], []):
        assert await agent.sh("cat x/y/pay.csv; ls Data") == WITHHELD
        assert SECRET not in (await agent.call("shell", command="grep -Rs . .", read_paths=["data/.env"])).text
        assert await agent.text("grep", pattern="hunter") == (
            "open:1:hunter\n[The user's rules leave out: data/, x/y/*.csv]"
        )
        assert "pay.csv" not in await agent.text("glob", pattern="*")
        await agent.fails("mv x z || mv x/y z || mv Data z || ln x/y/pay.csv z || rm x/y/pay.csv || touch data/new")
    assert (workspace / "x/y/pay.csv").read_text() == SECRET
    assert await agent.sh("cat Data/a") == SECRET


async def test_history_does_not_give_an_unreadable_file_away(agent, workspace):
    make_repository(workspace, {"pay é.csv": SECRET, 'q"/b': SECRET, "open": "plain\n"})
    put(workspace, {"pay é.csv": f"{SECRET}2", "untracked": SECRET})
    with confined(["*.csv", 'q"/'], []):
        history = await agent.text("git_log", patch=True) + await agent.text("git_diff")
        assert "+plain" in history
        assert SECRET not in history + await agent.fails(
            "git log -p || git cat-file --batch-all-objects --batch | grep h"
        )
        await agent.call("shell", command="git commit -qam x; git reset --hard", git_write=True)
    assert (workspace / "pay é.csv").read_text() == f"{SECRET}2"
    with confined(["untracked"], []):
        await agent.sh("echo more >> open; git add -A . ':!*.csv' && git commit -qm Second", git_write=True)
    assert git(workspace, "show", "--format=", "--name-only") == "open\n"


async def test_an_unchangeable_path_is_read_only(agent, workspace):
    put(workspace, {"a/b/uv.lock": "kept", "vendor/x/.env": "kept"})
    with confined([], ["/a/b/*.lock", "vendor/"]):
        assert await agent.sh("touch a/b/other; cat a/b/uv.lock") == "kept"
        await agent.fails("echo > a/b/uv.lock || rm a/b/uv.lock || mv a z || touch vendor/x/new || mv vendor z")
        await agent.fails("echo > vendor/x/.env", write_paths=["vendor/x/.env"])


async def test_no_command_changes_the_rules_file(agent, workspace):
    put(workspace, {RULES_FILE: RULES})
    attempts = f"echo > {RULES_FILE} || rm {RULES_FILE} || mv .terret x || ln {RULES_FILE} x || chmod 0 .terret"
    await agent.fails(attempts, write_paths=[RULES_FILE])
    assert await workspace_rules(agent.workspace) == RULES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_the_rules_file_as_windows_saves_it(agent, workspace, encoding):
    assert await workspace_rules(agent.workspace) == ""
    put(workspace, {RULES_FILE: RULES.replace("\n", "\r\n").encode(encoding)})
    assert (await workspace_rules(agent.workspace)).splitlines() == RULES.splitlines()


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda path: path.symlink_to("../other"), "is a link"),
        (lambda path: path.hardlink_to(path.parent.parent / "other"), "is a link"),
        (os.mkfifo, "not a file"),
        (lambda path: path.write_text("#" * (MAX_RULES_BYTES + 1)), "is over"),
        (lambda path: path.write_text('[[deny]]\npath = "café"', "cp1252"), "not UTF-8"),
    ],
)
async def test_a_rules_file_that_cannot_be_used_is_not_passed_over(agent, workspace, make, fault):
    put(workspace, {"other": RULES, ".terret/x": ""})
    make(workspace / RULES_FILE)
    with pytest.raises(TerretError, match=fault):
        await workspace_rules(agent.workspace)
