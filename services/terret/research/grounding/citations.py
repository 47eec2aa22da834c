"""Reads the citations in an answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_LONGEST_RANGE = 50
_QUOTES = '"“”„«»'
_OPENING = re.compile(r"\[\^?(?:[Ss]ource )?(\d{1,6})")
_BARE = re.compile(r"\[\^?(?:[Ss]ources? )?(\d{1,6}(?: ?[-–,;] ?\d{1,6}){0,50})\](?:\([^\s()]{0,2000}\))?")
_NEXT_QUOTED = re.compile(rf"\[\d{{1,6}} ?: ?[{_QUOTES}]|\n[ \t]*\n|\Z")
_QUOTE_OPENS = re.compile(rf"""[ ]?(?:[:,]\s*\\?[{_QUOTES}'‘]|[ ]?[{_QUOTES}]|(?P<unmarked>:)(?!\d*\]))""")
# A page may follow the quote.
_QUOTE_CLOSES = re.compile(rf"""\\?[{_QUOTES}'’](?:[.,;]?[ ]?(?:pp?\.[ ]?[\d–-]{{1,12}})?)\]""")
_ANOTHER = re.compile(
    rf"[{_QUOTES}] ?[;,] ?(\d{{1,6}}) ?: ?[{_QUOTES}]|[{_QUOTES}][;,] [{_QUOTES}](?=[^{_QUOTES}]{{20}})"
)


@dataclass(frozen=True)
class Cited:
    number: int
    # None in a bare citation.
    quote: str | None
    # Of the whole bracket, which may hold several.
    start: int
    end: int


def read_citation(text: str, start: int, end: int) -> list[Cited]:
    """What the bracket at `start` cites, if anything."""
    if not (opening := _OPENING.match(text, start, end)):
        return []
    if bare := _BARE.match(text, start, end):
        return [Cited(number, None, start, bare.end()) for number in _numbers(bare[1])]
    if not (opens := _QUOTE_OPENS.match(text, opening.end(), end)):
        return []
    number, bound = int(opening[1]), _NEXT_QUOTED.search(text, opens.end(), min(end, opens.end() + 5000))
    assert bound
    closing = re.compile(r"\]") if opens["unmarked"] else _QUOTE_CLOSES
    if not (closes := closing.search(text, opens.end(), bound.start())):
        # It is never closed, but its number still has to be a source's.
        return [Cited(number, None, start, opens.end())]
    first, *rest = _ANOTHER.split(text[opens.end() : closes.start()])
    cited = [Cited(number, first.strip(), start, closes.end())]
    for other, quote in zip(rest[::2], rest[1::2], strict=True):
        cited.append(Cited(int(other or cited[-1].number), quote.strip(), start, closes.end()))
    return cited


def _numbers(listed: str) -> Iterator[int]:
    # An interval, as in "between [0, 1]".
    if re.match(r"0\D", listed):
        return
    for part in re.split("[,;]", listed):
        ends = [int(end) for end in re.split("[-–]", part)]
        yield from range(ends[0], ends[-1] + 1) if 0 < ends[-1] - ends[0] <= _LONGEST_RANGE else ends
