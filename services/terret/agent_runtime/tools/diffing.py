"""Aligns two texts by lines, and shows their difference as a unified diff."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from terret.agent_runtime.workspace.text import printable, split_lines

MAX_DIFF_CHARACTERS = 100_000
# Aligning lines costs up to the square of their number. A longer stretch is shown as replaced whole.
_MAX_ALIGNED_LINES = 4000
_CONTEXT = 3
Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]


def shared_start(a: Sequence[object], b: Sequence[object]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def align(a: list[str], b: list[str]) -> list[Opcode]:
    head = shared_start(a, b)
    tail = shared_start(a[head:][::-1], b[head:][::-1])
    a_end, b_end = len(a) - tail, len(b) - tail
    middle: list[Opcode] = [("replace", 0, a_end - head, 0, b_end - head)]
    if max(a_end, b_end) - head <= _MAX_ALIGNED_LINES:
        middle = list(SequenceMatcher(None, a[head:a_end], b[head:b_end]).get_opcodes())
    elif a_end == b_end:
        middle = _line_by_line(a[head:a_end], b[head:b_end])
    opcodes: list[Opcode] = [
        ("equal", 0, head, 0, head),
        *((tag, i1 + head, i2 + head, j1 + head, j2 + head) for tag, i1, i2, j1, j2 in middle),
        ("equal", a_end, len(a), b_end, len(b)),
    ]
    return [opcode for opcode in opcodes if opcode[1] < opcode[2] or opcode[3] < opcode[4]]


def _line_by_line(a: list[str], b: list[str]) -> list[Opcode]:
    flags = "".join("=" if x == y else "x" for x, y in zip(a, b, strict=True))
    return [
        ("equal" if run[0][0] == "=" else "replace", *run.span(), *run.span()) for run in re.finditer("=+|x+", flags)
    ]


class _Aligned(SequenceMatcher[str]):
    """Borrows difflib's grouping into hunks."""

    def __init__(self, opcodes: list[Opcode]) -> None:
        self._opcodes = opcodes

    def get_opcodes(self) -> list[Opcode]:
        return self._opcodes


def unified_diff(path: str, before: str | None, after: str, limit: int = MAX_DIFF_CHARACTERS) -> str:
    """`before` is None for a new file."""
    a, b = split_lines(before or ""), split_lines(after)
    lines = ["--- /dev/null\n" if before is None else f"--- a/{path}\n", f"+++ b/{path}\n"]
    diff = printable("".join([*lines, *hunks(a, b, _diff_line)]))
    if len(diff) <= limit:
        return diff
    rest = len(diff) - limit
    return f"{diff[:limit]}\n[The diff goes on for {rest:,} characters. The call's arguments hold it all.]\n"


def hunks(a: list[str], b: list[str], signed: Callable[[str, str], str]) -> Iterator[str]:
    """The lines of a unified diff, after its header. `signed` writes one, given its sign."""
    for hunk in _Aligned(align(a, b)).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n"
        for tag, i1, i2, j1, j2 in hunk:
            yield from (signed(" " if tag == "equal" else "-", line) for line in a[i1:i2])
            if tag != "equal":
                yield from (signed("+", line) for line in b[j1:j2])


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _diff_line(sign: str, line: str) -> str:
    bare = line.rstrip("\r\n")
    return f"{sign}{bare}\n" + ("\\ No newline at end of file\n" if bare == line else "")
