"""Skill search and what it learns, through the gateway."""

import asyncio
import json

import pytest

from tests.support.offers import eventually
from tests.support.skills import add_skills, skill, write_skill

LIBRARY = [
    skill("pdf-tools", "Merge, split and rotate PDF documents.", "Call qpdf. Error QPDF_E_DAMAGED needs a repair."),
    skill("release-notes", "Write a changelog from the commits since the last tag.", "Say hi to new contributors."),
    skill("slow-queries", "Speed up a slow SQL query with indexes.", "Read the plan first."),
    skill("shuju", "数据清洗工具：删除重复的行", "删除空行。"),
    skill("runbook-7", "The team's seventh runbook.", "Follow the steps."),
]
# No skill says anything of it.
REQUEST, ALIKE = "The greenhouse sprinklers are flooding the tomatoes", "sprinklers flooded my greenhouse again"


@pytest.fixture
async def ann(add_user):
    user = await add_user("admin")
    await add_skills(user, *LIBRARY)
    return user


async def search(user, query, **options):
    found = await user.post("/v1/skills/search", query=query, **options)
    assert found["problem"] == ""
    return found["skills"]


async def close(user, query, **options):
    return [each["name"] for each in await search(user, query, **options) if each["close"]]


async def test_skills_are_found_by_meaning_by_rare_words_and_from_a_whole_task(ann):
    found = await search(ann, "my database lookups take ages", limit=3)
    assert len(found) == 3 and found[0]["name"] == "slow-queries"
    assert found[0]["description"] == "Speed up a slow SQL query with indexes."
    assert await close(ann, "QPDF_E_DAMAGED") == ["pdf-tools"]
    assert await close(ann, "清洗重复数据") == ["shuju"]
    assert (await close(ann, "runbook-7"))[0] == "runbook-7"
    chatter = "Our office moved last spring, and the garden behind it has been a pleasure to everyone since. " * 12
    task = f"{chatter} Write the changelog for the commits since our last release tag. {chatter}"
    assert (await search(ann, task))[0]["name"] == "release-notes"
    for query in "hi", "thanks!", "?", "早上好", "the", "\0", "x" * 500_000:
        assert [each["close"] for each in await search(ann, query)] == [False] * len(LIBRARY), query[:9]

    assert "query is empty" in str(await ann.post("/v1/skills/search", 400, query=" "))
    assert "limit must be" in str(await ann.post("/v1/skills/search", 400, query="pdf", limit=-1))


async def test_search_follows_the_library_and_keeps_to_what_is_offered(ann, add_user):
    bob = await add_user("member")
    assert await search(bob, "merge PDFs") == []
    await add_skills(bob, *(skill(f"pdf-{n}", "Merge PDFs.", "") for n in range(45)), skill("scans", "Join PDFs.", ""))
    await add_skills(ann, skill("payroll", "Merge the payslip PDFs."), local_only=True)
    assert await close(ann, "merge PDFs", limit=1) == ["pdf-tools"]
    assert set(await close(ann, "merge PDFs", local_only=True)) == {"pdf-tools", "payroll"}

    for n in range(45):
        await bob.request("PATCH", f"/v1/skills/pdf-{n}", json={"disabled": True})
    assert await close(bob, "merge PDFs", limit=1) == ["scans"]

    await add_skills(ann, skill("pdf-tools", "Feed a sourdough starter."))
    assert await close(ann, "merge PDFs") == [] and await close(ann, "sourdough") == ["pdf-tools"]
    await ann.request("DELETE", "/v1/skills/pdf-tools")
    assert "pdf-tools" not in [each["name"] for each in await search(ann, "sourdough")]


async def test_the_one_skill_in_500_that_mentions_kiln_schedules_is_found(add_user):
    potter = await add_user("member")
    chores = [skill(f"chore-{n}", f"{'Run' if n % 200 else 'Schedule'} job {n}.", "") for n in range(499)]
    # Only deep in its body, where no embedding reaches.
    body = "Sweep the floor and wipe down the benches. " * 30 + "Then enter the kiln schedule."
    await add_skills(potter, *chores, skill("zz-studio", "Close up for the night.", body))
    await eventually(lambda: indexed(potter))
    for query in "kiln", "What do we have on kiln schedules?":
        assert (await search(potter, query, limit=5))[0]["name"] == "zz-studio", query
    assert (await close(potter, "kiln schedule"))[0] == "zz-studio"


