import asyncio
import json
import os

import pytest

from terret.foundation import live_settings
from terret.foundation.api import RPC_FOR
from terret.foundation.db import open_database
from terret.foundation.ids import new_id
from terret.foundation.settings import Settings
from terret.foundation.skill_folders import Search, batches
from terret.foundation.wiring import POSTGRES_URL
from terret.skill.library import intake
from terret.skill.library.library import Library, Viewer
from terret.skill.library.store import Place
from terret.v1.skills_pb2 import TrustSkillsRequest
from tests.support.skills import add_skills, folder, skill, skill_text, write_skill


async def listed(user, **query):
    return [(each["name"], each["scope"], each["status"]) for each in (await user.get("/v1/skills", **query))["skills"]]


async def change(user, name, expect=200, **fields):
    return await user.request("PATCH", f"/v1/skills/{name}", expect, json=fields)


async def sent(user, provider, workspace, **fields):
    """What the model is given in a new session, and the run's notices."""
    provider.script("Done.")
    events = await user.run(workspace, **fields)
    assert events.status == "completed"
    return json.dumps(provider.requests[0]), " ".join(notice["text"] for notice in events.of("notice"))


async def trust(user, workspace_id, shown, expect=200, **fields):
    refs = [{"skill_id": each["skill_id"], "digest": each["digest"]} for each in shown]
    return await user.post(f"/v1/workspaces/{workspace_id}/skills/trust", expect, skills=refs, **fields)


async def in_workspace(user, workspace):
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    await user.post(f"/v1/workspaces/{workspace_id}/skills/read")
    return workspace_id, (await user.get("/v1/skills", workspace_id=workspace_id, scope="workspace"))["skills"]


async def test_a_changed_skill_is_a_new_version_and_the_old_one_can_be_gone_back_to(add_user):
    user = await add_user("member")
    (first,) = await add_skills(user, skill("kiln", "Plans firings.", "Go slowly.", {"ramp.sh": "#!/bin/sh\n"}))
    (second,) = await add_skills(user, skill("kiln", "Plans firings.", "Go fast."))

    shown = await user.get("/v1/skills/kiln")
    assert second["skill_id"] == first["skill_id"]
    assert shown["content"]["body"] == "Go fast."
    assert [version["digest"] for version in shown["versions"]] == [second["digest"], first["digest"]]

    await user.request("PATCH", "/v1/skills/kiln", json={"version": first["digest"][:8]})

    assert (await user.get("/v1/skills/kiln"))["content"]["body"] == "Go slowly."
    exported = await user.get("/v1/skills/kiln/export")
    assert [(file["path"], file["executable"]) for file in exported["files"]] == [
        ("SKILL.md", False),
        ("ramp.sh", True),
    ]
    assert (await user.get("/v1/skills"))["total"] == 1


async def test_a_name_that_repeats_in_one_upload_is_shadowed_and_adding_again_changes_nothing(add_user):
    user = await add_user("member")
    one, two = (folder(f"/{at}/kiln", {"SKILL.md": skill_text("kiln", f"From {at}.")}) for at in ("one", "two"))

    async def upload(upload_id):
        answers = [await user.post("/v1/skills", folders=[each], upload_id=upload_id) for each in (one, two)]
        return [answer["added"][0] for answer in answers]

    first, again = await upload("first"), await upload("again")

    assert [each["change"] for each in first + again] == ["new", "new", "unchanged", "unchanged"]
    assert [each["skill"] for each in again] == [each["skill"] for each in first]
    assert [each["skill"]["status"] for each in first] == ["active", "shadowed"]
    assert "/one/kiln" in first[1]["skill"]["reason"]

    await change(user, first[0]["skill"]["skill_id"], disabled=True)
    assert (await user.get("/v1/skills/kiln"))["content"]["description"] == "From two."
    await change(user, "kiln", disabled=True)
    assert await listed(user) == [("kiln", "user", "disabled")] * 2


async def test_adding_one_skill_from_many_clients_at_once_stores_it_once(add_user):
    user = await add_user("member")

    await asyncio.gather(*(add_skills(user, skill("kiln", "Plans firings.")) for _ in range(6)))

    assert await listed(user) == [("kiln", "user", "active")]


async def test_a_broken_edit_is_listed_with_the_reason_and_leaves_the_last_version_in_use(add_user):
    user = await add_user("member")
    await add_skills(user, skill("kiln", "Plans firings."))

    (broken,) = await add_skills(user, folder("/skills/kiln", {"SKILL.md": "---\nname: kiln\n---\n"}))

    assert "no description" in broken["reason"]
    assert await listed(user) == [("kiln", "user", "active"), ("kiln", "user", "skipped")]
    await add_skills(user, skill("kiln", "Plans long firings."))
    assert await listed(user) == [("kiln", "user", "active")]


