"""How skills and requests become keywords and embeddings."""

import asyncio
import math
import re
from collections.abc import Sequence

from terret.foundation.embeddings import Embedder
from terret.foundation.vectors import keywords
from terret.foundation.vectors.keywords import Field
from terret.foundation.vectors.points import Dense, Sparse

MAX_TOKENS = 256
# Of a longer request, the start and the end are read.
MAX_REQUEST_CHARACTERS = 20_000

# Where a body says what it is for. The rest is found by keyword.
OPENING_CHARACTERS = 600
_PASSAGE_WORDS = 60
_MAX_PASSAGES = 8
_LATIN_WORD = re.compile("[A-Za-z\u00c0-\u024f]+")
_LONGEST_WORD = 64


def skill_words(name: str, description: str, body: str) -> Sparse:
    return keywords.of_document(Field(f"{name} {description}", 3, 40), Field(body, 1, 800))


async def skill_meaning(embedder: Embedder, name: str, description: str, body: str) -> Dense:
    """The two are embedded apart, or the body would drown the description, which is written to be matched."""
    texts = f"{keywords.spaced(name)}: {description}", " ".join(body[:OPENING_CHARACTERS].split())
    return mean([await _embed(embedder, text) for text in texts if text])


def shortened(request: str) -> str:
    half = MAX_REQUEST_CHARACTERS // 2
    return request if len(request) <= 2 * half else f"{request[: half - 1]} {request[-half:]}"


def is_readable(text: str) -> bool:
    """The model knows only the Latin script. To it, any two texts in another are much alike."""
    latin = sum(len(word) for word in _LATIN_WORD.findall(text) if len(word) <= _LONGEST_WORD)
    return 2 * latin > sum(map(str.isalpha, text))


async def passages(embedder: Embedder, request: str) -> list[Dense]:
    """A whole task has several parts, and a skill may be for one of them. The model also reads short texts best."""
    words = request.split() or [""]
    size = math.ceil(len(words) / max(1, min(_MAX_PASSAGES, round(len(words) / _PASSAGE_WORDS))))
    texts = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    return await asyncio.gather(*(_embed(embedder, text) for text in texts))


def mean(vectors: Sequence[Dense]) -> Dense:
    if len(vectors) == 1:
        return vectors[0]
    total = [sum(column) for column in zip(*vectors, strict=True)]
    size = math.hypot(*total)
    return [value / size for value in total]


async def _embed(embedder: Embedder, text: str) -> Dense:
    """Only for an embedder that has a name."""
    vector = await embedder.embed(text)
    assert vector is not None
    return list(vector.tolist())