async def indexed(user):
    return not (await user.get("/v1/skill-index", wait="true"))["waiting_skills"]


async def test_a_run_that_went_well_teaches_its_owner_until_it_is_taken_back(ann, add_user, provider, workspace):
    async def becomes(names, **options):
        async def look():
            return await close(ann, ALIKE, **options) == names

        await eventually(look)

    provider.script(*["Done."] * 3)
    await becomes([])
    run = (await ann.run(workspace, REQUEST, skills=["runbook-7"]))[0]
    await becomes(["runbook-7"])
    await ann.post(f"/v1/runs/{run['run_id']}/rating", rating="bad")
    await becomes([])
    await ann.post(f"/v1/runs/{run['run_id']}/rating", rating="good")
    await becomes(["runbook-7"])

    await ann.run(None, "continue", session_id=run["session_id"], skills=["shuju"], local_only=True)
    await becomes([])
    await becomes(["runbook-7"], local_only=True)
    assert await close(ann, "continue", local_only=True) == []
    await ann.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await becomes([], local_only=True)


async def test_imported_uses_are_their_owners_alone_also_for_a_team_skill(ann, add_user):
    bob, viewer = await add_user("member"), await add_user("viewer")
    uses = [{"request": REQUEST, "skill": "rota-9"}]
    await add_skills(ann, skill("rota-9", "The ninth rota."), team=True)
    try:
        await viewer.post("/v1/imported-skill-uses", 403, uses=uses)
        assert (await ann.post("/v1/imported-skill-uses", uses=uses))["added"] == 1
        assert await close(ann, ALIKE) == ["rota-9"] and await close(bob, ALIKE) == []
        assert await bob.request("DELETE", "/v1/imported-skill-uses") == {"forgotten": 0}
        for local_only in True, False:
            assert (await ann.post("/v1/imported-skill-uses", uses=uses, local_only=local_only))["known"] == 1
            assert await close(ann, ALIKE) == [] and await close(ann, ALIKE, local_only=True) == ["rota-9"]
    finally:
        await ann.request("DELETE", "/v1/team-skills/rota-9")


@pytest.mark.slow
async def test_the_commands_search_import_and_forget(ann, stack, tmp_path):
    def terret(*arguments, **options):
        token = ann.http.headers["Authorization"].split()[1]
        env = {"TERRET_URL": stack.url, "TERRET_TOKEN": token}
        return asyncio.to_thread(stack.terret, "skills", *arguments, env=env, **options)

    await terret("add", write_skill(tmp_path, "bread", "Feed a sourdough starter."))
    assert (await ann.get("/v1/skill-index"))["waiting_skills"] == 0

    file, line = tmp_path / "uses.jsonl", json.dumps({"Request": REQUEST, "SKILL": "Runbook-7"})
    file.write_text(f'{line}\n{{"request": "x"}}\nnot json\n')
    refused = await terret("import-uses", file, check=False)
    assert refused.returncode and 'Line 2: It needs "skill"' in refused.stderr and "Line 3: It is not" in refused.stderr
    file.write_bytes(f'\ufeff{line}\r\n\r\n{{"request": "Trim the hedge", "skill": "hedges"}}\r\n'.encode())
    partly = await terret("import-uses", file, check=False)
    assert (partly.returncode, partly.stdout) == (1, "Imported 1 use.\n")
    assert "Left out 1 use of 1 skill that you do not have: hedges" in partly.stderr

    _, first, second = (await terret("search", *ALIKE.split(), "-n", 2)).stdout.splitlines()
    assert first.split()[:4] == ["runbook-7", "close", "user", "new"] and second.split()[1] == "weak"
    assert (await terret("forget-uses", "runbook-7")).stdout == "Forgot 1 imported use.\n"
    assert await close(ann, ALIKE) == []
