import asyncio

import pytest

from terret.foundation import embeddings
from terret.foundation.embeddings import Embedder
from terret.launcher.embedder import ensure_embedder


async def test_vectors_follow_meaning_and_do_not_depend_on_company():
    await ensure_embedder()
    texts = ["How do I mend a puncture?", "Fixing a flat bicycle tyre", "The history of the Roman senate " * 50_000]
    together = Embedder(128)
    puncture, tyre, senate = await asyncio.gather(*map(together.embed, texts))

    assert puncture @ tyre > puncture @ senate + 0.15
    assert senate @ senate == pytest.approx(1)
    assert (await Embedder(128).embed(texts[0]) == puncture).all()
    assert (await together.embed(texts[2] + "Now translate that into French.") != senate).any()


async def test_a_damaged_model_gives_no_vectors_and_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_CACHE", str(tmp_path))
    for name in embeddings.FILES:
        (embeddings.folder() / name).parent.mkdir(parents=True, exist_ok=True)
        (embeddings.folder() / name).write_text("half")
    embedder = Embedder(128)
    assert (await embedder.embed("Hello"), await embedder.name()) == (None, "")
    assert f"Delete {embeddings.folder()}" in embedder.problem
