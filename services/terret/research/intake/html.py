"""Reads a page's main text, without its menus and scripts."""

from collections import defaultdict

import trafilatura
from lxml.etree import strip_tags

from terret.research.intake.identifiers import arxiv_id_of, date_of, doi_of, web_address
from terret.research.intake.plain import decode
from terret.research.intake.reading import Reading, check_length, field_of, tidy, unreadable
from terret.v1.research_parts_pb2 import Work


def read_html(data: bytes, charset: str, url: str) -> Reading:
    if (tree := trafilatura.load_html(decode(data, charset) if charset else data)) is None:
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
        arxiv_id=arxiv_id_of(first("citation_arxiv_id")),
        url=web_address(url),
    )
    # Markdown keeps the headings. Its marks for emphasis would stand in the middle of quotes.
    strip_tags(tree, "b", "strong", "i", "em", "u", "kbd", "samp", "tt", "var")
    text = tidy(trafilatura.extract(tree, output_format="markdown", include_comments=False, favor_recall=True) or "")
    if not text:
        raise unreadable("The page has no text. It may be one that a script fills in.")
    check_length(len(text))
    return Reading(text, work=work)
