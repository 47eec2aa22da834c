"""Replaces text in a file while keeping every byte that the change is not about, and shows a change as a diff.

Any line ending matches any other. A byte-order mark and its encoding are kept, and only ASCII is added to a file whose
encoding is unknown.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from terret.agent_runtime.workspace.text import UNKNOWN, printable, split_lines
from terret.foundation.errors import Kind, TerretError

MAX_REPLACEMENTS = 10_000
MAX_DIFF_CHARACTERS = 100_000
# Aligning lines costs up to the square of their number. A longer stretch is shown as replaced whole.
_MAX_ALIGNED_LINES = 4000
_CONTEXT = 3
_ENDING = re.compile(r"\r\n|\r|\n")

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]


def _plain(text: str) -> str:
    """Text as it is matched: one kind of line ending, and undecodable bytes as the model sees them."""
    return printable(text).replace("\r\n", "\n").replace("\r", "\n")


def replace(text: str, old: str, new: str, everywhere: bool, path: str) -> tuple[str, int]:
    """Gives the changed text and the number of replacements."""
    view, old, new = _plain(text), _plain(old), _plain(new)
    if old == new:
        raise TerretError(Kind.INVALID, "`old` and `new` are the same, line endings aside, so nothing would change.")
    _check_encodable(text, old, new, path)
    starts = _find(view, old, everywhere, path)
    # Where the view is a character shorter than the text.
    shortened = [match.start() - count for count, match in enumerate(re.finditer("\r\n", text))]
    endings = [match.start() for match in re.finditer("\n", view)]
    opcodes = _align(split_lines(old), split_lines(new))
    pieces, done = [], 0
    for start in starts:
        begin, end = (at + bisect_left(shortened, at) for at in (start, start + len(old)))
        # New lines end as the line that the match starts in does, or else as the last line before it.
        near = endings[min(bisect_left(endings, start), len(endings) - 1)] if endings else 0
        ending = _ENDING.match(text, near + bisect_left(shortened, near))
        pieces += [text[done:begin], _rewrite(text[begin:end], new, opcodes, ending[0] if ending else "\n", path)]
        done = end
    return "".join([*pieces, text[done:]]), len(starts)


def with_endings_of(before: str, text: str) -> str:
    """Models write LF whatever they read, so text with only that takes the one ending that the file had."""
    endings = set(_ENDING.findall(before))
    return text.replace("\n", endings.pop()) if len(endings) == 1 and "\r" not in text else text


def _check_encodable(text: str, old: str, new: str, path: str) -> None:
    added = {character for character in new if not character.isascii()} - set(old)
    if added and printable(text) != text and not re.search("[^\0-\x7f\ud800-\udfff]", text):
        raise TerretError(
            Kind.INVALID,
            f"{path} is not UTF-8 and does not name its encoding, so {min(added)!r} cannot be saved in it. "
            "Keep to ASCII, or convert the file with iconv first.",
        )


def _find(view: str, old: str, everywhere: bool, path: str) -> list[int]:
    starts: list[int] = []
    at = view.find(old)
    while at >= 0 and len(starts) <= (MAX_REPLACEMENTS if everywhere else 10):
        starts.append(at)
        # Matches that overlap are ambiguous too.
        at = view.find(old, at + (len(old) if everywhere else 1))
    if not starts:
        raise TerretError(Kind.INVALID, f"`old` was not found in {path}. {_nearest(view, old)}")
    if len(starts) > MAX_REPLACEMENTS:
        raise TerretError(Kind.TOO_LARGE, f"`old` occurs over {MAX_REPLACEMENTS:,} times. Use a shell command.")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(view.count("\n", 0, start) + 1) for start in starts[:10])
        raise TerretError(
            Kind.INVALID,
            f"`old` occurs {max(view.count(old), len(starts))} times in {path}, at lines {lines}"
            f"{' and later' if len(starts) > 10 else ''}. Include more of the text around it, or set replace_all.",
        )
    return starts


def _nearest(view: str, old: str) -> str:
    """Says where a failed match came closest. It gives line numbers only, since the file may be secret."""
    lines, wanted = (["".join(line.split()) for line in text.split("\n")] for text in (view, old.strip()))
    squeezed = "\n".join(lines)
    if any(wanted) and (at := squeezed.find("\n".join(wanted))) >= 0:
        line = squeezed.count("\n", 0, at) + 1
        return f"The text at line {line} differs from it only in spaces or tabs. Copy it exactly."
    if wanted[0] and wanted[0] in lines:
        return f"Its first line is at line {lines.index(wanted[0]) + 1}, but what follows differs. Read it again."
    return "Read the file again, and copy the text exactly."


def _rewrite(matched: str, new: str, opcodes: Sequence[Opcode], ending: str, path: str) -> str:
    """`new`, with the original bytes of the lines that it keeps and the endings of the lines that it replaces."""
    before, after = split_lines(matched), split_lines(new)
    pieces = []
    for tag, i1, i2, j1, j2 in opcodes:
        if tag == "equal":
            pieces += before[i1:i2]
            continue
        block = []
        for offset, line in enumerate(after[j1:j2]):
            peer = _ENDING.search(before[max(min(i1 + offset, i2 - 1), 0)])
            block.append(line.replace("\n", peer[0] if peer else ending))
        pieces.append(_restore_unknown("".join(before[i1:i2]), "".join(block), path))
    return "".join(pieces)


def _restore_unknown(before: str, after: str, path: str) -> str:
    """Puts back the bytes that the model could only copy as U+FFFD."""
    if UNKNOWN not in after or printable(before) == before:
        return after
    originals = re.findall("[\ud800-\udfff\ufffd]", before)
    if len(originals) != after.count(UNKNOWN):
        raise TerretError(
            Kind.INVALID,
            f"Each {UNKNOWN} in {path} stands for a byte that is not UTF-8, and it is unclear which of them `new` "
            "keeps. Make a smaller edit that keeps all of them or none.",
        )
    return "".join(part + original for part, original in zip(after.split(UNKNOWN), [*originals, ""], strict=True))


def _shared_start(a: list[str], b: list[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _align(a: list[str], b: list[str]) -> list[Opcode]:
    head = _shared_start(a, b)
    tail = _shared_start(a[head:][::-1], b[head:][::-1])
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
    for hunk in _Aligned(_align(a, b)).get_grouped_opcodes(_CONTEXT):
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
