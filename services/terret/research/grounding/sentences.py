"""Where sentences end."""

import re
from collections.abc import Iterator

# Stands for each character of a citation, so that its quote ends no sentence and every offset stays.
CITED = "\ue000"

_END = re.compile(
    rf"""(?<![.!?])(?P<stop>[.!?]++)["'”’)*_]*+(?:[ \n]*+{CITED}++(?:[,;](?=[ ]?{CITED})|\.)?)*+(?=\s|\Z|(?<={CITED})\w)
    |[。！？](?:[ ]?{CITED}++)*+""",
    re.X,
)
_LAST_WORD = re.compile(r"[\w.]*\Z")
_NEXT = re.compile(r"\s*+(\S{0,12})")
_NEVER_LAST = {"e.g", "i.e", "vs", "cf", "approx", "ca", "dr", "mr", "mrs", "prof", "st", "viz", "incl", "resp"}
# These end a sentence only before a capital.
_OFTEN_INSIDE = {"al", "etc", "fig", "figs", "no", "eq", "vol", "pp", "p", "ch", "sec", "ref", "inc", "ltd", "co"}
_OFTEN_INSIDE |= {"jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "sept", "oct", "nov", "dec", "sp", "spp"}
_OPENERS = {"The", "This", "These", "That", "It", "They", "We", "In", "A", "An", "But", "However,", "There", "Its"}


def sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans of the sentences in that stretch. A citation after a full stop goes with the sentence before it."""
    for found in _END.finditer(text, start, end):
        if _ends(text, found, end):
            yield from _trimmed(text, start, found.end())
            start = found.end()
    yield from _trimmed(text, start, end)


def _ends(text: str, found: re.Match[str], end: int) -> bool:
    if not found["stop"] or CITED in found[0]:
        return True
    before = text[max(found.start() - 10, 0) : found.start()]
    last, after = _LAST_WORD.search(before), _NEXT.match(text, found.end(), end)
    assert last and after
    word, following = last[0], after[1]
    if found["stop"] == "." and word:
        if word.lower() in _NEVER_LAST or word == "Ms":
            return False
        if word.lower() in _OFTEN_INSIDE:
            return following[:1].isupper()
        # An initial, as in "E. coli" and "U.S. Army", or the end of "vitamin D".
        if re.fullmatch(r"[A-Z]|(?:[A-Za-z]\.)+[A-Za-z]", word):
            return following in _OPENERS
    # "mRNA" and "p53" begin sentences.
    return not (following.isalpha() and following.islower())


def _trimmed(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    piece = text[start:end]
    if piece.strip():
        yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
