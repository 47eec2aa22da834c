import json
import os
import shutil
import subprocess
from functools import partial

import pytest

from terret.cli.skill_sync import sync_home
from terret.client import Client
from tests.cli.terminal import CTRL_D, Terminal
from tests.support.skills import write_skill


@pytest.fixture
async def person(add_user):
    """Only an admin can register a workspace."""
    return await add_user("admin")


@pytest.fixture
def remote(stack, person):
    """The variables with which the command acts as `person`, on a team's server."""
    return {"TERRET_URL": stack.url, "TERRET_TOKEN": person.http.headers["Authorization"].split()[1]}


@pytest.fixture
def skills(stack, remote):
    return partial(stack.terret, "skills", env=remote)


async def statuses(user, **query):
    return [(each["name"], each["status"]) for each in (await user.get("/v1/skills", **query))["skills"]]


async def test_a_tree_is_added_listed_and_exported(skills, tmp_path):
    tree = tmp_path / "tree"
    kiln = write_skill(tree, "Kiln Log", "Plans firings.")
    write_skill(tree / "more", "Kiln Log", "Another of the name.")
    (kiln / "ramp.sh").write_bytes(b"#!/bin/sh\r\n\xff")
    (kiln / "ramp.sh").chmod(0o755)
    (kiln / ".env").write_text("KEY=1")
    (tree / "bare").mkdir()
    (tree / "bare/SKILL.md").write_text("# No front matter")

    added, listed = skills("add", tree).stdout, skills("list").stdout
    skills("export", "Kiln Log", tmp_path / "out")

    for words in (
        "New: Kiln Log",
        ".env was left out",
        f"Shadowed: {tree.name}/more/Kiln Log",
        f"Skipped: {tree.name}/bare",
    ):
        assert words in added
    for words in "Plans firings.", "(user, shadowed)", "bare (user, skipped): SKILL.md has no front matter":
        assert words in listed
    out = tmp_path / "out/kiln-log"
    assert sorted(os.listdir(out)) == ["SKILL.md", "ramp.sh"]
    assert (out / "SKILL.md").read_text().startswith("---\nname: kiln-log\n")
    assert (out / "ramp.sh").read_bytes() == b"#!/bin/sh\r\n\xff"
    assert os.access(out / "ramp.sh", os.X_OK)


async def test_a_folder_of_a_repository_is_added_and_no_hook_runs(stack, remote, tmp_path):
    repository, hook = tmp_path / "repository", tmp_path / "hooks/post-checkout"
    write_skill(repository / "skills", "kiln", "Plans firings.")
    write_skill(repository / "other", "glaze", "Mixes glazes.")
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "."],
    ):
        subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)  # noqa: ASYNC221
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    (tmp_path / "gitconfig").write_text(f"[core]\nhooksPath = {hook.parent}\n")
    url, env = f"file://{repository}#skills", remote | {"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")}

    (added,) = json.loads(stack.terret("skills", "add", url, "--json", env=env).stdout)

    assert (added["skill"]["source"], added["skill"]["status"]) == (f"{url}/kiln", "active")
    assert not (tmp_path / "ran").exists()


async def test_the_library_follows_the_folders_in_a_home(person, remote, tmp_path, monkeypatch):
    monkeypatch.delenv("TERRET_SKILL_FOLDERS")
    monkeypatch.setenv("HOME", str(tmp_path))
    kiln = write_skill(tmp_path / ".agents/skills", "kiln", "Plans firings.")
    glaze = write_skill(tmp_path / "dotfiles", "glaze", "Mixes glazes.")
    (tmp_path / ".claude/skills").mkdir(parents=True)
    for linked in kiln, glaze:
        (tmp_path / ".claude/skills" / linked.name).symlink_to(linked)

    async def synced():
        async with Client(remote["TERRET_URL"], remote["TERRET_TOKEN"]) as client:
            return await sync_home(client), await statuses(person)

    assert await synced() == ([], [("glaze", "active"), ("kiln", "active")])
    await person.request("PATCH", "/v1/skills/kiln", json={"pinned": True})

    (kiln / "SKILL.md").write_text("# Half written")
    (problem,), now = await synced()
    assert "no front matter" in problem
    assert now[1] == ("kiln", "skipped")

    write_skill(kiln.parent, "kiln", "Plans long firings.")
    await synced()
    shown = await person.get("/v1/skills/kiln")
    assert (shown["skill"]["description"], shown["skill"]["pinned"]) == ("Plans long firings.", True)

    await person.request("PATCH", "/v1/skills/kiln", json={"version": shown["versions"][1]["digest"]})
    await person.request("DELETE", "/v1/skills/glaze")
    (kiln / "SKILL.md").touch()
    assert await synced() == ([], [("glaze", "skipped"), ("kiln", "active")])
    assert (await person.get("/v1/skills/kiln"))["skill"]["description"] == "Plans firings."

    await person.request("PATCH", "/v1/skills/glaze", json={"disabled": False})
    shutil.rmtree(kiln)
    assert await synced() == ([], [("glaze", "active")])


async def test_a_run_has_the_homes_skills_and_goes_on_without_the_workspaces(
    stack, person, remote, provider, workspace, tmp_path
):
    write_skill(tmp_path / "mine", "kiln", "Plans firings.")
    write_skill(workspace / ".agents/skills", "glaze", "Mixes glazes.")
    workspace_id = (await person.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    terret = partial(stack.terret, cwd=workspace, env=remote | {"TERRET_SKILL_FOLDERS": str(tmp_path / "mine")})
    provider.script("Done.")

    done = terret("run", "Hello")

    assert "Plans firings." in json.dumps(provider.requests[0])
    assert "terret skills trust" in " ".join((done.stdout + done.stderr).split())
    assert "Add --yes" in terret("skills", "trust", check=False).stderr
    assert ("glaze", "untrusted") in await statuses(person, workspace_id=workspace_id)
    terret("skills", "trust", "--yes")
    assert ("glaze", "active") in await statuses(person, workspace_id=workspace_id)


async def test_the_chat_asks_before_its_first_message(stack, person, remote, provider, workspace):
    write_skill(workspace / ".claude/skills", "glaze", "Mixes glazes.", "Sieve it\u200b twice.")
    await person.post("/v1/workspaces", path=str(workspace))
    provider.script("All set.")

    with Terminal(stack, workspace, "chat", "Hello", env=remote) as chat:
        chat.question("Trust these skills?")
        chat.press("r")
        chat.see("Sieve it\\u200b twice.")
        assert not provider.requests
        chat.choose("Trust these skills?", "y")
        chat.idle("All set.")
        chat.say("/skills")
        chat.see("glaze  Mixes glazes.")
        chat.press(CTRL_D)

    assert "Mixes glazes." in json.dumps(provider.requests[0])
