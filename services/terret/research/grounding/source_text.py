"""A source's text, indexed once, so that what a claim costs does not grow with its source."""

import heapq
import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice, pairwise

from terret.research.grounding.figures import Figure, figures_in
from terret.research.grounding.numerals import names_in, numbers_for_names
from terret.research.grounding.sentences import sentences
from terret.research.grounding.words import negates, stem, tokens, topics

SHORTEST_QUOTE = 4
_LONGEST_SENTENCE = 800
# In words: what an ellipsis may leave out.
_LONGEST_GAP = 300
# These bound the work in a text that repeats itself: the places of a quote's rarest word that are tried, the matches
# of its first piece that are followed, and the places past which a word says nothing of a sentence's subject.
_MOST_TRIES = 10_000
_MOST_MATCHES = 50
_MOST_PLACES = 1000
_BREAK = re.compile(r"\n(?=[ \t\r]*(?:\n|[-*+] |\||#|\d{1,3}[.)] ))|\f")
# Thin spaces stay, since they group digits.
_SPACES = re.compile(r"[ \t\r\n\xa0]+")
_ELLIPSIS = re.compile(r"\.\.\.|…|\. \. \.")

Span = tuple[int, int]


class QuoteFault(Exception):
    """Its message ends the sentence "The quote ..."."""

    def __init__(self, message: str, *, short: bool = False) -> None:
        super().__init__(message)
        self.short = short


class SourceText:
    def __init__(self, text: str) -> None:
        self.text = text
        self._words: list[str] = []
        self._starts, self._ends = array("i"), array("i")
        self._places: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))
        for place, (word, start, end) in enumerate(tokens(text)):
            self._words.append(word)
            self._starts.append(start)
            self._ends.append(end)
            self._places[stem(word)].append(place)
        self.sentences = list(_sentences(text))
        self._sentence_starts = [start for start, _ in self.sentences]
        self._figures: dict[int, list[Figure]] = {}
        self._topics: dict[int, set[str]] = {}

    def find(self, quote: str) -> list[Span]:
        """Where each piece of the quote is, between its ellipses. Raises QuoteFault."""
        pieces = [words for part in _ELLIPSIS.split(quote) if (words := [word for word, _, _ in tokens(part)])]
        if not pieces:
            raise QuoteFault("is empty", short=True)
        fault = QuoteFault("is not in the source word for word")
        for first in islice(self._occurrences(pieces[0]), _MOST_MATCHES):
            if not (found := self._follow(first, pieces)):
                continue
            spans = [(self._starts[start], self._ends[end - 1]) for start, end in found]
            if any(self._hides_negation(one[1], other[0]) for one, other in pairwise(found)):
                fault = QuoteFault("leaves out a negation at its ellipsis")
            elif self._too_short(pieces, spans[0]):
                fault = QuoteFault(f"is too short to show anything: give {SHORTEST_QUOTE} words or more", short=True)
            else:
                return spans
        raise fault

    def _occurrences(self, words: list[str]) -> Iterator[int]:
        places = [self._places.get(stem(word), ()) for word in words]
        rarest = min(range(len(words)), key=lambda index: len(places[index]))
        for place in places[rarest][:_MOST_TRIES]:
            if (start := place - rarest) >= 0 and self._has(start, words):
                yield start

    def _has(self, start: int, words: list[str]) -> bool:
        return self._words[start] == words[0] and self._words[start : start + len(words)] == words

    def _follow(self, first: int, pieces: list[list[str]]) -> list[Span] | None:
        found = [(first, first + len(pieces[0]))]
        for words in pieces[1:]:
            reach = range(found[-1][1], min(found[-1][1] + _LONGEST_GAP, len(self._words)))
            if (start := next((start for start in reach if self._has(start, words)), None)) is None:
                return None
            found.append((start, start + len(words)))
        return found

    def _hides_negation(self, start: int, end: int) -> bool:
        """Whole sentences may be left out, whatever they say."""
        quoted = self.sentence_at(self._starts[start - 1]), self.sentence_at(self._starts[end])
        gap = range(start, end)
        return any(negates(self._words[at]) and self.sentence_at(self._starts[at]) in quoted for at in gap)

    def _too_short(self, pieces: list[list[str]], first: Span) -> bool:
        if len(pieces) > 1:
            return sum(map(len, pieces)) < SHORTEST_QUOTE or min(map(len, pieces)) < 2
        if len(pieces[0]) >= SHORTEST_QUOTE:
            return False
        # A whole sentence or line, such as "port = 8143", is all that there is to quote.
        start, end = self.sentences[self.sentence_at(first[0])]
        around = self.text[start : first[0]].rpartition("\n")[2] + self.text[first[1] : end].partition("\n")[0]
        return len(pieces[0]) < 2 or any(tokens(around))

    def sentence_at(self, offset: int) -> int:
        return max(bisect_right(self._sentence_starts, offset) - 1, 0)

    def sentences_in(self, span: Span) -> range:
        return range(self.sentence_at(span[0]), self.sentence_at(span[1] - 1) + 1)

    def sentence(self, number: int) -> str:
        start, end = self.sentences[number]
        return self.text[start:end]

    def figures(self, number: int) -> list[Figure]:
        if number not in self._figures:
            self._figures[number] = figures_in(re.sub(r"\*\*|`", "", _SPACES.sub(" ", self.sentence(number))))
        return self._figures[number]

    def topics(self, number: int) -> set[str]:
        if number not in self._topics:
            self._topics[number] = topics(self.sentence(number))
        return self._topics[number]

    @cached_property
    def names(self) -> dict[str, dict[str, str]]:
        """As they are written, by their letters and then their number."""
        names: dict[str, dict[str, str]] = {}
        for name in names_in(self.text):
            names.setdefault(name.letters, {})[name.number] = name.written
        return names

    @cached_property
    def numbers_for_names(self) -> dict[str, set[str]]:
        return numbers_for_names(self.text)

    def says(self, *words: str) -> bool:
        return next(self._occurrences(list(words)), None) is not None

    def closest(self, claim: str, most: int) -> list[int]:
        """The sentences that share the most of the claim's rarer words, best first."""
        scores: defaultdict[int, float] = defaultdict(float)
        for topic in topics(claim):
            places = self._places.get(topic, ())
            if len(places) <= _MOST_PLACES:
                for number in {bisect_left(self._sentence_starts, self._starts[at] + 1) - 1 for at in places}:
                    scores[number] += math.log(1 + len(self.sentences) / len(places))
        best = heapq.nlargest(most, scores, key=lambda number: (round(scores[number], 6), number))
        return [number for number in best if scores[number] >= scores[best[0]] / 3]


def _sentences(text: str) -> Iterator[Span]:
    for block in pairwise([0, *(found.end() for found in _BREAK.finditer(text)), len(text)]):
        for start, end in sentences(text, *block):
            # Code and logs have no full stops.
            while end - start > _LONGEST_SENTENCE:
                middle, limit = start + _LONGEST_SENTENCE // 4, start + _LONGEST_SENTENCE
                cuts = (text.rfind(mark, middle, limit) for mark in ("\n", "; ", " "))
                cut = next((cut + 1 for cut in cuts if cut > 0), limit)
                yield start, cut
                start = cut
            yield start, end