async def test_the_files_that_other_loaders_drop_reach_the_model(add_user, provider, workspace):
    user = await add_user("admin")
    heads = {
        "colon": "---\ndescription: Ship notes: draft and post them",
        "mark": "\ufeff---\r\ndescription: Saved on Windows\r",
        "folded": "---\ndescription: >-\n  First line\n  and second line",
        "literal": "---\ndescription: |\n  Upper half\n  lower half",
    }
    added = await add_skills(
        user,
        *(folder(f"/skills/{name}", {"SKILL.md": f"{head}\nname: {name}\n---\nBody"}) for name, head in heads.items()),
    )

    prompt, _ = await sent(user, provider, workspace)

    assert [bool(each["warnings"]) for each in added] == [True, False, False, False]
    for words in "Ship notes: draft and post them", "Saved on Windows", "First line and second line", "lower half":
        assert words in prompt


async def test_files_that_would_land_outside_their_folder_are_refused(add_user):
    user = await add_user("member")
    paths = ["../out", "/etc/out", "a//b", "a\\b", "a\0b", ".git/config", "SKILL.md/inner"]

    added = await add_skills(user, *(skill(f"s{n}", "Text.", files={path: "x"}) for n, path in enumerate(paths)))

    assert [(each["status"], each["digest"]) for each in added] == [("skipped", "")] * len(paths)
    await user.post("/v1/skills", 413, folders=[skill("kiln", "Text.")] * 501)
    await user.post("/v1/skills", 400, folders=[folder("a\0b", {})])


async def test_a_list_is_paged_and_holds_nobody_elses_skills(add_user):
    user, other = await add_user("member"), await add_user("admin")
    added = await add_skills(user, *(skill(name, "Text.") for name in "ecadb"))

    names, cursor = [], ""
    for _ in range(3):
        page = await user.get("/v1/skills", limit=2, cursor=cursor)
        names, cursor = names + [each["name"] for each in page["skills"]], page["next_cursor"]

    assert (names, cursor, page["total"]) == (list("abcde"), "", 5)
    assert await listed(other) == []
    for method, path in (
        ("GET", "skills/{}"),
        ("GET", "skills/{}/export"),
        ("PATCH", "skills/{}"),
        ("DELETE", "team-skills/{}"),
    ):
        await other.request(method, "/v1/" + path.format(added[0]["skill_id"]), 404)


@pytest.fixture
async def team_skill(add_user):
    admin = await add_user("admin")
    (added,) = await add_skills(admin, skill("glaze", "The recipe of the team."), team=True)
    yield admin, added
    await admin.request("DELETE", "/v1/team-skills/glaze")


async def test_a_member_chooses_for_themselves_and_cannot_change_a_team_skill(add_user, team_skill):
    (admin, added), user = team_skill, await add_user("member")

    await user.post("/v1/team-skills", 403, folders=[skill("glaze", "Mine.")])
    await user.request("DELETE", "/v1/team-skills/glaze", 403)
    await user.request("DELETE", "/v1/skills/glaze", 403)
    await change(user, "glaze", 403, version=added["digest"])
    await change(user, "glaze", disabled=True, pinned=True)

    assert await listed(user) == [("glaze", "team", "disabled")]
    theirs = (await admin.get("/v1/skills/glaze"))["skill"]
    assert (theirs["status"], theirs["pinned"]) == ("active", False)


async def test_the_workspace_comes_before_the_user_and_the_user_before_the_team(
    add_user, team_skill, provider, workspace
):
    user = await add_user("admin")
    await add_skills(user, skill("glaze", "The recipe of the user."))
    write_skill(workspace / ".agents/skills", "glaze", "The recipe of the workspace.")
    workspace_id, waiting = await in_workspace(user, workspace)

    async def recipes():
        prompt, _ = await sent(user, provider, workspace)
        return [scope for scope in ("workspace", "user", "team") if f"recipe of the {scope}" in prompt]

    assert await recipes() == ["user"]
    await trust(user, workspace_id, waiting)
    assert await recipes() == ["workspace"]
    assert sorted(await listed(user, workspace_id=workspace_id, status="shadowed")) == [
        ("glaze", "team", "shadowed"),
        ("glaze", "user", "shadowed"),
    ]
    assert (await user.request("DELETE", "/v1/skills/glaze"))["successor"]["scope"] == "team"


async def test_a_local_only_skill_is_listed_but_reaches_only_local_only_sessions(add_user, provider, workspace):
    user = await add_user("admin")
    await add_skills(user, skill("payroll", "Runs the old payroll."), local_only=True)
    (newer,) = await add_skills(user, skill("payroll", "Runs the private payroll."))

    assert (newer["status"], newer["local_only"]) == ("active", True)
    assert "payroll" not in (await sent(user, provider, workspace))[0]
    assert "private payroll" in (await sent(user, provider, workspace, local_only=True))[0]


