"""The whole life of a skill, through the gateway: from repeated runs to its place in a search."""

import json

from tests.support.mining import DRAFT, candidate_with, cleaner, developed, mined_candidate
from tests.support.offers import eventually
from tests.support.provider import call
from tests.support.skills import add_skills, skill

REQUEST = "Clean up this CSV file: drop the duplicate rows and sort the rest."
STEP = "Run `sort -u` on it"


async def test_runs_become_a_skill_that_is_tried_approved_used_and_ranked(add_user, provider, tmp_path, workspace):
    user = await add_user("admin")

    async def sent(*script):
        """A run in a new session, and each of its requests to the model."""
        provider.script(*script)
        events = await user.run(workspace, REQUEST, model="lab/narrow")
        assert events.status == "completed"
        return events[0], [json.dumps(request["messages"]) for request in provider.requests]

    async def ranking():
        return (await user.post("/v1/skills/search", query=REQUEST, limit=5))["skills"]

    # Repeated runs give a candidate, and its draft is tried on them.
    found = await mined_candidate(user, provider, tmp_path, runs=3)
    provider.always(cleaner)
    await developed(user, found)

    async def requests():
        return (await user.get("/v1/approvals"))["approvals"]

    (asked,) = await eventually(requests)
    (trial,) = (await user.get("/v1/trials", candidate_id=found["candidate_id"]))["trials"]
    assert trial["verdict"] == "no_clear_difference"
    notes = {note["heading"]: note["text"] for note in asked["proposal"]["notes"]}
    assert "3 successful runs in 3 sessions" in notes["Evidence"]
    assert all(run["run_id"] in notes["Trial"] for run in found["evidence"])
    assert trial["summary"] in notes["Trial"]
    assert DRAFT.split("---")[2].strip() in asked["proposal"]["text"]
    _, (before,) = await sent("Not yet.")
    assert "clean-csv" not in before

    # A person approves it, and the next session can use it.
    await user.post(f"/v1/approvals/{asked['approval_id']}/approve")
    await candidate_with(user, state="promoted")
    await add_skills(
        user,
        skill(
            "tidy-table", "Tidy a CSV table: remove duplicate rows, then sort it.", "Sort the CSV file's unique rows."
        ),
        skill("fire-kiln", "Work out a kiln schedule for glazed stoneware."),
    )
    assert [each["name"] for each in await ranking()] == ["clean-csv", "tidy-table", "fire-kiln"]
    for _ in range(3):
        run, (listed, loaded) = await sent(call("load_skill", name="clean-csv"), "Done.")
        assert ("clean-csv" in listed, STEP in listed, STEP in loaded) == (True, False, True)
        await user.post(f"/v1/runs/{run['run_id']}/rating", rating="bad")

    # It has done badly, so it sinks below its rival, though not below what is unrelated.
    async def flagged():
        return (await user.get("/v1/skills/clean-csv"))["skill"]["reliability"]["failing"]

    await eventually(flagged)
    assert [(each["name"], each["reliability"]["failing"]) for each in await ranking()] == [
        ("tidy-table", False),
        ("clean-csv", True),
        ("fire-kiln", False),
    ]
    # These make the library too large to list, so the model is given the matches instead.
    await add_skills(user, *(skill(f"glaze-{n}", "Mix a celadon glaze. " * 45) for n in range(5)))
    await ranking()
    _, (told,) = await sent("Done.")
    assert told.index("tidy-table") < told.index("clean-csv") < told.index("often failed")

    await user.post(f"/v1/candidates/{found['candidate_id']}/rollback")
    _, (after,) = await sent("It is gone.")
    assert "clean-csv" not in after
    assert [each["state"] for each in (await user.get("/v1/candidates", all="true"))["candidates"]] == ["rolled_back"]
