"""Replaces text in a file while keeping every byte that the change is not about.

Any line ending matches any other. A byte-order mark and its encoding are kept, and only ASCII is added to a file whose
encoding is unknown.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence

from terret.agent_runtime.tools.diffing import Opcode, align
from terret.agent_runtime.workspace.text import UNKNOWN, printable, split_lines
from terret.foundation.errors import Kind, TerretError

MAX_REPLACEMENTS = 10_000
_ENDING = re.compile(r"\r\n|\r|\n")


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
    opcodes = align(split_lines(old), split_lines(new))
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
