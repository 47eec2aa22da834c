"""How much each of some memories has to do with a message. A score is no probability."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from terret.foundation.embeddings import DIMENSIONS
from terret.foundation.vectors import keywords
from terret.research.memory import statements

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A score is a cosine, plus this much of the share of words in common.
_WORDS = 0.3
# Below this, a memory is merely the nearest there is.
FLOOR = 0.34
# Stands in for the cosine of a text that has no vector, so that it passes the floor with two fifths of the words.
_UNKNOWN_COSINE = 0.22


class Features:
    """What follows from a version's text, and so is kept from one revision to the next."""

    def __init__(self, text: str, subject: str) -> None:
        self._text = text
        self.indexed = f"{subject}: {text}" if subject else text
        self.vector: bytes | None = None

    @cached_property
    def gist(self) -> str:
        return statements.gist(self._text)

    @cached_property
    def slots(self) -> frozenset[str]:
        return statements.slots(self._text)

    @cached_property
    def words(self) -> list[int]:
        return keywords.of_query(self.indexed).indices


class Ranking:
    """Words are rare or common among these memories alone, so no score tells of any other."""

    def __init__(self, features: Sequence[Features]) -> None:
        import numpy as np

        self._features = features
        places: defaultdict[int, list[int]] = defaultdict(list)
        for place, each in enumerate(features):
            for word in each.words:
                places[word].append(place)
        self._places = dict(places)
        self._weights = {word: self._rarity(len(found)) for word, found in places.items()}
        self._totals = np.array([sum(self._weights[word] for word in each.words) or 1 for each in features])
        self._matrix = np.zeros((len(features), DIMENSIONS), np.float32)
        self._lacking = list(range(len(features)))

    def _rarity(self, holders: int) -> float:
        """1 for a word that at most one memory has."""
        size = len(self._features) + 10
        return math.log(1 + size / max(holders, 1)) / math.log(1 + size)

    def best(self, query: str, vector: "NDArray[np.float32] | None") -> list[tuple[int, float]]:
        """The place and score of each that reaches the floor, best first."""
        import numpy as np

        words, common = keywords.of_query(query).indices, np.zeros(len(self._features))
        for word in words:
            if word in self._places:
                common[self._places[word]] += self._weights[word]
        # Of the shorter text, so that neither a long message nor a long memory hides a match.
        shares = common / np.minimum(self._totals, sum(self._weights.get(word, 1) for word in words) or 1)
        cosines = np.full(len(self._features), _UNKNOWN_COSINE)
        if vector is not None:
            self._take_vectors()
            # Not `@`, which would wake a pool of threads.
            cosines = np.einsum("ij,j->i", self._matrix, vector)
            cosines[self._lacking] = _UNKNOWN_COSINE
        # A text with all of a search's words is found, whatever it means.
        scores = np.maximum(cosines + _WORDS * shares, np.where(shares > 0.999, FLOOR, 0))
        passing = np.flatnonzero(scores >= FLOOR)
        return [(int(place), float(scores[place])) for place in passing[np.argsort(-scores[passing], kind="stable")]]

    def _take_vectors(self) -> None:
        import numpy as np

        for place in self._lacking:
            if packed := self._features[place].vector:
                self._matrix[place] = np.frombuffer(packed, np.float32)
        self._lacking = [place for place in self._lacking if not self._features[place].vector]
