"""What happens with no one asking, and with research down."""

import asyncio

import pytest

from terret.foundation.following import looks
from tests.support.containers import servers_config
from tests.support.findings import candidate, planted_model, probe_well
from tests.support.indexes import serve_outside
from tests.support.stack import Stack, frozen, lab_config
from tests.support.user import User


@pytest.mark.slow
async def test_a_finding_is_made_and_searched_for_by_itself_and_an_outage_stops_publishing(provider, tmp_path):
    async with serve_outside() as outside:
        outside.papers({"title": "Grazing of upland sheep"})
        with servers_config() as servers:
            config = servers + lab_config(provider) + outside.settings() + "\n[atlas]\nsearch_prior_art = true\n"
            with Stack(tmp_path / "home", config) as stack:
                async with User(stack.url, stack.token) as user, planted_model(stack.home / "config.toml") as model:
                    await check(stack, user, model, outside)


async def check(stack, user, model, outside):
    await probe_well(user, model)
    async for _ in looks(120):
        if outside.requests:
            break
        await asyncio.sleep(0.2)
    async for _ in looks(20):
        (finding,) = (await user.get("/v1/atlas/findings"))["findings"]
        if finding["novelty"]["verdict"] == "novel":
            break
    assert finding["novelty"]["verdict"] == "novel"

    edition_id = (await candidate(user, model))["edition_id"]
    await user.post("/v1/atlas/overrides", target_id=edition_id, decision="publish", reason="It is ready.")
    with frozen(*stack.pids("research")):
        result = await user.get(f"/v1/atlas/editions/{edition_id}/gate")
    assert (result["decision"], result["override_id"], result["wanted"][0]["helps"]) == ("ask", "", "research")
