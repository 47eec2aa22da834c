"""One file's change in git's patch format, byte for byte."""

import base64
import hashlib
import os
import re
import stat
import string
import zlib
from typing import NamedTuple

from terret.agent_runtime.tools.diffing import hunks

# A larger file goes in whole, compressed, like a binary one.
_MAX_TEXT_BYTES = 4 << 20
_LINE_BYTES = 52
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Blob(NamedTuple):
    mode: int
    data: bytes


def file_patch(path: str, old: Blob | None, new: Blob | None) -> bytes:
    """None stands for no file. The patch is empty for a change that git does not record."""
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return file_patch(path, old, None) + file_patch(path, None, new)
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    lines = []
    if old and new:
        lines += [f"old mode {_mode(old)}\n", f"new mode {_mode(new)}\n"] * (_mode(old) != _mode(new))
    elif only := old or new:
        lines.append(f"{'new' if new else 'deleted'} file mode {_mode(only)}\n")
    before, after = (blob.data if blob else b"" for blob in (old, new))
    if before != after:
        lines.append(f"index {_name(old)}..{_name(new)}\n")
        if any(b"\0" in data or len(data) > _MAX_TEXT_BYTES for data in (before, after)):
            lines += ["GIT binary patch\n", *_literal(after)]
        else:
            lines += [f"--- {a if old else '/dev/null'}\n", f"+++ {b if new else '/dev/null'}\n"]
            # In Latin-1 each byte is a character, so any encoding comes through as it is.
            lines += hunks(_LINE.findall(before.decode("latin-1")), _LINE.findall(after.decode("latin-1")), _signed)
    return "".join([f"diff --git {a} {b}\n", *lines]).encode("latin-1") if lines else b""


def _quoted(name: str) -> str:
    raw = os.fsencode(name).decode("latin-1")
    escaped = re.sub(r'[^ -~]|["\\]', lambda found: f"\\{ord(found[0]):03o}", raw)
    return raw if escaped == raw and " " not in raw else f'"{escaped}"'


def _mode(blob: Blob) -> str:
    return "120000" if stat.S_ISLNK(blob.mode) else "100755" if blob.mode & stat.S_IXUSR else "100644"


def _name(blob: Blob | None) -> str:
    if blob is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(blob.data), blob.data), usedforsecurity=False).hexdigest()


def _signed(sign: str, line: str) -> str:
    return sign + line if line.endswith("\n") else f"{sign}{line}\n\\ No newline at end of file\n"


def _literal(data: bytes) -> list[str]:
    """Each line starts with a letter for how many bytes it holds."""
    packed, letters = zlib.compress(data), string.ascii_uppercase + string.ascii_lowercase
    pieces = (packed[start : start + _LINE_BYTES] for start in range(0, len(packed), _LINE_BYTES))
    lines = (f"{letters[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return [f"literal {len(data)}\n", *lines, "\n"]
