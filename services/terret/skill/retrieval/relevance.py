"""How much a skill has to do with a request, from 0 for nothing to about 1. It is no probability.

It is the cosine of the request and the skill, raised towards that of the three nearest past requests that the skill
served, plus a share of the BM25 score: 0.5 for a request of one word, falling to 0.1 for a long one. A word's rarity is
counted among the skills that the user sees, so other users' libraries change nothing.

The weights were chosen with the SkillsBench queries and 4,000 of the ToolE queries in view. The thresholds for `close`
come from those and a model-written list of small talk.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from terret.foundation.vectors.points import Sparse

# The share of the gap between a skill and a past request that the nearest such requests close.
_HISTORY_SHARES = 0.5, 0.25, 0.125
_CLOSE = 0.45
_CLOSE_BY_KEYWORDS = 0.15
_SAME_REQUEST = 0.65
# BM25 gives less than this for any one word, however often it occurs.
_MORE_THAN_A_WORD = 2.2
_MOST_OF_THE_WORDS = 0.9
_SOME_OF_THE_WORDS = 0.6


class Evidence(NamedTuple):
    relevance: float
    # It is about the request, and not merely the nearest there is.
    close: bool
    # It is so if its name or description has a word of the request. One word in a body may be there by chance.
    close_if_described: bool


def weigh(cosines: Sequence[float], past: Sequence[float], bm25: float, request: Sparse, skills: int) -> Evidence:
    """`cosines` are with the whole request and then with any passages. `past` are with its uses, best first."""
    # 1 is one mention of a word that no other skill has, whatever the size of the library.
    rare_words = bm25 / math.log(1 + (skills - 0.5) / 1.5)
    # Scaled as a cosine is, so that it does not grow with the request.
    keywords = rare_words / max(math.hypot(*request.values), 1)
    several_words = rare_words > _MORE_THAN_A_WORD
    quoted = several_words and keywords >= _MOST_OF_THE_WORDS
    if not cosines:
        return Evidence(_CLOSE * keywords, quoted, keywords >= _SOME_OF_THE_WORDS)
    own = (cosines[0] + max(cosines[1:] or cosines)) / 2
    learned = sum(share * max(cosine - own, 0) for share, cosine in zip(_HISTORY_SHARES, past, strict=False))
    meaning = max(own + learned, 0)
    nearly = meaning + _CLOSE_BY_KEYWORDS * min(keywords, 1) >= _CLOSE
    close = quoted or meaning >= _CLOSE or (nearly and several_words) or max(past, default=0) >= _SAME_REQUEST
    # Someone who gives only a word or two is searching by keyword.
    return Evidence(meaning + (0.1 + 0.4 / max(len(request.indices), 1)) * keywords, close, nearly)
