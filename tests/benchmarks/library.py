"""Library search, through the gateway: `python -m tests.benchmarks.library`. Its arguments choose scifact or scale."""

import asyncio
import math
import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from terret.foundation.embeddings import DIMENSIONS
from terret.foundation.settings.serving import Servers
from terret.foundation.vectors.index import Index
from terret.research.library.indexer import Indexer
from tests.benchmarks.measure import report
from tests.benchmarks.skill_search import lines
from tests.support.library import file, open_library, until_embedded
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

DATA = Path(__file__).parents[3] / "shared/data/research/scifact"
PASSAGES, SECTIONS, SENTENCES = 100_000, 100, 5
SEARCHES, WORDS = 300, 20


def was_in_view(claim):
    """Whether the method was chosen on it. A claim and its negation cite one abstract, and so stay together."""
    return min(claim["cited_doc_ids"]) % 2 == 0


def ndcg(found, gold):
    """An abstract's second passage takes a place and gains nothing."""
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    return sum(gains[found.index(name)] for name in gold if name in found) / sum(gains[: len(gold)])


async def quality(user):
    scores = {True: [], False: []}
    for claim in lines(DATA / "claims_train.jsonl"):
        found = await user.post("/v1/research/search", query=claim["claim"], limit=10)
        assert not found["problem"], found["problem"]
        gold = {f"{number}.md" for number in claim["cited_doc_ids"]}
        scores[was_in_view(claim)].append(ndcg([hit["source_id"] for hit in found["hits"]], gold))
    parts = {
        "all claims; target 0.73": scores[True] + scores[False],
        "in view": scores[True],
        "held back": scores[False],
    }
    for title, part in parts.items():
        margin = 1.96 * statistics.stdev(part) / math.sqrt(len(part))
        print(f"SciFact nDCG@10: {statistics.fmean(part):.3f} ± {margin:.3f} ({len(part)}, {title})", flush=True)


def write_abstracts(folder):
    folder.mkdir()
    for each in lines(DATA / "corpus.jsonl"):
        (folder / f"{each['doc_id']}.md").write_text(f"# {each['title']}\n\n{' '.join(each['abstract'])}\n")


async def scifact(stack, user, scratch):
    write_abstracts(scratch / "abstracts")
    service, began = psutil.Process(stack.pid("research")), time.monotonic()
    stack.terret("research", "add", scratch / "abstracts", timeout=7200)
    report("adding SciFact", [time.monotonic() - began], "s")
    report("  CPU of the research service", [sum(service.cpu_times()[:2])], "s")
    print(f"  {await user.get('/v1/research/library')}")
    await quality(user)


class RandomVectors(Index):
    """Embedding 100,000 passages takes an hour. A search compares every vector, whatever its values."""

    random = np.random.default_rng(0)

    async def write(self, connection, points=(), removed=()):
        vectors = self.random.standard_normal((len(points), DIMENSIONS))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        points = [replace(point, dense=vector) for point, vector in zip(points, vectors.tolist(), strict=True)]
        await super().write(connection, points, removed)


async def scale(stack, user, _scratch):
    """Each passage is five of SciFact's sentences, drawn at random. No query comes twice, so no cache helps."""
    sentences = [sentence.strip() for each in lines(DATA / "corpus.jsonl") for sentence in each["abstract"]]
    sentences = [sentence for sentence in sentences if len(sentence) < 390 and "\n" not in sentence]
    chance, began = random.Random(0), time.monotonic()
    async with open_library(stack) as library:
        library.indexer = Indexer(library.pool, None, RandomVectors(library.pool, Servers(), "passages", []), None)
        # So that the service does not make their vectors again.
        await library.pool.execute("INSERT INTO paused_owners VALUES ($1)", user.name)
        for number in range(PASSAGES // SECTIONS):
            parts = (
                f"# Part {part}\n\n{' '.join(chance.sample(sentences, SENTENCES))}\n\n" for part in range(SECTIONS)
            )
            await library.add(user.name, file(f"{number}.md", "".join(parts)))
        await library.pool.execute("UPDATE passages SET embedder = $1", await library.embedder.name())
        await library.pool.execute("VACUUM ANALYZE")
    await until_embedded(user)
    assert (await user.get("/v1/research/library"))["passages"] == PASSAGES
    # Until the service's index has caught up.
    while (await user.http.post("/v1/research/search", json={"query": "ready"})).status != 200:
        assert time.monotonic() - began < 3600
    report(f"building a library of {PASSAGES:,} passages", [time.monotonic() - began], "s")
    words = " ".join(claim["claim"] for claim in lines(DATA / "claims_train.jsonl")).split()
    service, milliseconds = psutil.Process(stack.pid("research")), []
    used = sum(service.cpu_times()[:2])
    for start in chance.sample(range(len(words) - WORDS), SEARCHES):
        began = time.perf_counter()
        found = await user.post("/v1/research/search", query=" ".join(words[start : start + WORDS]), limit=10)
        milliseconds.append((time.perf_counter() - began) * 1000)
        assert len(found["hits"]) == 10 and not found["problem"], found
    report(f"a search of {WORDS} words among {PASSAGES:,} passages", milliseconds, "ms", "50 ms")
    report("  CPU of the research service", [(sum(service.cpu_times()[:2]) - used) / SEARCHES * 1000], "ms")
    report("  its memory", [service.memory_info().rss / 1e6], "MB")


async def run(benchmark):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        async with User(stack.url, stack.token) as user:
            await benchmark(stack, user, Path(scratch))


def main(names=()):
    if not DATA.is_dir():
        print(f"library: skipped, for lack of {DATA}")
        return
    for benchmark in scifact, scale:
        if not names or benchmark.__name__ in names:
            asyncio.run(run(benchmark))


if __name__ == "__main__":
    main(sys.argv[1:])
