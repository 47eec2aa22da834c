"""The library through the gateway. Texts go in at a second replica, which is this process."""

import asyncio

import pytest

from terret.cli import library as commands
from terret.foundation.errors import TerretError
from terret.research.library.model import Reader
from tests.support.library import documents, file, open_library, paper, search, until_embedded
from tests.support.offers import eventually

PUMP = "The pump moves 12 litres a minute through the cooling loop, and its seal is changed every spring."
TEXTS, DOCUMENTS = "/v1/research/texts", "/v1/research/documents"


@pytest.fixture
async def library(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    async with open_library(stack) as library:
        yield library
        await library.index.aclose()


@pytest.fixture
async def ann(add_user):
    return await add_user("member")


def sources(found):
    return [each["source_id"] for each in found]


async def test_a_hit_has_its_provenance_and_opens_in_its_context(library, ann):
    text = f"\ufeff# Plant 🏭\r\n\r\nIt opened in May.\f## Cooling\r\n\r\n{PUMP}\fStaff park behind it.\f"
    await library.add(ann.name, file("plant.pdf", text, title="The plant"))

    hit = (await search(ann, "pumps' seals"))[0]
    opened = await ann.get(f"{TEXTS}/{hit['text_id']}", start=hit["start"], end=hit["end"], context=6)

    assert (hit["source_id"], hit["page"], hit["heading"]) == ("plant.pdf", 2, "Plant 🏭 > Cooling")
    assert hit["text"] == f"## Cooling\n\n{PUMP}"
    assert (opened["before"], opened["passage"], opened["after"]) == (" May.\f", hit, "\fStaff")
    await ann.get(f"{TEXTS}/{hit['text_id']}", 400, start=9999)
    await ann.post("/v1/research/search", 400, query=" ")


async def test_search_goes_by_meaning_and_by_keyword_and_no_document_crowds_out_the_rest(library, ann):
    await library.add(ann.name, file("vet.md", "The veterinarian gave our puppy its vaccine."))
    await library.add(ann.name, file("part.md", "Order XK-4471 for the seal."))
    await library.add(ann.name, file("long.md", "".join(f"# Seal {n}\nThe seal is a seal.\n" for n in range(6))))
    await until_embedded(ann)

    assert sources(await search(ann, "dog doctor", limit=1)) == ["vet.md"]
    assert sources(await search(ann, "xk-4471", limit=1)) == ["part.md"]
    assert "part.md" in sources(await search(ann, "seal", limit=3))


async def test_a_document_with_more_passages_than_a_search_looks_at_leaves_room(library, ann, monkeypatch):
    monkeypatch.setattr("terret.research.library.finder._CANDIDATES", 4)
    monkeypatch.setattr("terret.foundation.embeddings.is_downloaded", lambda: False)
    await library.add(ann.name, file("long.md", "# Seal\nThe seal is a seal.\n" * 8))
    await library.add(ann.name, file("part.md", "Order the new seal."))

    found = await library.finder.search(Reader(ann.name), "seal", 2)

    assert [hit.source_id for hit in found.hits] == ["long.md", "part.md"]


async def test_without_the_embedder_search_says_so_and_vectors_come_later(library, ann, monkeypatch):
    monkeypatch.setattr("terret.foundation.embeddings.is_downloaded", lambda: False)
    await library.add(ann.name, file("vet.md", "The veterinarian gave our puppy its vaccine."))

    found = await library.finder.search(Reader(ann.name), "puppies", 5)

    assert [hit.source_id for hit in found.hits] == ["vet.md"]
    assert "by keyword only" in found.problem
    await until_embedded(ann)
    assert sources(await search(ann, "dog doctor")) == ["vet.md"]


async def test_a_source_is_replaced_without_breaking_citations_and_removed_for_good(library, ann):
    old = await library.add(ann.name, file("a.md", PUMP))
    assert await library.add(ann.name, file("a.md", PUMP)) == old._replace(outcome="unchanged")
    new = await library.add(ann.name, file("a.md", "The fan is loud."))
    await library.add(ann.name, file("a.md", "The boiler is old.", folder="/other"))

    assert (new.document_id, new.outcome) == (old.document_id, "replaced")
    assert {hit["text"] for hit in await search(ann, "pump fan boiler")} == {"The fan is loud.", "The boiler is old."}
    cited = await ann.get(f"{TEXTS}/{old.text_id}")
    assert (cited["passage"]["text"], cited["replaced"]) == (PUMP, True)

    await ann.request("DELETE", f"{DOCUMENTS}/{old.document_id}")

    assert [hit["text"] for hit in await search(ann, "pump fan boiler")] == ["The boiler is old."]
    for table in "documents", "origins", "texts", "passages", "vector_points":
        assert await library.pool.fetchval(f"SELECT count(*) FROM {table} WHERE owner = $1", ann.name) == 1, table


async def test_a_merge_loses_nothing(library, ann, with_token):
    agent, doi, notice = await with_token(ann, agent=True), "10.1000/pump", {"kind": "retraction"}
    record = paper(doi, f"{PUMP} Keywords: hydraulics.", doi=doi, title="On pumps", notices=[notice])
    first = await library.add(ann.name, record)
    assert sources(await search(agent, "pump")) == [doi]
    full = file("pump.md", f"{PUMP}\n# Method\nWe timed a bucket.", doi=f"doi:{doi.upper()}")

    assert (await library.add(ann.name, full, local_only=True)).outcome == "merged"

    (document,) = await documents(ann, source_id=doi)
    assert (document["source_id"], document["work"]["title"]) == ("pump.md", "On pumps")
    assert sources(document["origins"]) == [doi, "pump.md"]
    assert (await search(ann, "bucket"))[0]["work"]["notices"][0]["kind"] == "retraction"
    assert (await search(ann, "hydraulics"))[0]["source_id"] == doi
    assert await search(agent, "pump") == await documents(agent) == []
    await agent.get(f"{TEXTS}/{first.text_id}", 404)

    await ann.request("DELETE", f"{DOCUMENTS}/{first.document_id}/origins/{document['origins'][1]['origin_id']}")
    await library.add(ann.name, record)

    assert [(hit["source_id"], hit["local_only"]) for hit in await search(ann, "pump bucket")] == [(doi, True)]


async def test_copies_that_arrive_together_merge_and_one_that_changes_leaves(library, ann):
    await asyncio.gather(*(library.add(ann.name, file(f"{name}.md", PUMP)) for name in "abc"))
    assert len(await search(ann, "pump")) == 1

    await library.add(ann.name, file("b.md", PUMP.replace("12", "40")))

    assert [sorted(sources(each["origins"])) for each in await documents(ann)] == [["b.md"], ["a.md", "c.md"]]
    assert len(await search(ann, "pump")) == 2


async def test_a_source_with_two_identifiers_joins_two_documents(library, ann):
    await library.add(ann.name, paper("a", "A preprint on fans.", arxiv_id="2104.08663"))
    await library.add(ann.name, paper("b", "An article on blowers.", doi="10.1000/fan"))
    await library.add(ann.name, paper("c", "Fans.", doi="10.1000/fan", arxiv_id="2104.08663v2"))

    (document,) = await documents(ann, source_id="arXiv:2104.08663")
    assert (sources(document["origins"]), document["source_id"]) == (["a", "b", "c"], "b")
    assert {hit["document_id"] for hit in await search(ann, "preprint blowers")} == {document["document_id"]}


async def test_documents_are_filtered_paged_and_counted(library, ann):
    await library.add(ann.name, paper("p", "Of fans.", title="Große Fans", authors=["Lee"]))
    await library.add(ann.name, file("100%.md", PUMP))

    page = await ann.get(DOCUMENTS, limit=1)
    assert (sources(page["documents"]), page["total"]) == (["100%.md"], 2)
    assert sources(await documents(ann, cursor=page["next_cursor"])) == ["p"]
    assert sources(await documents(ann, search="lee GROSSE")) == sources(await documents(ann, kind="paper")) == ["p"]
    assert sources(await documents(ann, search="%")) == ["100%.md"]
    assert (await ann.get("/v1/research/library"))["documents"] == 2


async def test_what_a_session_read_follows_it(library, add_user, with_token, provider, workspace):
    provider.always("Done.")
    ann = await add_user("admin")
    agent, run = await with_token(ann, agent=True), await ann.start(workspace)
    await ann.finish(run)
    reader = Reader(ann.name, session_id=run["session_id"])
    read, kept, forked = [await library.texts.store(reader, paper(name, f"The {name}.")) for name in ("a", "fan", "c")]
    await library.texts.hold(Reader(ann.name, session_id="a fork"), [forked.text_id])
    assert await library.texts.store(reader, paper("a", "The a.")) == read
    assert await search(ann, "fan") == []
    document = await ann.post(f"{TEXTS}/{kept.text_id}/keep")
    assert sources(await search(agent, "fan")) == ["fan"]
    assert (await agent.get(f"{TEXTS}/{kept.text_id}"))["passage"]["document_id"] == document["document_id"]

    async def is_hidden():
        return not await documents(agent)

    await ann.run(None, session_id=run["session_id"], local_only=True)
    await eventually(is_hidden)
    await agent.get(f"{TEXTS}/{read.text_id}", 404)
    assert await search(agent, "fan") == []

    async def is_gone():
        return not await library.texts.whole(Reader(ann.name, True), [read.text_id])

    await ann.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await eventually(is_gone)
    assert sources(await search(ann, "fan")) == ["fan"]
    await agent.get(f"{TEXTS}/{forked.text_id}")


async def test_a_text_that_is_empty_or_too_long_is_refused(library):
    for text, problem in (" \n", "a.md has no text"), ("x" * 5_000_001, "over 5,000,000 characters"):
        with pytest.raises(TerretError, match=problem):
            await library.add("nobody", file("a.md", text))


async def test_the_commands_find_show_and_remove(library, ann, stack, monkeypatch, capfd):
    monkeypatch.setenv("TERRET_URL", stack.url)
    monkeypatch.setenv("TERRET_TOKEN", ann.token)
    for name in "a.md", "copy.md":
        await library.add(ann.name, file(name, f"# Cooling\n{PUMP}\x1b[2J", title="The plant"))

    await commands.search("seal", 10, full=False, as_json=False)
    assert capfd.readouterr().out.startswith("1. a.md · The plant · Cooling\n   The pump moves")
    await commands.list_documents("plant", "file", 10, "", as_json=False)
    assert "a.md +1" in capfd.readouterr().out
    await commands.show("copy.md", text=False, as_json=False)
    assert "copy.md (/notes)" in capfd.readouterr().out
    await commands.show("copy.md", text=True, as_json=False)
    assert capfd.readouterr().out == f"# Cooling\n{PUMP}\n"

    with pytest.raises(TerretError, match=r"has no b\.md"):
        await commands.remove(["copy.md", "b.md"], "", yes=True)
    await commands.remove(["a.md"], "", yes=True)
    assert sources(await search(ann, "seal")) == ["copy.md"]
