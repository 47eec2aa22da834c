"""Claims on files, through the gateway."""

import threading

from tests.support.offers import eventually
from tests.support.provider import Reply, call
from tests.support.team import Cast, delegate


def write(path, content="text\n"):
    return call("write_file", path=path, content=content)


async def claims_when(user, run, test):
    async def found():
        claims = (await user.get("/v1/claims", workspace_id=run["workspace_id"]))["claims"]
        return test(claims) and {claim["path"]: claim for claim in claims}

    return await eventually(found)


async def test_a_sibling_waits_its_turn_and_a_person_is_only_told(user, provider, workspace):
    (workspace / "plan.md").write_text("one\n")
    (workspace / "link").symlink_to("plan.md")
    claimed, done = threading.Event(), threading.Event()
    cast = Cast(
        provider,
        lead=[delegate("first", "second"), "Done."],
        first=[call("edit_file", path="plan.md", old="one", new="two"), Reply([done, "Done."])],
        second=[Reply([claimed], [call("edit_file", path="x/../link", old="two", new="three")]), "Done."],
        person=[call("shell", command="echo mine >> plan.md"), "Done."],
    )
    run = await user.start(workspace, "lead", mode="accept-edits")
    await claims_when(user, run, bool)
    await eventually(lambda: holds(workspace / "plan.md", "two\n"))
    claimed.set()
    claim = (await claims_when(user, run, lambda claims: claims[0]["waiting"]))["plan.md"]
    assert (claim["label"], claim["waiting"]) == ("first", ["second"])

    own = await user.run(workspace, "person", approve=True)
    assert own.results == ["ok"] and 'plan.md, claimed by "first"' in cast.results("person")[0]
    assert 'claimed by "first"' in own.of("notice")[-1]["text"]
    assert (workspace / "plan.md").read_text() == "two\nmine\n"

    done.set()
    assert (await user.finish(run)).results == ["ok"]
    assert (workspace / "plan.md").read_text() == "three\nmine\n"
    assert (await user.get("/v1/claims", workspace_id=run["workspace_id"]))["claims"] == []


async def holds(file, text):
    return file.read_text() == text


async def test_agents_that_want_each_others_files_do_not_deadlock(user, provider, workspace):
    both = threading.Event()
    cast = Cast(
        provider,
        lead=[delegate("left", "right"), "Done."],
        left=[write("a", "left"), Reply([both], [write("b", "left")]), "Done."],
        right=[write("b", "right"), Reply([both], [write("a", "right")]), "Done."],
    )
    run = await user.start(workspace, "lead", mode="accept-edits")
    await claims_when(user, run, lambda claims: len(claims) == 2)
    both.set()
    assert (await user.finish(run)).results == ["ok"]
    (winner,) = {(workspace / name).read_text() for name in "ab"}
    loser = "left" if winner == "right" else "right"
    assert f'claimed by "{winner}"' in cast.results(loser)[1] and "waiting for you" in cast.results(loser)[1]


async def test_a_person_takes_and_releases_a_claim_and_a_cancel_frees_the_rest(user, provider, workspace):
    taken, released, never = (threading.Event() for _ in range(3))
    cast = Cast(
        provider,
        lead=[delegate("agent")],
        agent=[[write("a"), write("b")], Reply([taken], [write("a", "2")]), Reply([released], [write("a", "3")])],
    )
    cast.scripts["agent"].append(Reply([never]))
    run = await user.start(workspace, "lead", mode="accept-edits")
    claim = f"/v1/claims/{(await claims_when(user, run, lambda claims: len(claims) == 2))['a']['claim_id']}"
    await user.post(f"{claim}/transfer", to=run["run_id"], expect=400)
    mine = await user.post(f"{claim}/transfer", to="me")
    assert mine["holder"] == "person" and mine["expires_at"]
    taken.set()

    async def asked(times):
        return len(cast.requests["agent"]) == times

    await eventually(lambda: asked(3))
    assert "a was not changed: it is claimed by the user" in cast.results("agent")[2]
    await user.post(f"{claim}/release")
    released.set()
    await eventually(lambda: asked(4))
    assert (workspace / "a").read_text() == "3"
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    await user.finish(run)
    assert (await user.get("/v1/claims", workspace_id=run["workspace_id"]))["claims"] == []
