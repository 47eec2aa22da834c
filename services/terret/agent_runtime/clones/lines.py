"""Merges two versions of a text by lines. It works on bytes, so encodings and line endings stay as they are."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from terret.agent_runtime.tools.diffing import shared_start

Side = Literal["ours", "theirs"]
_OPEN, _BASE, _MIDDLE, _CLOSE = b"<<<<<<< workspace", b"||||||| base", b"=======", b">>>>>>> clone"
_MARKER = re.compile(rb"^(?:<{7} workspace|\|{7} base|={7}|>{7} clone)\r?$", re.MULTILINE)
# Comparing can take quadratic time, so a longer stretch between the first and last difference is one change.
_MAX_COMPARED_LINES = 50_000


class _Hunk(NamedTuple):
    """Replaces the base's lines from `start` to `end`."""

    start: int
    end: int
    lines: list[bytes]
    side: Side


def markers_in(data: bytes) -> int:
    return len(_MARKER.findall(data))


def _hunks(base: list[bytes], new: list[bytes], side: Side) -> Iterator[_Hunk]:
    head = shared_start(base, new)
    tail = shared_start(base[head:][::-1], new[head:][::-1])
    old, new = base[head : len(base) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        yield _Hunk(head, head + len(old), new, side)
        return
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield _Hunk(head + start, head + end, new[first:last], side)


def _version(base: list[bytes], start: int, end: int, group: list[_Hunk], side: Side) -> bytes:
    lines = []
    for hunk in group:
        if hunk.side == side:
            lines += base[start : hunk.start] + hunk.lines
            start = hunk.end
    return b"".join(lines + base[start:end])


def merge(base: bytes, ours: bytes, theirs: bytes, favour: Side | None = None) -> tuple[bytes, bool]:
    """The text, and whether it has conflict markers. As in git, changes that touch each other conflict."""
    old, our_lines, their_lines = (data.splitlines(keepends=True) for data in (base, ours, theirs))
    groups: list[tuple[int, int, list[_Hunk]]] = []
    for hunk in sorted([*_hunks(old, our_lines, "ours"), *_hunks(old, their_lines, "theirs")]):
        if groups and hunk.start <= groups[-1][1]:
            start, end, group = groups.pop()
            group.append(hunk)
            groups.append((start, max(end, hunk.end), group))
        else:
            groups.append((hunk.start, hunk.end, [hunk]))
    newline = b"\r\n" if b"\r\n" in (ours or theirs) else b"\n"
    merged, done, marked = [], 0, False
    for start, end, group in groups:
        merged += old[done:start]
        done, was = end, b"".join(old[start:end])
        our, their = (_version(old, start, end, group, side) for side in ("ours", "theirs"))
        if was in (our, their) or our == their:
            merged.append(their if our == was else our)
        elif favour:
            merged.append(our if favour == "ours" else their)
        else:
            marked = True
            parts = filter(None, (_OPEN, our, _BASE, was, _MIDDLE, their, _CLOSE))
            merged += [part if part.endswith(b"\n") else part + newline for part in parts]
    return b"".join(merged + old[done:]), marked
