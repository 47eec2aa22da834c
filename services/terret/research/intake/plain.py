"""Reads text and Markdown."""

import re
from contextlib import suppress
from typing import Any

import webencodings

from terret.research.intake.identifiers import date_of, doi_of, web_address
from terret.research.intake.reading import Reading, check_length, field_of, tidy, unreadable
from terret.research.library import identifiers
from terret.v1.research_parts_pb2 import Work

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
_TITLE = re.compile(r"#[ \t]+(.+)|(.+)\n=+[ \t]*(?:\n|\Z)")


def decode(data: bytes, charset: str) -> str:
    """A byte-order mark counts for more than `charset`."""
    encoding = webencodings.lookup(charset) or webencodings.UTF8
    try:
        text: str = webencodings.decode(data, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(f"It is not {encoding.name.upper()} text (line {line}). Save it as UTF-8.") from None
    return text


def read_text(data: bytes, charset: str) -> Reading:
    if "\x00" in (text := decode(data, charset)):
        raise unreadable("It holds NUL bytes, so it is not UTF-8 text. If it is text, save it as UTF-8.")
    check_length(len(text))
    if not (text := tidy(text)):
        raise unreadable("It is empty.")
    return Reading(text)


def read_markdown(data: bytes, charset: str) -> Reading:
    """Only the front matter can give a DOI or an arXiv id: one in the body belongs to a work that it cites."""
    text = read_text(data, charset).text
    fields, body = _split(text)
    heading = _TITLE.match(body)
    address = web_address(_first(fields, "url"))
    work = Work(
        title=field_of(_first(fields, "title") or (heading[1] or heading[2] if heading else "").rstrip("# ")),
        authors=map(field_of, _values(fields, "authors") or _values(fields, "author")),
        published=date_of(_first(fields, "date", "published", "year")),
        venue=field_of(_first(fields, "journal", "venue")),
        doi=doi_of(_first(fields, "doi")),
        arxiv_id=identifiers.arxiv_id(_first(fields, "arxiv", "arxiv_id") or address),
        url=address,
        abstract=tidy(_first(fields, "abstract", "summary", "description")),
    )
    # These are the author's words too, and a search should find them.
    title = f"# {work.title}" if work.title and work.title not in body[: len(work.title) + 10] else ""
    tags = ", ".join(map(field_of, _values(fields, "tags") + _values(fields, "keywords")))
    parts = title, work.abstract, body, tags and f"Tags: {tags}"
    return Reading("\n\n".join(filter(None, parts)) if body else text, work=work)


def _split(text: str) -> tuple[dict[str, Any], str]:
    """What stands between the dashes stays in the text unless it is a YAML mapping."""
    if found := _FRONT_MATTER.match(text):
        import yaml

        with suppress(yaml.YAMLError, RecursionError):
            # Every value stays a string, so that the id 2104.08660 keeps its last digit.
            if isinstance(fields := yaml.load(found[1], yaml.BaseLoader), dict):
                return {name.lower(): value for name, value in fields.items()}, text[found.end() :].strip()
    return {}, text


def _values(fields: dict[str, Any], name: str) -> list[str]:
    items = value if isinstance(value := fields.get(name), list) else [value]
    named = (item.get("name") if isinstance(item, dict) else item for item in items)
    # An escape in YAML can spell any character, such as NUL or half of a surrogate pair.
    return list(dict.fromkeys(filter(None, (tidy(item) for item in named if isinstance(item, str)))))


def _first(fields: dict[str, Any], *names: str) -> str:
    return next((value for name in names for value in _values(fields, name)), "")
