"""Search while the embedder or Qdrant is missing, replaced or busy. The service's parts run in this process."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from terret.foundation import codec, embeddings
from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller
from terret.foundation.settings.serving import Servers
from terret.skill.library.handlers import LibraryHandlers
from terret.skill.library.library import Library, Viewer
from terret.skill.reliability.reliability import Reliability
from terret.skill.retrieval import reading
from terret.skill.retrieval.finder import Finder
from terret.skill.retrieval.handlers import SearchHandlers
from terret.skill.retrieval.history import Use
from terret.v1.skill_search_pb2 import SearchSkillsRequest
from terret.v1.skills_pb2 import AddSkillsRequest
from tests.support.qdrant import KEY, qdrant_server
from tests.support.skills import skill

ANN = Viewer("ann")
SQL = skill("slow-queries", "Speed up a slow SQL query with indexes.", "Read the plan. Say hi to the admin.")
PDF = skill("pdf-tools", "Merge, split and rotate PDF documents.", "Call qpdf, and check the page count.")


class Rig:
    def __init__(self, pool):
        self.pool, self.library, self.reliability = pool, Library(pool), Reliability(pool, None, None)

    async def add(self, owner, *folders):
        request = codec.decode(AddSkillsRequest, {"folders": list(folders)})
        added = await LibraryHandlers(self.library, self.reliability).add_skills(request, Caller(owner))
        return [one.skill.skill_id for one in added.added]

    @asynccontextmanager
    async def replica(self, **servers):
        finder = Finder(self.pool, Servers(**servers), self.library, self.reliability)
        indexing = asyncio.create_task(finder.indexer.keep_up())
        try:
            yield finder
            assert not indexing.done(), indexing.exception()
        finally:
            indexing.cancel()
            await asyncio.wait([indexing])


@pytest.fixture
async def rig(empty_database, tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    async with open_database(empty_database, "skill") as pool:
        yield Rig(pool)


@pytest.fixture
def embedded(monkeypatch):
    """The names of the skills that are embedded."""
    names, real = [], reading.skill_meaning
    monkeypatch.setattr(reading, "skill_meaning", lambda *given: names.append(given[1]) or real(*given))
    return names


async def close(finder, query, viewer=ANN):
    found = await finder.search(viewer, query, 5, patient=True)
    assert not found.problem
    return [match.skill.name for match in found.matches if match.close]


async def test_without_the_embedder_keywords_work_and_the_rest_follows_once_it_is_there(rig, monkeypatch):
    _, pdf = await rig.add("ann", SQL, PDF)
    async with rig.replica() as finder:
        with monkeypatch.context() as patch:
            patch.setattr(embeddings, "is_downloaded", lambda: False)
            await finder.history.add("ann", [Use(pdf, "Staple the two leases together", False)])
            found = await finder.search(ANN, "merging", 5)
            assert [(m.skill.name, m.close) for m in found.matches] == [("pdf-tools", True), ("slow-queries", False)]
            assert "keyword only. The embedding model has not been downloaded" in found.problem
            assert not any(match.close for match in (await finder.search(ANN, "hi", 5)).matches)
        assert await close(finder, "optimise my database") == ["slow-queries"]
        assert await close(finder, "staple these leases") == ["pdf-tools"]


async def test_a_new_replica_embeds_nothing_again_unless_its_embedder_differs(rig, embedded, monkeypatch):
    await rig.add("ann", SQL, PDF)
    async with rig.replica() as first:
        assert await close(first, "optimise my database") == ["slow-queries"]
        async with rig.replica() as second:
            assert await close(second, "optimise my database") == ["slow-queries"]
    assert len(embedded) == 2
    monkeypatch.setattr(reading, "MAX_TOKENS", 128)
    async with rig.replica() as third:
        assert await close(third, "optimise my database") == ["slow-queries"]
    assert len(embedded) == 4


async def test_one_users_import_does_not_keep_another_waiting(rig, embedded):
    await rig.add("bob", *(skill(f"chore-{n}", f"Do chore {n}.", f"Step {n}.") for n in range(500)))
    await rig.add("ann", SQL)
    async with rig.replica() as finder:
        assert await close(finder, "optimise my database") == ["slow-queries"]
        assert len(embedded) < 100
        while (await finder.indexer.wait("bob", 1, most=0)).unread:
            pass
        during = await finder.search(Viewer("bob"), "do chore 499", 1)
        assert (during.matches[0].skill.name, during.matches[0].close) == ("chore-499", True)
        assert "Some new skills were searched by keyword only" in during.problem


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure")
async def test_an_outage_of_qdrant_is_never_nothing_found(rig, monkeypatch):
    monkeypatch.setenv("LAB_QDRANT_KEY", KEY)
    async with (
        qdrant_server() as qdrant,
        rig.replica(qdrant_url=qdrant.url, qdrant_api_key_env="LAB_QDRANT_KEY") as finder,
    ):
        qdrant.down = True
        await rig.add("ann", SQL, PDF)
        assert "could not be searched. The Qdrant server" in (await finder.search(ANN, "pdf", 5)).problem
        with pytest.raises(TerretError, match="could not be searched"):
            await SearchHandlers(rig.library, rig.reliability, finder).search(
                SearchSkillsRequest(query="pdf"), Caller("ann")
            )
        qdrant.down = False
        assert await close(finder, "join two pdf files") == ["pdf-tools"]


async def test_a_draft_is_the_same_as_a_skill_only_where_it_says_the_same(rig):
    await rig.add("ann", SQL, PDF)
    again = "merge-pdfs", "Merge, split or rotate PDF files.", "Run qpdf, then check the number of pages."
    async with rig.replica() as finder:
        same = await finder.nearest(ANN, *again)
        related = await finder.nearest(ANN, "fill-forms", "Fill in the fields of a PDF form.", "List the fields.")
        assert (same.skill.name, same.same, related.skill.name, related.same) == ("pdf-tools", True, "pdf-tools", False)
        assert await finder.nearest(Viewer("bob"), *again) is None
