"""How much a skill has to do with a request, from 0 for nothing to about 1. It is no probability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from terret.foundation.vectors.points import Sparse

_KEYWORD_WEIGHT = 0.15
# The share of the gap between a skill and a past request that the nearest such requests close.
_HISTORY_SHARES = 0.5, 0.25, 0.125
_CLOSE = 0.45
# BM25 gives less than this for any one word, however often it occurs.
_MORE_THAN_A_WORD = 2.2
_MOST_OF_THE_WORDS = 0.9
_SOME_OF_THE_WORDS = 0.6


@dataclass(frozen=True)
class Evidence:
    # A cosine. None without embeddings.
    meaning: float | None
    # BM25, where 1 is one mention of a word that no other skill has.
    rare_words: float
    # The same for a request of one word, so that it does not grow with the request.
    keywords: float

    @property
    def relevance(self) -> float:
        if self.meaning is None:
            # About what the two come to together.
            return 3 * _KEYWORD_WEIGHT * self.keywords
        return max(self.meaning, 0) + _KEYWORD_WEIGHT * self.keywords

    def is_close(self, described: bool) -> bool:
        """`described` is whether a word of the request is in the name or description. One in a body may be chance."""
        if self.rare_words > _MORE_THAN_A_WORD and self.keywords >= _MOST_OF_THE_WORDS:
            return True
        if self.meaning is None:
            return described and self.keywords >= _SOME_OF_THE_WORDS
        return self.meaning + _KEYWORD_WEIGHT * min(self.keywords, 1) >= _CLOSE


def weigh(cosines: Sequence[float], past: Sequence[float], bm25: float, request: Sparse, skills: int) -> Evidence:
    """`cosines` are with the whole request and then with any passages. `past` are with its uses, best first."""
    rare_words = bm25 / math.log(1 + (skills - 0.5) / 1.5)
    keywords = rare_words / max(math.hypot(*request.values), 1)
    if not cosines:
        return Evidence(None, rare_words, keywords)
    own = (cosines[0] + max(cosines[1:] or cosines)) / 2
    learned = sum(share * max(cosine - own, 0) for share, cosine in zip(_HISTORY_SHARES, past, strict=False))
    return Evidence(own + learned, rare_words, keywords)
