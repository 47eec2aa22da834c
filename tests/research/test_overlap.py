"""Novelty's terms come from the contract, and without an embedding model nothing is novel."""

import json
from types import SimpleNamespace

import pytest

from terret.foundation.db import open_database
from terret.foundation.embeddings import Embedder
from terret.foundation.wiring import POSTGRES_URL
from terret.research.novelty import overlap
from terret.research.novelty.assessor import Assessor
from terret.research.sources.sources import Answer
from terret.v1 import novelty_pb2 as pb
from terret.v1.library_pb2 import SearchLibraryResponse
from terret.v1.research_parts_pb2 import INDEX_STATE_ANSWERED, IndexStatus
from terret.v1.research_sources_pb2 import FoundSources


def contract(lexical, semantic, similar, known):
    weights, thresholds = {"lexical": lexical, "semantic": semantic}, {"similar": similar, "known": known}
    return json.dumps({"weights": weights, "thresholds": thresholds}).encode()


def test_the_contract_sets_the_blend_and_the_bands():
    assert overlap.terms() == overlap.read_terms(contract(0.55, 0.45, 0.45, 0.75))
    terms = overlap.read_terms(contract(0.9, 0.1, 0.2, 0.3))

    assert overlap.blend(1, 0.5, terms) == 0.95
    verdicts = [overlap.verdict(score, [], terms) for score in (0.19, 0.2, 0.3)]
    assert verdicts == [pb.NOVELTY_VERDICT_NOVEL, pb.NOVELTY_VERDICT_SIMILAR, pb.NOVELTY_VERDICT_KNOWN]
    with pytest.raises(ValueError, match="add up to 1"):
        overlap.read_terms(contract(0.55, 0.55, 0.45, 0.75))


def test_a_short_title_does_not_cover_a_long_text():
    text = overlap.stems("Grazing changes the ecology of alpine meadows, where rare orchids lose ground to sedges.")

    assert overlap.lexical(text, overlap.stems("Ecology")) < 0.15


async def test_without_an_embedding_model_the_verdict_is_incomplete(stack, tmp_path, monkeypatch):
    async def ask(name, *_):
        return Answer(IndexStatus(index=name, state=INDEX_STATE_ANSWERED))

    async def combine(answers):
        return FoundSources(statuses=[each.status for each in answers])

    async def search(*_):
        return SearchLibraryResponse()

    monkeypatch.setenv("TERRET_CACHE", str(tmp_path))
    async with open_database(stack.wiring()[POSTGRES_URL], "research") as pool:
        library = SimpleNamespace(embedder=Embedder(128), finder=SimpleNamespace(search=search), pool=pool)
        assessor = Assessor(SimpleNamespace(ask=ask, combine=combine), library)

        made = await assessor.assess("owner", "Tides.", ["tides"], "")

    assert made.verdict == pb.NOVELTY_VERDICT_INCOMPLETE and "has not been downloaded" in made.gaps[0]
