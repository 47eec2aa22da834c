"""Reduces a text to the words, numbers and signs that a quote must keep."""

import re
from collections.abc import Iterator
from functools import lru_cache

from terret.foundation.unicode_forms import normalized

_COMMON = """a an the and or but of in on at to for from by with as is are was were be been has have had it its this
that these those than then which who will would can could may do does did also into per vs versus"""
COMMON = frozenset(_COMMON.split())
_NEGATIONS = frozenset({"no", "not", "never", "neither", "nor", "none", "without", "cannot", "unless", "failed"})

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
_LETTERS = rf"(?:[^\W\d_{_UNSPACED}]++|[\u0300-\u036f\u0900-\u0963])++"
# A hyphen may be the typesetter's, so it never counts. PDFium gives U+FFFE or U+0002 for one at a line's end.
_HYPHENS = "-‐‑\xad\ufffe\x02"
_TOKEN = re.compile(
    rf"""{_LETTERS}(?:(?:[{_HYPHENS}]\s{{0,12}}|['’ʼ\u200b]){_LETTERS})*+
    |(?:(?<![\w%)])[-−–])?(?:(?<!\w)\.)?\d++(?:[.,·]\d++)*+
    |[{_UNSPACED}%<>=≤≥≠±~$€£+⁻‰↑↓]|!(?==)""",
    re.X,
)
_UNSEEN = re.compile(rf"[{_HYPHENS}\s\u200b]")


def tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """Each with its span. Case, spacing, punctuation and the shapes of letters are gone."""
    for match in _TOKEN.finditer(text):
        yield _folded(match[0]), match.start(), match.end()


@lru_cache(20_000)
def _folded(token: str) -> str:
    if token[-1].isdecimal():
        return token.replace("−", "-").replace("–", "-").replace("·", ".")
    return normalized("NFKC", _UNSEEN.sub("", token)).casefold().replace("’", "'").replace("ʼ", "'")


def negates(token: str) -> bool:
    return token in _NEGATIONS or token.endswith("n't")


def stem(token: str) -> str:
    """Rough, since it only finds sentences for the judge to read."""
    return token.removesuffix("s")[:6] if token.isalpha() and len(token) > 3 else token


def topics(text: str) -> set[str]:
    return {stem(token) for token, _, _ in tokens(text) if token not in COMMON}
