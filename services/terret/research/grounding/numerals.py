"""Numbers that are checked by the words around them: those in names, and those in a copied sentence."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from terret.research.grounding.words import tokens

# A number after one of these names a thing, and measures nothing.
LABELS = "type|phase|stage|grade|class|group|level|figure|fig|table|chapter|section|step|part|line|exon|chromosome"
_LETTERS_FIRST = re.compile(rf"(?<![^\W_])(?:([^\W\d_]{{1,30}})[-‐‑]?|({LABELS}) )(\d++(?:\.\d++)?+)(?!/\d)", re.I)
_NUMBER_FIRST = re.compile(r"(?<![\w.,·])(\d+)([A-Z])\w*")
_ANY_NUMBER = re.compile(r"(\d+(?:\.\d+)?)([A-Z]?)")
_SHORTEST_COPY = 5


class Name(NamedTuple):
    written: str
    letters: str
    number: str


def names_in(text: str) -> Iterator[Name]:
    """Such as "IL-6" and "phase 3"."""
    for match in _LETTERS_FIRST.finditer(text):
        yield Name(match[0], (match[1] or match[2]).casefold(), match[3])


def named_numbers(text: str) -> Iterator[Name]:
    """The names whose numbers stand apart, as a figure does: "phase 3" and "3T3"."""
    yield from (name for name in names_in(text) if " " in name.written)
    yield from (Name(match[0], match[2].casefold(), match[1]) for match in _NUMBER_FIRST.finditer(text))


def numbers_for_names(text: str) -> dict[str, set[str]]:
    """Those that can bear such a name out, by the letters that they belong to, if any."""
    before = {match.start(3): match[1] or match[2] for match in _LETTERS_FIRST.finditer(text)}
    numbers: dict[str, set[str]] = {}
    for match in _ANY_NUMBER.finditer(text):
        numbers.setdefault((match[2] or before.get(match.start(), "")).casefold(), set()).add(match[1])
    return numbers


def bears_name(numbers: Mapping[str, set[str]], name: Name) -> bool:
    """Neither "IL-2" nor "chromosome 2" says anything for "type 2", nor does "5 h" for "5T3" beside "3T3"."""
    return name.number in numbers.get(name.letters, numbers.get("", ()))


def miscopied(claim: str, sentence: str) -> list[tuple[str, str]] | None:
    """Each number that differs, with the sentence's own. None unless the claim has the sentence's very words."""
    (shape, claimed), (whole, given) = _shape(claim), _shape(sentence)
    if not claimed or shape.count(" ") <= _SHORTEST_COPY:
        return None
    changes = []
    at = -1
    while (at := whole.find(shape, at + 1)) >= 0:
        theirs = given[whole.count("#", 0, at) :]
        changes.append([pair for pair in zip(claimed, theirs, strict=False) if not _same(*pair)])
    return min(changes, key=len, default=None)


def _shape(text: str) -> tuple[str, list[str]]:
    words = [word for word, _, _ in tokens(text)]
    shape = " ".join("#" if word[-1].isdecimal() else word for word in words)
    return f" {shape} ", [word for word in words if word[-1].isdecimal()]


def _same(claimed: str, given: str) -> bool:
    try:
        rounded = round(float(given.replace(",", "")), len(claimed.partition(".")[2]))
        return float(claimed.replace(",", "")) == rounded
    except ValueError:
        return claimed == given
