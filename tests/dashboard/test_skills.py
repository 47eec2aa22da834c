"""The skill library, a workspace's skills, and a candidate from its finding to its rollback."""

import base64
import io
from zipfile import ZipFile

import pytest
from playwright.async_api import expect

from tests.agent_runtime.undo.trees import write
from tests.support.browser import assert_accessible
from tests.support.mining import REQUESTS, cleaner, run_clean_up
from tests.support.skills import add_skills, skill, skill_text, write_skill

KILN = skill_text("fire-kiln", "Fires a pottery kiln on a schedule.", "Candle overnight.")


@pytest.mark.slow
async def test_skills_are_added_found_changed_and_trusted(open_page, person, provider, workspace, tmp_path):
    tree = {
        "fire-kiln/SKILL.md": KILN,
        "fire-kiln/scripts/ramp.sh": "#!/bin/sh\necho ramping\n",
        "fire-kiln/examples/SKILL.md": skill_text("carried", "Only an example."),
        "fire-kiln/.env": "KEY=1\n",
        "fire-kiln/.env.example": "KEY=\n",
        "fire-kiln/site.pem": "-----BEGIN PRIVATE KEY-----\n",
        "fire-kiln/node_modules/left/SKILL.md": skill_text("installed", "Not ours."),
        "broken/SKILL.md": "---\nname: broken\n---\n",
    }
    write(tmp_path / "tree", tree)
    await add_skills(person, *(skill(f"ledger-{number:02}", "Balances the books.") for number in range(50)))
    page = await open_page("/skills")
    dialog, rows = page.get_by_role("dialog"), page.get_by_role("list", name="Skills").get_by_role("listitem")
    await page.get_by_role("button", name="Add skills").click()
    await dialog.get_by_label("Folder", exact=True).set_input_files(tmp_path / "tree")
    await dialog.get_by_role("button", name="Add", exact=True).click()
    await expect(dialog).to_contain_text("1 new, 1 skipped")
    await expect(dialog).to_contain_text(".env was left out")
    await dialog.get_by_role("button", name="Done").click()
    await expect(rows.first).to_contain_text("description")
    await page.get_by_role("button", name="Next").click()
    await expect(rows).to_contain_text(["ledger-48", "ledger-49"])
    await assert_accessible(page)

    await page.get_by_role("searchbox").fill("bake my ceramics")
    await page.get_by_role("main").get_by_role("listitem").first.get_by_role("link", name="fire-kiln").click()
    await page.get_by_role("button", name="Edit").click()
    await dialog.get_by_label("SKILL.md").fill("---\nname: fire-kiln\n---\nClimb slowly.")
    await dialog.get_by_role("button", name="Save").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("description")
    await dialog.get_by_label("SKILL.md").fill(KILN.replace("Candle overnight", "Climb slowly"))
    await dialog.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("paragraph").filter(has_text="Climb slowly.")).to_be_visible()
    await page.get_by_role("button", name="Pin").click()
    await expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    await assert_accessible(page)
    await page.get_by_role("link", name="Files").click()
    await page.get_by_role("link", name="scripts/ramp.sh").click()
    await expect(page.get_by_text("echo ramping")).to_be_visible()
    await page.get_by_role("link", name="Versions").click()
    await page.get_by_role("button", name="Use this version").click()
    await expect(page.get_by_role("row").last).to_contain_text("In use")

    await page.get_by_role("link", name="Reliability").click()
    await expect(page.get_by_text("No run has used it yet")).to_be_visible()
    provider.script("Fired.")
    await person.run(workspace)
    assert "Candle overnight." in str(provider.requests[0])
    await expect(page.get_by_role("table", name="Reliability by model")).to_contain_text("lab/coder")
    await page.get_by_role("main").get_by_role("link", name="Overview").click()
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="Export").click()
    with ZipFile(await (await saving.value).path()) as archive:
        kept = {"SKILL.md", ".env.example", "examples/SKILL.md", "scripts/ramp.sh"}
        assert set(archive.namelist()) == {f"fire-kiln/{path}" for path in kept}
        assert archive.getinfo("fire-kiln/scripts/ramp.sh").external_attr >> 16 & 0o111
    await page.get_by_role("button", name="Disable").click()
    await expect(page.get_by_text("You disabled it.")).to_be_visible()
    await page.get_by_role("button", name="Remove").click()
    await dialog.get_by_role("button", name="Remove").click()
    await expect(page.get_by_text("51 skills")).to_be_visible()
    await page.get_by_role("button", name="Add skills").click()
    await dialog.get_by_role("radio", name="Write one").check()
    await dialog.get_by_role("textbox").fill(skill_text("wedge", "Wedges clay."))
    await dialog.get_by_role("button", name="Add", exact=True).click()
    await dialog.get_by_role("button", name="Done").click()
    await expect(page.get_by_text("52 skills")).to_be_visible()

    # Trust is for what was shown, so a skill that changes under the dialog is shown again.
    write_skill(workspace / ".agents/skills", "glaze", "Mixes glazes.", "Sieve twice. <!-- unseen -->")
    await page.get_by_label("Workspace", exact=True).select_option(label="workspace")
    await page.get_by_role("button", name="Review").click()
    await expect(dialog).to_contain_text("<!-- unseen -->")
    await assert_accessible(page)
    write_skill(workspace / ".agents/skills", "glaze", "Mixes glazes.", "Sieve thrice.")
    workspace_id = await page.get_by_label("Workspace", exact=True).input_value()
    await person.post(f"/v1/workspaces/{workspace_id}/skills/read")
    await dialog.get_by_role("button", name="Trust 1 skill").click()
    await expect(dialog).to_contain_text("has changed since it was shown")
    await dialog.get_by_role("button", name="Show them as they are now").click()
    await expect(dialog).to_contain_text("Sieve thrice.")
    await dialog.get_by_role("button", name="Trust 1 skill").click()
    await expect(page.get_by_role("button", name="Review")).to_have_count(0)
    assert (await person.get("/v1/skills/glaze", workspace_id=workspace_id))["skill"]["status"] == "active"


