"""DOIs, arXiv ids and dates, in the one spelling that a Work has."""

import re
from urllib.parse import unquote

_DOI = re.compile(r"(?:doi:?\s*|info:doi/)?(?:(?:https?://)?(?:dx\.|www\.)?doi\.org/)?(10\.\d{4,9}/\S{1,250})", re.I)
_ARXIV = re.compile(
    r"(?:(?:oai:)?arxiv(?:\.org)?:\s*|(?:https?://)?(?:www\.|export\.)?arxiv\.org/(?:abs|pdf|html)/)?"
    r"(\d\d(?:0[1-9]|1[0-2])\.\d{4,5}|[a-z-]+(?:\.[a-z]{2})?/\d{7})(?:v\d+)?(?:\.pdf)?/?",
    re.I,
)
_DATE = re.compile(r"([12]\d{3})(?:[-/](1[0-2]|0?[1-9])(?:[-/]([12]\d|3[01]|0?[1-9]))?)?(?:$|[T ])")


def doi_of(text: str) -> str:
    """Empty unless the whole text is a DOI, or its address."""
    found = _DOI.fullmatch(unquote(text.strip()))
    return found[1].rstrip(".,;").lower() if found else ""


def arxiv_id_of(text: str) -> str:
    """Empty unless the whole text is an arXiv id, or its address."""
    found = _ARXIV.fullmatch(text.strip())
    return found[1] if found else ""


def date_of(text: str) -> str:
    """Empty unless the year comes first: 01/02/2024 may be either of two days."""
    found = _DATE.match(text.strip())
    return "-".join(part.zfill(2) for part in found.groups() if part) if found else ""


def web_address(text: str) -> str:
    """Empty unless it is safe to show as a link."""
    return text.strip() if re.fullmatch(r"https?://[^\s\x00-\x1f]{1,2000}", text.strip(), re.I) else ""
