"""Which files the library reads, and how large they may be. The command and the research service both go by it."""

import os
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePosixPath

from terret.foundation.secrets import folded, within

# In base64, it still fits in a request.
MAX_FILE_BYTES = 23 << 20
MAX_FILES_A_REQUEST = 1000
TOO_LARGE = f"It is over {MAX_FILE_BYTES >> 20} MiB. Split it."
UNKNOWN_FORMAT = "It is not Markdown, text, HTML or PDF."


class Format(Enum):
    MARKDOWN = "markdown"
    TEXT = "text"
    HTML = "html"
    PDF = "pdf"


_BY_SUFFIX = {
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mdx", ".qmd", ".rmd"), Format.MARKDOWN),
    **dict.fromkeys(("", ".txt", ".text", ".rst", ".adoc", ".org", ".tex"), Format.TEXT),
    **dict.fromkeys((".html", ".htm", ".xhtml"), Format.HTML),
    ".pdf": Format.PDF,
}
_BY_MEDIA_TYPE = {
    **dict.fromkeys(("text/markdown", "text/x-markdown"), Format.MARKDOWN),
    **dict.fromkeys(("text/html", "application/xhtml+xml"), Format.HTML),
    **dict.fromkeys(("application/json", "application/xml"), Format.TEXT),
    "application/pdf": Format.PDF,
}


def format_of_name(name: str) -> Format | None:
    return _BY_SUFFIX.get(PurePosixPath(name).suffix.lower())


def format_of_media_type(content_type: str) -> Format | None:
    media_type = content_type.partition(";")[0].strip().lower()
    return _BY_MEDIA_TYPE.get(media_type, Format.TEXT if media_type.startswith("text/") else None)


def in_folders(path: str, folders: Iterable[str]) -> bool:
    """For privacy.workspaces."""
    return any(within(folded(path), folded(each)) for given in folders for each in (given, os.path.realpath(given)))
