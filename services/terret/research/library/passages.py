"""Cuts a text into passages: always at headings and pages, then at paragraphs, and only then inside one."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

# Short paragraphs are joined up to the first. One paragraph stays whole up to the second.
_JOINED, LONGEST = 1200, 2000
_HEADING_CHARACTERS = 200

_LINE = re.compile(r"[^\n\f]*[\n\f]|[^\n\f]+")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"`{3,}(?!.*`)|~{3,}")
# From the best place to break a paragraph to the worst.
_BREAKS = [
    re.compile(r"(?<!\b[A-Z])(?<!\bal|\bvs)(?<!e\.g|i\.e|Fig)[.!?][\"'\u201d)\]]?\s+(?=[^a-z])|[\u3002\uff01\uff1f]"),
    re.compile(r"\n"),
    re.compile(r"\s"),
]


class Cut(NamedTuple):
    start: int
    end: int
    # From 1, or 0 in a text without pages.
    page: int
    # With those that it stands under, as "Setup > Linux".
    heading: str


def cut(text: str) -> list[Cut]:
    """Every character but white space is in exactly one passage."""
    cuts: list[Cut] = []
    # A heading is no passage by itself, so it goes with what follows.
    only_headings = False
    for block, is_heading in _blocks(text):
        for start, end in _pieces(text, block.start, block.end):
            last = cuts[-1] if cuts and cuts[-1].page == block.page else None
            if last and (
                (only_headings and start - last.start <= 2 * _HEADING_CHARACTERS)
                or (not is_heading and end - last.start <= _JOINED)
            ):
                cuts[-1] = Cut(last.start, end, block.page, block.heading)
            else:
                cuts.append(Cut(start, end, block.page, block.heading))
            only_headings = is_heading
    return cuts


def _blocks(text: str) -> Iterator[tuple[Cut, bool]]:
    """Paragraphs and headings, and which of the two each is."""
    page, fence, start, lines = int("\f" in text), "", 0, 0
    headings: dict[int, str] = {}
    path = ""
    for found in _LINE.finditer(text):
        line, level, title = found[0].strip(), 0, ""
        if fence:
            fence = "" if line.startswith(fence) and not line.strip(fence[0]) else fence
        elif opening := _FENCE.match(line[:_HEADING_CHARACTERS]):
            fence = opening[0]
        elif heading := _HEADING.match(found[0]):
            yield Cut(start, found.start(), page, path), False
            start, level, title = found.start(), len(heading[1]), heading[2].strip()
            if title.rstrip("#").endswith(" "):
                title = title.rstrip("#")
        elif lines == 1 and _UNDERLINE.fullmatch(line):
            level, title = 1 if line[0] == "=" else 2, text[start : found.start()]
        if level:
            headings = {above: name for above, name in headings.items() if above < level}
            headings[level] = title.strip()[:_HEADING_CHARACTERS]
            path = " > ".join(headings.values())
        lines += 1
        turns = found[0].endswith("\f")
        if level or turns or not (line or fence):
            yield Cut(start, found.end(), page, path), bool(level)
            start, lines = found.end(), 0
        if turns:
            page, fence = page + 1, ""
    yield Cut(start, len(text), page, path), False


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Of about equal length, so that the last is no scrap, and without white space at their ends."""
    while start < end:
        stop = end
        if end - start > LONGEST:
            size = (end - start) // math.ceil((end - start) / _JOINED)
            stop = _break_near(text, start + size, size // 2)
        piece = text[start:stop]
        if body := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(body)
        start = stop


def _break_near(text: str, place: int, reach: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, place - reach, place + reach)]:
            return min(ends, key=lambda end: abs(end - place))
    return place
