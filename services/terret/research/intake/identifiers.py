"""DOIs, dates and addresses, in the one spelling that a Work has."""

import re

from terret.research.library import identifiers

_DATE = re.compile(r"([12]\d{3})(?:[-/](1[0-2]|0?[1-9])(?:[-/]([12]\d|3[01]|0?[1-9]))?)?(?:$|[T ])")
_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,2000}", re.I)


def doi_of(text: str) -> str:
    """Empty unless the whole text is a DOI as people print one: perhaps with a label, or a full stop."""
    return identifiers.doi(re.sub(r"^(doi:?\s*|info:doi/)", "", text.strip(), flags=re.I).rstrip(".,;"))


def date_of(text: str) -> str:
    """Empty unless the year comes first: 01/02/2024 may be either of two days."""
    found = _DATE.match(text.strip())
    return "-".join(part.zfill(2) for part in found.groups() if part) if found else ""


def web_address(text: str) -> str:
    """Empty unless it is safe to show as a link."""
    return text.strip() if _ADDRESS.fullmatch(text.strip()) else ""
