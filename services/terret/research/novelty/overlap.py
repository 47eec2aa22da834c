"""The score and the verdict, and the words that are searched for.

A work's overlap blends the share of word stems that it has in common with the claim and the cosine of their embeddings,
and the score is the nearest work's. It is no probability. contracts/novelty.json has the weights and thresholds.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence

from terret.foundation.contracts import read_contract
from terret.foundation.vectors import keywords
from terret.research.sources.words import COMMON, words_of
from terret.v1 import novelty_pb2 as pb

# A bare title counts as this many words, so that "Ecology" does not cover every text about ecology.
_FEWEST_WORDS = 12
# What most abstracts say, whatever they are about.
# fmt: off
_SAYS_LITTLE = COMMON | {
    "abstract", "aim", "analysis", "approach", "associated", "background", "based", "compared", "conclusion",
    "conclusions", "data", "demonstrate", "effect", "effects", "find", "findings", "found", "high", "important",
    "including", "method", "methods", "new", "novel", "objective", "one", "paper", "present", "propose", "report",
    "result", "results", "show", "showed", "shown", "shows", "significant", "significantly", "studies", "study",
    "suggest", "three", "two", "use", "used", "using", "well", "work",
}
# fmt: on


def terms() -> pb.NoveltyTerms:
    return read_terms(read_contract("novelty.json"))


def read_terms(content: bytes) -> pb.NoveltyTerms:
    contract = json.loads(content)
    lexical, semantic = contract["weights"]["lexical"], contract["weights"]["semantic"]
    similar, known = contract["thresholds"]["similar"], contract["thresholds"]["known"]
    if not (min(lexical, semantic) >= 0 and math.isclose(lexical + semantic, 1) and 0 < similar <= known <= 1):
        raise ValueError("contracts/novelty.json: the weights must add up to 1, and the thresholds rise from 0 to 1")
    return pb.NoveltyTerms(lexical_weight=lexical, semantic_weight=semantic, similar_from=similar, known_from=known)


def stems(text: str) -> set[int]:
    return set(keywords.of_query(text).indices)


def lexical(claim: set[int], work: set[int]) -> float:
    """The share of the shorter one's words that the other has too."""
    return len(claim & work) / max(min(len(claim), max(len(work), _FEWEST_WORDS)), 1)


def blend(lexical: float, semantic: float, terms: pb.NoveltyTerms) -> float:
    return round(terms.lexical_weight * lexical + terms.semantic_weight * semantic, 4)


def verdict(score: float, gaps: Sequence[str], terms: pb.NoveltyTerms) -> pb.NoveltyVerdict:
    if gaps:
        return pb.NOVELTY_VERDICT_INCOMPLETE
    if score >= terms.known_from:
        return pb.NOVELTY_VERDICT_KNOWN
    return pb.NOVELTY_VERDICT_SIMILAR if score >= terms.similar_from else pb.NOVELTY_VERDICT_NOVEL


def key_words(text: str) -> list[str]:
    """The most telling first: those that the text comes back to, and then the longer ones, which are rarer."""
    counts = Counter(word for word in words_of(text) if word not in _SAYS_LITTLE and not word.isdigit())
    return [word[:64] for word in sorted(counts, key=lambda word: (len(word) < 2, -counts[word], -len(word)))]