async def test_a_skill_from_a_local_only_folder_takes_the_label(stack, tmp_path, monkeypatch):
    private = Settings.model_validate({"privacy": {"workspaces": [str(tmp_path / "clients")]}})
    monkeypatch.setattr(live_settings, "current", lambda: private)
    write_skill(tmp_path / "clients", "heron", "Bills the client.")
    write_skill(tmp_path / "clients-of-mine", "kiln", "Plans firings.")
    (tmp_path / "linked").symlink_to(write_skill(tmp_path / "clients", "egret", "Writes to the client."))
    search = Search(str(tmp_path), 100)
    for name in "linked", "clients", "clients-of-mine":
        search.tree(str(tmp_path / name), str(tmp_path / name))
    owner = new_id("usr")

    async with open_database(stack.wiring()[POSTGRES_URL], "skill") as pool:
        await intake.add(pool, Place(owner, "user", "added"), next(batches(search.found)), "")
        shelves = [await Library(pool).shelf(Viewer(owner, local_only=label)) for label in (False, True)]

    assert [list(shelf.by_name) for shelf in shelves] == [["kiln"], ["egret", "heron", "kiln"]]


async def test_trust_holds_for_what_was_shown_and_a_run_says_what_it_left_out(add_user, provider, workspace):
    user, other = await add_user("admin"), await add_user("admin")
    kiln = write_skill(workspace / ".claude/skills", "kiln", "Plans firings.")
    (kiln / "ramp.sh").write_text("echo slow")

    prompt, notices = await sent(user, provider, workspace)
    assert "Plans firings" not in prompt
    assert "until you trust them: kiln" in notices

    workspace_id, shown = await in_workspace(user, workspace)
    await trust(other, workspace_id, shown, 404)
    await other.post(f"/v1/workspaces/{workspace_id}/skills/read", 404)
    await trust(user, workspace_id, shown)
    prompt, notices = await sent(user, provider, workspace)
    assert ("Plans firings" in prompt, notices) == (True, "")

    (kiln / "ramp.sh").write_text("echo fast")
    prompt, notices = await sent(user, provider, workspace)
    assert "Plans firings" not in prompt
    assert "kiln" in notices
    await trust(user, workspace_id, shown, 409)

    await trust(user, workspace_id, (await in_workspace(user, workspace))[1], refuse=True)
    prompt, notices = await sent(user, provider, workspace)
    assert ("Plans firings" in prompt, notices) == (False, "")

    (kiln / "ramp.sh").write_text("echo slow")
    assert [each["status"] for each in (await in_workspace(user, workspace))[1]] == ["active"]
    (kiln / "SKILL.md").unlink()
    assert (await in_workspace(user, workspace))[1] == []
    assert not RPC_FOR[TrustSkillsRequest].action.agents


async def test_a_workspace_gives_up_nothing_secret_or_outside_it(add_user, workspace, tmp_path):
    user, skills = await add_user("admin"), workspace / ".agents/skills"
    kiln, outside = write_skill(skills, "kiln", "Plans firings."), write_skill(tmp_path, "outside", "Private.")
    (kiln / ".env").write_text("KEY=1")
    (kiln / "notes.md").symlink_to(outside / "SKILL.md")
    os.mkfifo(kiln / "pipe")
    (skills / "linked").symlink_to(outside)
    (skills / "pointer").mkdir()
    (skills / "pointer/SKILL.md").symlink_to(outside / "SKILL.md")

    workspace_id, found = await in_workspace(user, workspace)

    assert [(each["name"], each["status"]) for each in found] == [
        ("kiln", "untrusted"),
        ("linked", "skipped"),
        ("pointer", "skipped"),
    ]
    assert [warning.split()[0] for warning in found[0]["warnings"]] == [".env", "notes.md", "pipe"]
    assert (await user.get("/v1/skills/kiln", workspace_id=workspace_id))["content"]["files"] == []


async def test_a_skill_with_a_file_that_a_rule_denies_is_skipped_while_the_rule_stands(add_user, workspace):
    user = await add_user("admin")
    (write_skill(workspace / ".agents/skills", "kiln", "Plans firings.") / "prices.csv").write_text("1")
    rule = await user.post("/v1/rules", verdict="deny", tool="read", path="*.csv")

    (denied,) = (await in_workspace(user, workspace))[1]
    await user.request("DELETE", f"/v1/rules/{rule['rule_id']}")
    (allowed,) = (await in_workspace(user, workspace))[1]

    assert (denied["status"], allowed["status"]) == ("skipped", "untrusted")
    assert "*.csv" in denied["reason"]
