"""How real runs change what a user and a model are told of a skill."""

from tests.support.offers import eventually
from tests.support.provider import Raw, call
from tests.support.skills import add_skills, skill


async def test_runs_are_recorded_and_a_failing_skill_is_flagged(stack, add_user, provider, workspace):
    user = await add_user("admin")
    (kiln,) = await add_skills(user, skill("kiln", "Fires the kiln."))
    uses = f"/v1/skills/{kiln['skill_id']}/uses"

    async def run(*script, **fields):
        provider.script(*script)
        return (await user.run(workspace, "Fire it.", mode="accept-all", **fields))[0]

    async def recorded(*outcomes):
        async def same():
            return [use["outcome"] for use in reversed((await user.get(uses))["uses"])] == list(outcomes)

        await eventually(same)
        return (await user.get("/v1/skills/kiln"))["skill"]["reliability"]

    await run("It was listed, but I did not use it.")
    loaded = await run(call("load_skill", name="kiln"), call("write_file", path="a", content="1"), "Done.")
    await run(call("read_file", path="a"), Raw([b"{}"], status=400), skills=["kiln"])
    assert (await recorded("completed", "interrupted"))["failures"] == 0
    workspace_id = (await user.get(f"/v1/runs/{loaded['run_id']}"))["workspace_id"]
    await user.post(f"/v1/workspaces/{workspace_id}/undo")
    assert not (await recorded("undone", "interrupted"))["failing"]

    bad = [await run("Done.", skills=["kiln"]) for _ in range(3)]
    for each in bad:
        await user.post(f"/v1/runs/{each['run_id']}/rating", rating="bad")

    assert (await recorded("undone", "interrupted", *["rated_bad"] * 3))["failing"]
    await run("Hello.")
    assert "Fires the kiln. (It has often failed" in provider.requests[0]["messages"][0]["content"]
    first = await user.get(uses, limit=3)
    assert [(each["model"], each["reliability"]["failures"]) for each in first["by_model"]] == [("lab/coder", 4)]
    assert len((await user.get(uses, cursor=first["next_cursor"]))["uses"]) == 2
    assert (await (await add_user("admin")).get(uses))["uses"] == []
    env = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    assert "FAILING" in stack.terret("skills", "list", env=env).stdout
    shown = stack.terret("skills", "uses", "kiln", env=env).stdout
    assert (shown.count("FAILING"), shown.count("rated bad")) == (1, 3)

    for each in bad:
        await user.request("DELETE", f"/v1/sessions/{each['session_id']}")
    assert not (await recorded("undone", "interrupted"))["failing"]
