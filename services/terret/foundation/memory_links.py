"""The topic files that a MEMORY.md links to. The command sends those that it finds, and the service reads them."""

import posixpath
import re
from urllib.parse import unquote

MAX_CHARACTERS = 1_000_000
MAX_TOPICS = 500

_LINK = re.compile(
    r"\]\(<([^<>\n]{1,300})>|\]\(([^()\s]{1,300})|^ {0,3}\[[^\[\]\n]{1,200}\]: *(\S{1,300})"
    r"|\[\[([^\[\]|\n]{1,300})(?:\|[^\[\]\n]{0,200})?\]\]|(?<!\S)@([\w./-]{1,300}\.md)\b",
    re.MULTILINE,
)


def topic_path(target: str) -> str:
    """Empty unless it names a Markdown file in the MEMORY.md's folder, or below."""
    path = posixpath.normpath(unquote(target.partition("#")[0]).replace("\\", "/"))
    outside = ":" in path or "\0" in path or path.startswith(("/", "../", "~"))
    return path if path.lower().endswith((".md", ".markdown")) and not outside else ""


def linked_paths(text: str) -> list[str]:
    targets = (
        f"{found[4].removesuffix('.md')}.md" if found[4] else found[found.lastindex or 0]
        for found in _LINK.finditer(text)
    )
    return list(dict.fromkeys(filter(None, map(topic_path, targets))))
