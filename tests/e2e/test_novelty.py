import pytest

from tests.support.indexes import SEARCHES

NOVELTY = "/v1/research/novelty"
ABSTRACT = (
    "Small language models call tools more reliably when the schema is flat. Across nine models, nested objects "
    "doubled the rate of malformed arguments, and constrained decoding removed most of the difference."
)
SAME = {"title": "Flat schemas for tool calls", "abstract": ABSTRACT, "doi": "10.1234/flat", "arxiv_id": "2401.00002"}
NEAR = {
    "title": "Tool use in small language models",
    "abstract": "We measure how often small language models produce malformed arguments when they call tools, and "
    "find that fine-tuning on a thousand worked examples makes them dependable in customer support.",
    "doi": "10.1234/tools",
}
FAR = {"title": "Tides in the Bay of Fundy", "abstract": "Sediment moves with the spring tide.", "doi": "10.1234/tide"}


@pytest.fixture
async def member(add_user):
    return await add_user("member")


@pytest.mark.parametrize(
    ("papers", "verdict"), [([FAR], "novel"), ([FAR, NEAR], "similar"), ([FAR, NEAR, SAME], "known")]
)
async def test_the_verdict_goes_by_the_nearest_work(member, outside, papers, verdict):
    outside.papers(*papers)

    made = await member.post(NOVELTY, text=ABSTRACT)

    assert (made["verdict"], made["gaps"]) == (verdict, [])
    assert [each["work"]["doi"] for each in made["nearest"]] == [each["doi"] for each in papers[::-1]]
    nearest = made["nearest"][0]
    assert made["score"] == pytest.approx(0.55 * nearest["lexical"] + 0.45 * nearest["semantic"], abs=1e-4)
    outside.configure()
    outside.answer(SEARCHES["arxiv"], status=429, Retry_After="50000")
    partial = await member.post(NOVELTY, text=ABSTRACT)
    assert partial["verdict"] == "incomplete" and partial["gaps"][0].startswith("arXiv has had too many requests")


async def test_the_evidence_is_stored(member, outside):
    outside.papers(FAR)

    made = await member.post(NOVELTY, text=ABSTRACT, idempotency_key="one")

    queries = {each["index"]: each["query"] for each in made["queries"]}
    assert queries["arxiv"] == outside.asked("/arxiv")[0].query["search_query"] and " OR all:schema" in queries["arxiv"]
    assert {each["index"]: each["state"] for each in made["statuses"]} == dict.fromkeys(queries, "answered")
    assert set(queries) == {"library", *SEARCHES}
    place = f"{NOVELTY}/{made['assessment_id']}"
    assert made == await member.get(place)
    assert made == await member.post(NOVELTY, text=ABSTRACT, idempotency_key="one")
    await member.post(NOVELTY, expect=409, text="Another claim.", idempotency_key="one")
    later = await member.post(NOVELTY, text="Tides move sediment.", local_only=True)
    first = await member.get(NOVELTY, limit=1)
    second = await member.get(NOVELTY, limit=1, cursor=first["next_cursor"])
    assert [page["assessments"][0]["text"] for page in (first, second)] == [later["text"], ABSTRACT]
    assert not second["next_cursor"]
    await member.request("DELETE", place)
    await member.get(place, expect=404)


async def test_a_local_only_check_uses_the_library_alone_and_is_never_novel(member, outside):
    await member.post("/v1/research/sources", source=outside.page("/draft", ABSTRACT), local_only=True)
    outside.papers(FAR)
    assert (await member.post(NOVELTY, text=ABSTRACT))["verdict"] == "novel"
    outside.requests.clear()
    outside.configure('[privacy]\npatterns = ["Falcon"]\n')

    known = await member.post(NOVELTY, text=ABSTRACT, local_only=True)
    unknown = await member.post(NOVELTY, text="Project Falcon cures hiccups.")

    assert known["score"] >= 0.75 and known["nearest"][0]["passage"]["text"] == ABSTRACT
    assert unknown["verdict"] == "incomplete" and unknown["local_only"] and "No index was asked" in unknown["gaps"][0]
    assert not outside.requests

    place = f"{NOVELTY}/{known['assessment_id']}"
    assert await member.get(place) == known
    await member.request("DELETE", f"/v1/research/documents/{known['nearest'][0]['passage']['document_id']}")
    assert (await member.get(place))["nearest"][0]["passage"]["text"] == ""
