"""Turns text into BM25 weights of stemmed words, with Qdrant's own tokenizer.

Words are stemmed as English, without letter case or accents. `read_csv` and `parseHTTPHeader` match by their parts, and
Chinese, Japanese, Korean and Thai by pairs of characters.
"""

import math
import re
from collections import defaultdict
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from terret.foundation.unicode_forms import normalized
from terret.foundation.vectors.points import Sparse

if TYPE_CHECKING:
    from qdrant_edge import Bm25

# One with a capital after its first letter.
_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]*+[A-Z][A-Za-z0-9]*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: spaces do not set their words apart.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_LONGEST_WORD = 64
# BM25's usual constants: how soon repeats of a word stop counting, and how much a text's length counts against it.
_K1, _B = 1.2, 0.75


class Field(NamedTuple):
    text: str
    # What one word in it counts for.
    weight: float
    # In such a field, without stop words.
    usual_words: int


def spaced(name: str) -> str:
    """`pdf-tools`, `pdf_tools` and `PDFTools` as two words."""
    return _HUMP.sub(" ", name).replace("-", " ").replace("_", " ")


def of_query(text: str) -> Sparse:
    """A word that a long request comes back to says more of its subject."""
    counts = _counts(text)
    return Sparse([*counts], [1 + math.log(count) for count in counts.values()])


def of_document(*fields: Field) -> Sparse:
    """BM25F. Lengths are compared with fixed ones, so that a vector never depends on the other documents."""
    weighed: defaultdict[int, float] = defaultdict(float)
    for text, weight, usual_words in fields:
        counts = _counts(text)
        length = 1 - _B + _B * sum(counts.values()) / usual_words
        for word, count in counts.items():
            weighed[word] += weight * count / length
    return Sparse([*weighed], [count * (_K1 + 1) / (count + _K1) for count in weighed.values()])


def _counts(text: str) -> dict[int, int]:
    """By the hash of each word's stem. An identifier counts whole and in parts, and unspaced text by pairs."""
    text = normalized("NFKC", text)
    text = _WORD.sub(lambda word: f"{word[0]} {spaced(word[0])}" if _HUMP.search(word[0]) else word[0], text)
    text = _UNSPACED.sub(lambda run: f" {' '.join(map(''.join, pairwise(run[0]))) or run[0]} ", text)
    vector = _counter().embed_document(text)
    return dict(zip(vector.indices, map(round, vector.values), strict=True))


@cache
def _counter() -> "Bm25":
    from qdrant_edge import Bm25, Bm25Config

    # With these constants, a word's weight is its count.
    return Bm25(Bm25Config(k=1e9, b=0, ascii_folding=True, max_token_len=_LONGEST_WORD))
