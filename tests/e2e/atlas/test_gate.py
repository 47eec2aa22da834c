"""The gate on real editions, through the gateway. Each red line is crossed alone."""

import secrets
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from terret.foundation.following import looks
from terret.scientia_atlas.traits.store import Evidence
from tests.support.findings import atlas_database, candidate, planted_model, probe_well, rewrite
from tests.support.library import open_library, paper
from tests.support.planted import probe

PICTURE = {"caption": "A map", "generated": True, "credit": "Test Author"}
DRAWN = {"figures": [PICTURE], "disclosure": "A model made the figure."}


async def gate(user, edition, **query):
    return await user.get(f"/v1/atlas/editions/{edition['edition_id']}/gate", **query)


def crossed(result):
    assert (result["decision"] == "stopped") == bool(result["red_lines"])
    return [line["key"] for line in result["red_lines"]]


@pytest.fixture(scope="module")
def shared():
    return SimpleNamespace(model=None, edition=None)


@pytest.fixture
async def atlas(shared, user, config_file):
    """A well-probed model's candidate. `weigh` gives the gate's result once it has this front."""
    if not shared.edition:
        async with planted_model(config_file) as shared.model:
            await probe_well(user, shared.model)
        shared.edition = await candidate(user, shared.model)

    async def weigh(**front):
        return await gate(user, await rewrite(user, shared.edition, **front))

    return SimpleNamespace(model=shared.model, edition=shared.edition, weigh=weigh)


@asynccontextmanager
async def leaderboard(user, text):
    about = {"source": "Another Atlas", "license": "CC0-1.0", "date": "2026-03-01"}
    board = (await user.post("/v1/atlas/leaderboards", text=text, **about))["leaderboard_id"]
    try:
        yield board
    finally:
        await user.request("DELETE", f"/v1/atlas/leaderboards/{board}")


async def test_a_well_probed_atlas_is_published_without_the_internet(atlas, user, outside):
    (finding,) = (await user.get("/v1/atlas/findings", model=atlas.model))["findings"]
    result = await atlas.weigh(summary=finding["claims"][0]["text"])
    assert (result["decision"], result["claim_coverage"], result["replayability"]) == ("publish", 1, 1), result
    assert [score["weight"] for score in result["scores"]] == [0.3, 0.25, 0.2, 0.15, 0.1]
    assert outside.requests == []


async def test_one_run_asks_for_another_and_an_override_holds_for_that_text_alone(user, add_user, config_file):
    async with planted_model(config_file) as model:
        await probe(user, model, probes=["json_mode"], samples=30)
    edition, admin = await candidate(user, model), await add_user("admin")
    result = await gate(user, edition)
    assert result["decision"] == "ask"
    assert f"terret atlas probe --model {model}" in [want["how"] for want in result["wanted"]]

    override = {"target_id": edition["edition_id"], "decision": "publish", "reason": "One run is enough here."}
    await (await add_user("approver")).post("/v1/atlas/overrides", 403, **override)
    made = await admin.post("/v1/atlas/overrides", **override)
    assert (made["by"], made["gate_decision"]) == (admin.name, "ask")
    result = await gate(user, edition)
    assert (result["decision"], result["overridden"]) == ("publish", "ask")

    assert (await gate(user, await rewrite(user, edition, summary="Another text.")))["decision"] == "ask"
    await rewrite(user, edition, authors=[])
    assert "red line" in str(await admin.post("/v1/atlas/overrides", 409, **override))

    await rewrite(user, edition)
    regret = await user.post(
        "/v1/atlas/regrets", target_id=edition["edition_id"], should_have="publish", reason="Late."
    )
    assert (await user.get("/v1/atlas/judgements", limit=2))["judgements"] == [regret, made]
    proposed = await user.get("/v1/atlas/calibration")
    assert proposed["text"].startswith("--- a/contracts/worthiness.json")
    assert (await gate(user, edition))["scores"] == result["scores"]


async def test_a_thin_atlas_is_abstained_from(user, config_file):
    async with planted_model(config_file) as model:
        await probe(user, model, probes=["json_mode", "json_schema", "refusal"], samples=10)
    assert (await gate(user, await candidate(user, model)))["decision"] == "abstain"


async def test_praise_without_evidence_lowers_coverage(atlas):
    result = await atlas.weigh(summary=f"{atlas.model} is the best there is.")
    assert (crossed(result), result["claim_coverage"]) == ([], 0.5)
    assert result["decision"] != "publish"


async def test_a_fabricated_citation(atlas, stack, user):
    doi = f"10.5555/{secrets.token_hex(4)}"
    cited = {"source": f"https://doi.org/{doi}", "title": "Flat schemas", "quote": "broke in 35% of all calls"}
    assert crossed(await atlas.weigh(citations=[cited])) == ["fabricated_citation"]
    async with open_library(stack) as library:
        added = await library.add(
            user.name, paper(doi, "Output broke in 35% of all calls.", title="Flat schemas", doi=doi)
        )
        try:
            summary = 'Others saw 35% [1: "broke in 35% of all calls"].'
            assert (await atlas.weigh(citations=[cited], summary=summary))["decision"] == "publish"
            altered = [cited | {"title": "Deep schemas"}, cited | {"quote": "broke in none of all calls"}]
            result = await atlas.weigh(citations=altered, summary="As was shown before [3].")
        finally:
            await library.remove(user.name, added.document_id)
    assert crossed(result) == ["fabricated_citation"]
    assert all(f"[{number}]" in result["red_lines"][0]["detail"] for number in "123")


