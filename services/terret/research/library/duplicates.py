"""Says whether two texts are one document, and gives the marks by which likely pairs find each other.

Two are one if they share 85% of their three-word sequences, unless a figure or a name stands in the place of another or
one has a negation more. With the same DOI, arXiv id or URL, less is enough: the same title, or the longer holding 60%
of the shorter. A file needs more than a record does. Texts whose DOIs or arXiv ids differ are never one.
"""

import re
import zlib
from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from terret.foundation.unicode_forms import normalized
from terret.research.library import identifiers
from terret.research.library.model import Incoming, digest
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_FILE, Work

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A figure keeps its sign and its points. Chinese and Japanese count by character.
_WORD = re.compile(
    r"(?<!\w)[-+\u2212<>]?\d+(?:[.,:]\d+)*\w*|[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"
)
_NEGATIONS = frozenset({"not", "no", "never", "none", "neither", "nor", "without", "cannot", "t"})
_SHINGLE_WORDS = 3
# The share of their shingles that near-identical texts have in common.
_NEAR = 0.85
# MinHash. Texts that are just near enough share a band 997 times in 1,000.
_BANDS, _ROWS = 8, 4
# The share of the shorter text that the longer holds, where they are an abstract and its paper or two versions.
_CONTAINED = 0.6


def words(text: str) -> list[str]:
    return _WORD.findall(normalized("NFKC", text))


def folded(text: str) -> list[str]:
    return words(text.casefold())


class Likeness:
    """What is compared of a text."""

    def __init__(self, incoming: Incoming) -> None:
        self._text, self._work, self._is_file = incoming.text, incoming.work, incoming.kind == DOCUMENT_KIND_FILE

    def marks(self, owner: str) -> list[int]:
        import numpy as np

        names = [f"{kind} {name}" for kind, name in _names(self._work).items()]
        names.append(f"text {' '.join(self._folded) or self._text}")
        least, values = [], self._shingles
        for _ in range(_BANDS * _ROWS if len(values) else 0):
            values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
            least.append(int(values.min()))
        names += [f"band {least[first : first + _ROWS]}" for first in range(0, len(least), _ROWS)]
        return [*{int.from_bytes(digest(owner, name)[:8], signed=True) for name in names}]

    def is_same(self, other: "Likeness") -> bool:
        import numpy as np

        ours, theirs = _names(self._work), _names(other._work)
        shared = {kind for kind, name in ours.items() if theirs.get(kind) == name}
        if not shared & {"doi", "arxiv"} and any(kind in ours and kind in theirs for kind in ("doi", "arxiv")):
            return False
        if self._text == other._text:
            return True
        title = folded(self._work.title)
        same_title = bool(title) and title == folded(other._work.title)
        files = self._is_file + other._is_file
        # An index or a feed says which work it means, though a feed may give all its items one link.
        if (shared - {"url"} and not files) or (shared and same_title and files < 2):
            return True
        common = len(np.intersect1d(self._shingles, other._shingles, assume_unique=True))
        fewer, more = sorted((len(self._shingles), len(other._shingles)))
        if not common:
            return False
        # A file may only cite the identifier that was found in it, so its text must bear that out.
        if shared and common >= _CONTAINED * fewer and (files < 2 or 2 * fewer <= more):
            return True
        enough = _CONTAINED if shared else _NEAR
        return common >= enough * (fewer + more - common) and not self._says_otherwise(other)

    def _says_otherwise(self, other: "Likeness") -> bool:
        """Two fillings of one template: a figure or a name stands in the place of another, or a "not" is added."""
        ours, theirs = self._particulars, other._particulars
        negations = [sum(word in _NEGATIONS for word in each._folded) for each in (self, other)]
        return bool(ours - theirs and theirs - ours) or negations[0] != negations[1]

    @cached_property
    def _folded(self) -> list[str]:
        return folded(self._text)

    @cached_property
    def _particulars(self) -> Counter[str]:
        """A figure counts with the word before it, so that two which change places are noticed."""
        found: Counter[str] = Counter()
        for before, word in pairwise(["", *words(self._text)]):
            if not word.isalpha():
                found[f"{before} {word}".casefold()] += 1
            elif word[0].isupper():
                found[word.casefold()] += 1
        return found

    @cached_property
    def _shingles(self) -> "NDArray[np.uint64]":
        import numpy as np

        hashes = np.array([zlib.crc32(word.encode()) for word in self._folded], np.uint64)
        count = max(len(hashes) - _SHINGLE_WORDS + 1, min(len(hashes), 1))
        shingles = np.zeros(count, np.uint64)
        for shift in range(min(_SHINGLE_WORDS, len(hashes))):
            shingles = shingles * np.uint64(0x100000001B3) + hashes[shift : shift + count]
        return np.unique(shingles)


def joined(works: list[Work]) -> Work:
    """Each field from the first that has it, and every notice."""
    whole = Work()
    for work in reversed(works):
        if work.authors:
            del whole.authors[:]
        whole.MergeFrom(work)
    notices = {(notice.kind, notice.doi): notice for work in reversed(works) for notice in work.notices}
    del whole.notices[:]
    whole.notices.extend(notices.values())
    return whole


def _names(work: Work) -> dict[str, str]:
    names = {"doi": work.doi, "arxiv": work.arxiv_id, "url": identifiers.url(work.url)}
    return {kind: name for kind, name in names.items() if name}
