"""Where SciFact's texts land among novelty's bands: `python -m tests.benchmarks.novelty`."""

import asyncio
import json
import random
import statistics
from collections import Counter
from pathlib import Path

from terret.foundation.codec import enum_name
from terret.foundation.embeddings import Embedder
from terret.research.library.library import EMBEDDED_TOKENS
from terret.research.novelty import overlap
from terret.research.novelty.assessor import score
from terret.v1.novelty_pb2 import NearWork, NoveltyVerdict
from terret.v1.research_parts_pb2 import Work

SCIFACT = Path(__file__).parents[3] / "shared/data/research/scifact"
PAIRS = 100


def main():
    if not SCIFACT.exists():
        print(f"novelty: skipped, for want of {SCIFACT}")
        return
    asyncio.run(measure())


def read(name):
    return [json.loads(line) for line in (SCIFACT / name).read_text().splitlines()]


def pairs():
    """By the kind of pair: each a text, and the work that it is compared with."""
    draw = random.Random(0)
    works = {
        row["doc_id"]: Work(title=row["title"], abstract=" ".join(row["abstract"])) for row in read("corpus.jsonl")
    }
    claims = read("claims_train.jsonl")

    def cited(label):
        chosen = draw.sample([claim for claim in claims if claim["label"] == label], PAIRS)
        return [
            (claim["claim"], works[int(next(iter(claim["evidence"] or claim["cited_doc_ids"])))]) for claim in chosen
        ]

    supported, others = cited("SUPPORT"), draw.sample(list(works.values()), PAIRS)
    own = [work for _, work in supported]
    return {
        "an abstract and its own record": [(work.abstract, work) for work in own],
        "an abstract and its title alone": [(work.abstract, Work(title=work.title)) for work in own],
        "a claim and the abstract that supports it": supported,
        "a claim and the abstract that contradicts it": cited("CONTRADICT"),
        "a claim and a cited abstract with no evidence": cited("NOT_ENOUGH_INFO"),
        "a claim and a random abstract": [(claim, work) for (claim, _), work in zip(supported, others, strict=True)],
        "two random abstracts": [(one.abstract, other) for one, other in zip(own, others, strict=True)],
    }


async def measure():
    embedder, terms = Embedder(EMBEDDED_TOKENS), overlap.terms()
    assert await embedder.name(), embedder.problem
    for kind, each in pairs().items():
        scores = []
        for text, work in each:
            await score(text, [near := NearWork(work=work)], embedder, terms)
            scores.append(near.score)
        bands = Counter(enum_name(NoveltyVerdict, overlap.verdict(value, [], terms)) for value in scores)
        spread = ", ".join(f"{band} {bands[band]}" for band in ("novel", "similar", "known"))
        print(f"novelty, {kind}: median {statistics.median(scores):.2f}; {spread}", flush=True)


if __name__ == "__main__":
    main()