@pytest.mark.parametrize(
    ("key", "front"),
    [
        ("claim_evidence_mismatch", {"summary": "JSON mode held 61% of the time."}),
        ("undisclosed_ai_content", {"summary_generated": True}),
        ("ai_as_author", {"authors": [{"name": "Test Author"}, {"name": "ChatGPT"}]}),
        ("forbidden_generated_figure", DRAWN | {"venues": ["zenodo", "a-journal"]}),
        ("incomplete_attribution", {"authors": []}),
    ],
)
async def test_what_an_operator_writes(atlas, key, front):
    assert crossed(await atlas.weigh(**front)) == [key]


async def test_a_generated_figure_is_weighed_for_each_venue(atlas, user, config_file):
    assert (await atlas.weigh(**DRAWN, venues=["zenodo"]))["decision"] == "publish"
    assert crossed(await gate(user, atlas.edition, venue="openreview")) == ["forbidden_generated_figure"]
    config_file.write_text(config_file.read_text() + '\n[atlas]\nno_generated_figures = ["Zenodo"]\n')
    assert crossed(await gate(user, atlas.edition)) == ["forbidden_generated_figure"]


async def test_an_incomparable_delta(atlas, user):
    suite, name = (await user.get("/v1/atlas/probe-suite"))["digest"], atlas.model.partition("/")[2]
    rows = [f"{name},JSON mode,{suite},50%", f"{name},JSON mode,v1,50%", f"{name},IFEval,{suite},50%"]
    rows += [f"other,JSON mode,{suite},50%"]
    async with leaderboard(user, "\n".join(["model,benchmark,version,score", *rows])) as board:
        same, *others = [
            {"model": atlas.model, "trait": "json_mode_compliance", "result_id": f"{board}:{number}"}
            for number in "1234"
        ]
        result = await atlas.weigh(comparisons=[same])
        assert crossed(result) == []
        assert 0.4 < result["comparisons"][0]["delta"] <= 0.5
        assert "Another Atlas (2026-03-01, CC0-1.0)" in result["comparisons"][0]["text"]
        result = await atlas.weigh(comparisons=others)
    assert (crossed(result), result["comparisons"]) == (["incomparable_delta"], [])


@pytest.mark.parametrize("kind", ["note", "reply"])
async def test_an_unresolved_contradiction(atlas, user, kind):
    edition = await rewrite(user, atlas.edition)
    if kind == "note":
        note = {"model": atlas.model, "text": "It breaks for me.", "evidence": ["https://example.org/log"]}
        await user.post("/v1/atlas/notes", **note, contradicts=True)
    else:
        reply = {"provider": atlas.model.partition("/")[0], "author": "Support", "text": "That is wrong."}
        await user.post(f"/v1/atlas/editions/{edition['edition_id']}/replies", **reply, disputes=True)
    assert crossed(await gate(user, edition)) == ["unresolved_contradiction"]

    raised = (await user.get("/v1/atlas/contradictions"))["contradictions"][0]
    path = f"/v1/atlas/contradictions/{raised['contradiction_id']}/resolve"
    await user.post(path, 400, resolution=" ")
    resolved = await user.post(path, resolution="A second probe gave the same.")
    assert (resolved["kind"], resolved["resolved_by"]) == (kind, user.name)
    assert (await gate(user, edition))["decision"] == "publish"


async def test_too_few_observations(user, config_file):
    async with planted_model(config_file) as model:
        await probe(user, model, probes=["json_mode"], samples=10)
    assert crossed(await gate(user, await candidate(user, model))) == ["too_few_observations"]


async def test_an_unpinned_probe_suite(atlas, stack, user):
    """As a replica with an edited contracts/probes.json would have recorded them."""
    async with atlas_database(stack) as pool:
        (bundle,) = await Evidence(pool).bundles(model=atlas.model)
        subject = bundle.profile.subject
        subject.model += "-edited"
        for window in bundle.windows:
            window.suite_digest = "e" * 64
            await Evidence(pool).record(subject, {"json_mode_compliance": window})
    assert crossed(await gate(user, await candidate(user, subject.model))) == ["unpinned_probe_suite"]


async def test_missing_replay_data(user, add_user, config_file, workspace):
    """The calls of a session that is deleted leave the evidence."""
    members = [await add_user("admin"), await add_user("admin")]
    async with planted_model(config_file) as model:
        run = await members[0].start(workspace, model=model)
        await members[0].finish(run)
        for number in range(1, 20):
            messages = [{"role": "user", "content": f"Say {number}."}]
            await members[number % 2].post("/v1/chat/completions", model=model, messages=messages)
    async for _ in looks(20):
        found = (await user.get("/v1/atlas/findings", model=model))["findings"]
        if "provider_reliability" in [finding["kind"] for finding in found]:
            break
    edition = await candidate(user, model)
    assert crossed(await gate(user, edition)) == []
    files = f"/v1/atlas/editions/{edition['edition_id']}/files"
    await user.get(f"{files}/atlas.zip")

    await members[0].request("DELETE", f"/v1/sessions/{run['session_id']}")
    async for _ in looks(20):
        if (await gate(user, edition))["red_lines"]:
            break
    # That look may have read some claims' evidence before the deletion.
    result = await gate(user, edition)
    assert (crossed(result), result["replayability"]) == (["missing_replay_data"], 0)
    for name in "atlas.zip", "manifest.json":
        assert "withheld" in (await user.get(f"{files}/{name}", expect=409))["error"]["message"]
    assert (await user.get("/v1/atlas/findings", model=model))["findings"] == []
