"""Reads a page's main text, without its menus and scripts."""

import re
from collections import defaultdict
from typing import Any

import trafilatura
from trafilatura.settings import Document
from trafilatura.utils import decode_file
from trafilatura.xml import xmltotxt

from terret.research.intake.identifiers import date_of, doi_of, web_address
from terret.research.intake.plain import decode
from terret.research.intake.reading import Reading, check_length, field_of, tidy, unreadable, without_control_references
from terret.research.library import identifiers
from terret.v1.research_parts_pb2 import Work


def read_html(data: bytes, charset: str, url: str) -> Reading:
    # Without the first tag, a page that is one paragraph would be refused.
    page = without_control_references(decode(data, charset) if charset else decode_file(data))
    if "\0" in page[:1000] or (tree := trafilatura.load_html(f"<!DOCTYPE html>{page}")) is None:
        raise unreadable("It is not an HTML page.")
    meta: dict[str, list[str]] = defaultdict(list)
    for tag in tree.iter("meta"):
        if content := field_of(tag.get("content", "")):
            meta[(tag.get("name") or tag.get("property") or "").lower()].append(content)

    def first(*names: str) -> str:
        return next((value for name in names for value in meta[name]), "")

    work = Work(
        title=first("citation_title", "dc.title", "og:title") or field_of(tree.findtext(".//title") or ""),
        authors=meta["citation_author"] or meta["dc.creator"] or meta["author"],
        published=date_of(first("citation_publication_date", "citation_date", "dc.date", "article:published_time")),
        venue=first("citation_journal_title", "citation_conference_title", "og:site_name"),
        doi=doi_of(first("citation_doi", "prism.doi", "dc.identifier")),
        arxiv_id=identifiers.arxiv_id(first("citation_arxiv_id")),
        url=web_address(url),
    )
    text = _main_text(tree)
    if not text:
        raise unreadable("The page has no text. It may be one that a script fills in.")
    check_length(len(text))
    return Reading(text, work=work)


def _main_text(tree: Any) -> str:
    """As plain text, since Markdown's marks and escapes would stand in the middle of quotes. Headings are marked."""
    for power in tree.iter("sup"):
        # Or else 10 to the power of 3 would read as 103.
        power.text = f"^{power.text}" if power.text else power.text
    found = trafilatura.bare_extraction(tree, include_comments=False, favor_recall=True)
    if not isinstance(found, Document):
        return ""
    for heading in found.body.iter("head"):
        level = heading.get("rend", "")[1:]
        heading.text = f"{'#' * int(level if level.isdigit() else 2)} {(heading.text or '').lstrip()}"
    return re.sub(r"\n\s*\n", "\n\n", tidy(xmltotxt(found.body, include_formatting=False)))