@pytest.mark.slow
async def test_a_candidate_is_followed_live_then_promoted_and_rolled_back(open_page, person, provider, workspace):
    page = await open_page("/skills/candidates")
    await expect(page.get_by_text("No candidate is undecided")).to_be_visible()
    provider.always(cleaner)
    runs = [await run_clean_up(person, None, workspace, name) for name in list(REQUESTS)[:4]]
    await expect(page.get_by_role("list", name="Candidates")).to_contain_text("4 runs")
    await page.get_by_role("list", name="Candidates").get_by_role("link").click()
    evidence = page.get_by_role("table", name="Evidence").get_by_role("link", name=REQUESTS["orders"])
    await expect(evidence).to_have_attribute("href", f"/runs/{runs[0]['run_id']}")
    await page.get_by_role("button", name="Draft and try it").click()
    await page.get_by_role("button", name="Start").click()
    await expect(page.get_by_role("button", name="Promote")).to_be_visible(timeout=90_000)
    await expect(page.get_by_role("link", name="With the draft: succeeded")).to_have_count(4)
    await expect(page.get_by_text("100% (51% to 100%)")).to_have_count(2)
    await assert_accessible(page)

    await page.get_by_role("button", name="Edit").click()
    draft = await page.get_by_label("SKILL.md").input_value()
    await page.get_by_label("SKILL.md").fill("No front matter.")
    await page.get_by_role("button", name="Promote the edit").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    await page.get_by_label("SKILL.md").fill(f"{draft}4. Count the rows.\n")
    await page.get_by_role("button", name="Promote the edit").click()
    await page.get_by_role("link", name="Open the skill that it became").click()
    await expect(page.get_by_role("listitem").filter(has_text="Count the rows.")).to_be_visible()
    await page.get_by_role("link", name="Its candidate").click()
    await page.get_by_role("button", name="Roll back").click()
    await page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    await expect(page.get_by_text("Rolled back", exact=True)).to_be_visible()
    await person.get("/v1/skills/clean-csv", expect=404)


async def test_an_archive_holds_the_version_asked_for_and_is_its_owners_alone(person, add_user):
    (first,) = await add_skills(person, skill("mix-clay", "Mixes clay.", files={"notes/größe.bin": b"\0\xff"}))
    await add_skills(person, skill("mix-clay", "Mixes clay, anew."))
    path = f"/v1/skills/{first['skill_id']}/archive"
    reply = await person.get(path, version=first["digest"])
    with ZipFile(io.BytesIO(base64.b64decode(reply["data"]))) as archive:
        assert (reply["file_name"], archive.read("mix-clay/notes/größe.bin")) == ("mix-clay.zip", b"\0\xff")
    await (await add_user("admin")).get(path, expect=404)
