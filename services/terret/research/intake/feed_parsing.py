"""Reads RSS and Atom, arXiv's among them."""

import hashlib
import io
import re
import sys
import time
from base64 import b64encode
from collections import Counter
from typing import Any

import feedparser
import lxml.html

from terret.foundation.errors import Kind, TerretError
from terret.research.intake.identifiers import date_of, doi_of, web_address
from terret.research.intake.reading import check_length, field_of, tidy, unreadable, without_control_references
from terret.research.library import identifiers
from terret.v1.research_parts_pb2 import Work

MAX_ITEMS = 5000
_SUMMARY_CHARACTERS = 2000
_END = re.compile(rb"</(\w+:)?(rss|feed|rdf)\s*>", re.I)
_REFERENCE = re.compile(rb"&#(?:x([0-9a-f]{4,8})|([0-9]{5,10}));", re.I)
_ANNOUNCEMENT = re.compile(r"\AarXiv:\S+\s+Announce Type:\s*\S+\s+Abstract:\s*")
_BLOCKS = ("p", "div", "br", "li", "tr", "td", "th", "dt", "dd", "pre", "blockquote", "figcaption", "hr")


def parse_feed(data: bytes, charset: str, url: str) -> dict[str, Any]:
    """Each item has a `key`, a `digest` of its words, its `text`, and its `work` in base64."""
    headers = {"content-type": f"application/xml; charset={charset}" if charset else "application/xml"}
    # Given bare bytes, feedparser would try them as a file's name.
    feed = feedparser.parse(
        io.BytesIO(_REFERENCE.sub(_whole_character, data)),
        response_headers=headers | {"content-location": url},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not feed.get("version"):
        raise unreadable("It is not an RSS or Atom feed. If it is a web page, look there for its feed's address.")
    # Other faults are common and harmless, but half an item would be kept as if it were whole.
    if feed.bozo and not _END.search(data.replace(b"\0", b"")):
        raise unreadable("The feed is cut off.")
    if len(feed.entries) > MAX_ITEMS:
        raise TerretError(Kind.TOO_LARGE, f"The feed has over {MAX_ITEMS:,} items.")
    for entry in feed.entries:
        if "arxiv.org/api/errors" in entry.get("id", ""):
            raise unreadable(f"arXiv refused the query: {field_of(entry.get('summary', ''))}.")
    title = field_of(_words(feed.feed.get("title_detail")))
    uses = Counter(name for entry in feed.entries for name in {entry.get("id"), entry.get("link")})
    # Some feeds link every item to the site, and some give all one id. Neither then tells one item from another.
    shared = {name for name, number in uses.items() if number > 1} | {feed.feed.get("link"), None}
    return {"title": title, "items": [item for entry in feed.entries if (item := _item(entry, title, shared))]}


def _whole_character(reference: re.Match[bytes]) -> bytes:
    """Some sites write an emoji as two surrogates, over which feedparser gives up the whole feed."""
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    return b"&#xFFFD;" if 0xD800 <= code <= 0xDFFF or code > sys.maxunicode else reference[0]


def _item(entry: Any, venue: str, shared: set[str | None]) -> dict[str, str] | None:
    name, link = ("" if entry.get(key) in shared else entry[key].strip() for key in ("id", "link"))
    arxiv_id = next((identifiers.arxiv_id(each) for each in (name, link) if "arxiv.org" in each.lower()), "")
    summary = _ANNOUNCEMENT.sub("", _words(entry.get("summary_detail"), markup=not arxiv_id))
    body = max([summary, *map(_words, entry.get("content", []))], key=len)
    title = field_of(_words(entry.get("title_detail"), markup=not arxiv_id))
    if not (title or body):
        return None
    authors = [field_of(author["name"]) for author in entry.get("authors", []) if author.get("name")]
    dois = (doi_of(field_of(entry.get(key) or "")) for key in ("prism_doi", "arxiv_doi", "dc_identifier"))
    lead = summary or body
    work = Work(
        title=title,
        # arXiv's daily feeds have all the names in one field.
        authors=re.split(r", (?![^()]*\))", authors[0]) if arxiv_id and len(authors) == 1 else authors,
        published=_date(entry),
        venue="arXiv" if arxiv_id else venue,
        doi=next(filter(None, dois), ""),
        arxiv_id=arxiv_id,
        url=web_address(link),
        abstract=lead if len(lead) <= _SUMMARY_CHARACTERS else lead[: _SUMMARY_CHARACTERS - 1] + "…",
    )
    text = "\n\n".join(filter(None, (title, "" if summary[:60] in body else summary, body)))
    check_length(len(text))
    digest = _hash(f"{work.published}\n{text}")
    key = _hash(arxiv_id or name or link or (title and f"{work.published}\n{title}") or digest)
    return {"key": key, "digest": digest, "text": text, "work": b64encode(work.SerializeToString()).decode()}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _date(entry: Any) -> str:
    for key in filter(entry.__contains__, ("published", "updated")):
        if written := date_of(entry[key]):
            return written
        if moment := entry.get(f"{key}_parsed"):
            return time.strftime("%Y-%m-%d", moment)
    return ""


def _words(detail: Any, markup: bool = True) -> str:
    """arXiv's abstracts are plain text, whatever the feed says, and often hold a `<`."""
    text = tidy(detail["value"]) if detail else ""
    if not text or not markup or "html" not in detail["type"]:
        return text
    tree = lxml.html.fragment_fromstring(without_control_references(" ".join(text.split())), create_parent=True)
    for unseen in list(tree.iter("script", "style")):
        unseen.drop_tree()
    for power in tree.iter("sup"):
        power.text = f"^{power.text or ''}"
    for block in tree.iter(*_BLOCKS, *(f"h{level}" for level in range(1, 7))):
        block.text, block.tail = f"\n{block.text or ''}", f"\n{block.tail or ''}"
    return "\n\n".join(filter(None, map(str.strip, tidy(tree.text_content()).split("\n"))))
