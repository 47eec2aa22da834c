"""References as BibTeX. Whatever a title or a name holds stays text.

A key, such as `okafor2021pumps-3fa91c`, follows from the work alone, so the files of several reports can be joined.
"""

import hashlib
import re
from collections.abc import Iterable
from urllib.parse import quote

from terret.foundation.unicode_forms import normalized
from terret.v1.reports_pb2 import Reference
from terret.v1.research_parts_pb2 import Source

# BibTeX counts even an escaped brace, so braces are spelled out.
_TEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_"}
    | {"\\": r"\textbackslash{}", "{": r"\textbraceleft{}", "}": r"\textbraceright{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {"|": r"\textbar{}"}
)
_SMALL_WORDS = ("a", "an", "the", "on", "of", "in", "to")


def key(source: Source) -> str:
    """Its ending follows from the work alone, so the files of several reports can be joined."""
    work = source.work
    identity = work.doi or work.arxiv_id or work.url or source.document_id or source.text_id
    surname = _words(work.authors[0].partition(",")[0])[-1:] if work.authors else []
    word = [word for word in _words(work.title or source.source_id) if word not in _SMALL_WORDS][:1]
    stem = "".join([*surname, *_words(work.published)[:1], *word])[:40] or "source"
    return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def write(references: Iterable[Reference]) -> str:
    """A work that was read twice, as an abstract and as a page, has one entry."""
    return "\n".join({reference.key: _entry(reference) for reference in references}.values())


def _entry(reference: Reference) -> str:
    work = reference.source.work
    in_journal = bool(work.doi and work.venue)
    located = work.doi or work.arxiv_id or work.url
    notes = [f"{notice.kind.capitalize()} notice {notice.doi}".strip() for notice in work.notices]
    fields = {
        "author": " and ".join(map(_name, work.authors)),
        # The second braces keep its capitals.
        "title": f"{{{_text(work.title or reference.source.source_id)}}}",
        "journal" if in_journal else "howpublished": _text(
            work.venue or ("" if located else reference.source.source_id)
        ),
        "year": _text(work.published[:4]),
        "doi": _verbatim(work.doi),
        "eprint": _verbatim(work.arxiv_id),
        "archiveprefix": "arXiv" if work.arxiv_id else "",
        "url": _verbatim(work.url),
        "note": _text("; ".join(dict.fromkeys(notes))),
    }
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{'article' if in_journal else 'misc'}{{{reference.key},\n{lines}}}\n"


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", normalized("NFKD", text).encode("ascii", "ignore").decode().lower())


def _text(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split()).translate(_TEX)


def _name(name: str) -> str:
    """BibTeX would split "Food and Drug Administration" in two, and stumbles over many commas."""
    text = _text(name)
    return f"{{{text}}}" if re.search(r"(?i)(^| )and( |$)|,.*,|,$", text) else text


def _verbatim(address: str) -> str:
    """Styles pass these fields to \\url or \\doi as they are."""
    return quote(address, safe=":/?#@!&()*+,;=%~")
