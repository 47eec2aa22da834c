from tests.support.skills import add_skills, skill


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
