"""Findings and their novelty, through the gateway."""

import asyncio

from terret.scientia_atlas.findings.maker import make_due
from tests.support.findings import atlas_database, planted_model, probe_well
from tests.support.planted import probe

ABOUT = {"source": "A board", "license": "CC0-1.0", "date": "2026-03-01", "version": "1"}


async def findings(user, model, **query):
    return (await user.get("/v1/atlas/findings", model=model, **query))["findings"]


async def test_enough_new_evidence_makes_one_finding_that_supersedes_the_last(stack, user, config_file):
    async with planted_model(config_file) as model:
        await probe(user, model, probes=["json_mode"], samples=5)
        assert await findings(user, model) == []

        await probe(user, model, probes=["json_mode"], samples=5)
        async with atlas_database(stack) as replica:
            await asyncio.gather(make_due(replica), make_due(replica), findings(user, model))
        (first,) = await findings(user, model, all="true")
        assert first["kind"] == "model_capability"
        assert f"JSON mode of {model}: " in first["claims"][0]["text"]

        await probe(user, model, probes=["json_mode"], samples=5)
        assert await findings(user, model) == [first]
        await probe(user, model, probes=["json_mode"], samples=5)
        second, old = await findings(user, model, all="true")
    assert (second["supersedes"], old["superseded_by"]) == (first["finding_id"], second["finding_id"])
    assert second["claims"][0]["profile"]["samples"] == 20


async def test_novelty_sees_leaderboards_and_asks_outside_only_when_a_person_does(user, add_user, config_file, outside):
    async with planted_model(config_file) as model:
        await probe_well(user, model)
    (finding,) = await findings(user, model)
    path = f"/v1/atlas/findings/{finding['finding_id']}"

    def seen(weighed):
        (score,) = [each["value"] for each in weighed["gate"]["scores"] if each["name"] == "novelty"]
        return weighed["finding"]["novelty"]["verdict"], score

    assert seen(await user.get(path)) == ("incomplete", 0.5)
    unrelated = await user.post("/v1/atlas/leaderboards", text="model,language\nsheep,0.5", **ABOUT)
    weighed = await user.get(path)
    await user.request("DELETE", f"/v1/atlas/leaderboards/{unrelated['leaderboard_id']}")
    assert weighed["finding"]["novelty"]["compared"] and seen(weighed) == ("incomplete", 0.5)
    await (await add_user("member")).post(f"{path}/novelty", 403)
    assert outside.requests == []

    outside.papers({"title": "Grazing of upland sheep"}, on=["openalex", "crossref", "semanticscholar"])
    assert seen(await user.post(f"{path}/novelty")) == ("incomplete", 0.75)
    assert all(model.partition("/")[0] not in request.raw_path for request in outside.requests)
    outside.papers({"title": "Grazing of upland sheep"})
    outside.configure()
    assert seen(await user.post(f"{path}/novelty")) == ("novel", 1)

    text = f"model,json_mode_compliance\n{model.partition('/')[2]},0.97\nother,0.5"
    board = await user.post("/v1/atlas/leaderboards", text=text, **ABOUT)
    try:
        assert await user.post("/v1/atlas/leaderboards", text=text, **ABOUT) == board
        weighed = await user.get(path)
        assert seen(weighed)[0] in ("similar", "known")
        assert seen(weighed)[1] < 1
        assert weighed["finding"]["novelty"]["nearest"] == f"{model.partition('/')[2]} on A board"
    finally:
        await user.request("DELETE", f"/v1/atlas/leaderboards/{board['leaderboard_id']}")
    assert seen(await user.get(path)) == ("novel", 1)
