"""A file's bytes as text, in a form that turns back into the very same bytes."""

import codecs
import hashlib
import re
from dataclasses import dataclass

from terret.foundation.errors import Kind, TerretError

# The UTF-32 marks come first, since one of them starts with a UTF-16 mark.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (b"", "utf-8"),
)
_UNDECODED = re.compile("[\ud800-\udfff]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
UNKNOWN = "\ufffd"


@dataclass(frozen=True)
class Content:
    # Bytes that are not valid in the encoding are kept as lone surrogates.
    text: str
    mark: bytes = b""
    encoding: str = "utf-8"

    def encode(self, text: str) -> bytes:
        """Other text, saved the way this was."""
        return self.mark + text.encode(self.encoding, _errors(self.encoding))


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def decode(data: bytes, path: str) -> Content:
    mark, encoding = next(pair for pair in _MARKS if data.startswith(pair[0]))
    binary = TerretError(Kind.INVALID, f"{path} is a binary file, not text. Use a shell command to look into it.")
    try:
        text = data[len(mark) :].decode(encoding, _errors(encoding))
    except UnicodeDecodeError:
        raise binary from None
    if "\0" in text:
        raise binary
    return Content(text, mark, encoding)


def printable(text: str) -> str:
    """Puts one U+FFFD for each byte that could not be decoded, in a file or in a file's name."""
    return text if text.isascii() else _UNDECODED.sub(UNKNOWN, text)


def split_lines(text: str) -> list[str]:
    """Lines with their endings. Unlike `str.splitlines`, a form feed or U+2028 ends no line."""
    return _LINE.findall(text)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
