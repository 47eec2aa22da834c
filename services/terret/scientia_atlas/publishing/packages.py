"""What a person pastes or uploads at each venue that Terret does not deliver to, within that venue's limits."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from terret.scientia_atlas.publishing import latex
from terret.scientia_atlas.publishing.texts import as_markdown, fitted, on_x, unmentioned, utf8, utf16, with_link
from terret.scientia_atlas.publishing.work import Work
from terret.v1.publishing_pb2 import VenuePackage

_PDF = "atlas.pdf"
_THREAD_CLAIMS = 5
_Change = Callable[[str], str]


@dataclass(frozen=True)
class _Writer:
    work: Work
    link: str
    package: VenuePackage

    def file(self, name: str, content: object) -> None:
        text = content if isinstance(content, str) else orjson.dumps(content, option=orjson.OPT_INDENT_2).decode()
        self.package.files.add(name=name, text=text)

    def note(self, text: str) -> None:
        self.package.notes.append(text)

    def needs_link(self) -> None:
        if not self.link:
            self.package.missing.append("It has nothing to link to. Publish the edition on Zenodo or GitHub first.")

    def fit(self, what: str, text: str, limit: int, measure: Callable[[str], int] = utf16, put: _Change = str) -> str:
        """`put` escapes the text, or sets it among other words."""
        if (short := fitted(text, lambda part: measure(put(part)) <= limit)) != text:
            self.note(f"The {what} was shortened to fit {limit:,}.")
        return put(short)

    def report(self, limit: int, measure: Callable[[str], int], escaped: _Change) -> str:
        """The abstract and as many whole claims as fit. The disclosure and the link always do."""
        work, claims = self.work, self.work.claims
        closing = self.fit("disclosure", work.disclosure, limit // 4, measure, escaped)
        opening = self.fit("abstract", f"{work.title}\n\n{work.abstract}", limit // 2, measure, escaped)

        def text(count: int) -> str:
            rest = [f"{len(claims) - count:,} more in the report."] * (count < len(claims))
            listed = "\n".join(f"- {each}" for each in (*map(escaped, claims[:count]), *rest))
            return with_link(f"{opening}\n\n{listed}\n\n{closing}", self.link)

        too_many = bisect_left(range(len(claims) + 1), True, key=lambda count: measure(text(count)) > limit)
        return text(max(too_many - 1, 0))


def _arxiv(writer: _Writer) -> None:
    work = writer.work
    source = latex.paper(work, writer.link)
    writer.file("main.tex", source)
    metadata = {
        "title": writer.fit("title", work.title, 240, put=latex.for_a_form),
        "authors": ", ".join(latex.for_a_form(_given_name_first(each.name)) for each in work.authors),
        "abstract": writer.fit("abstract", work.abstract, 1920, put=latex.for_a_form),
        "comments": f"The evidence is in the ancillary files{f', and at {writer.link}' * bool(writer.link)}",
        "primary_category": "cs.AI",
        "cross_lists": ["cs.CL"],
        "license": work.licence,
    }
    writer.file("metadata.json", metadata)
    writer.package.edition_files.extend(f"anc/{name}" for name in work.files if name.endswith(".json"))
    writer.note("Upload main.tex and the folder anc, and fill in the form from metadata.json.")
    if unset := sorted(set(latex.UNSET.findall(source))):
        writer.package.missing.append(
            f"LaTeX cannot set {len(unset)} of its characters, such as {unset[0]}. Spell them out."
        )


def _given_name_first(name: str) -> str:
    """A comma parts authors there."""
    family, _, given = name.partition(",")
    return f"{given.replace(',', '')} {family}".strip()


def _openreview(writer: _Writer) -> None:
    work = writer.work
    content = {
        "title": writer.fit("title", work.title, 250),
        "authors": [author.name for author in work.authors],
        "keywords": work.keywords,
        "TLDR": work.pitch,
        "abstract": writer.fit("abstract", work.abstract, 5000, put=as_markdown),
    }
    writer.file("note.json", {"content": {name: {"value": value} for name, value in content.items()}})
    writer.file("disclosure.txt", work.disclosure)
    writer.package.edition_files.append(_PDF)
    writer.note("Add the authors' profile ids. A venue's invitation may ask for more, or for a PDF without names.")


def _x(writer: _Writer) -> None:
    work = writer.work

    def opening(title: str) -> str:
        return with_link(f"{unmentioned(title)}\n\n{work.pitch}", writer.link)

    # A claim that was cut would say something else.
    whole = [claim for claim in map(unmentioned, work.claims) if on_x(claim) <= 280][:_THREAD_CLAIMS]
    for number, post in enumerate([writer.fit("title", work.title, 280, on_x, opening), *whole], 1):
        writer.file(f"post-{number}.txt", post)
    writer.note(f"Post these as a thread. It has {len(whole)} of the {len(work.claims):,} claims.")
    writer.needs_link()


def _linkedin(writer: _Writer) -> None:
    writer.file("post.txt", writer.report(3000, utf16, unmentioned))
    writer.package.edition_files.append(_PDF)
    writer.note("Paste the post, and add the PDF as a document.")
    writer.needs_link()


def _reddit(writer: _Writer) -> None:
    def escaped(text: str) -> str:
        return re.sub(r"(?<![\w.-])(?<![\w/]/)u/(?=\w)", "u/\u2060", as_markdown(text))

    writer.file("title.txt", writer.fit("title", writer.work.title, 300))
    writer.file("body.md", writer.report(40_000, utf16, escaped))
    writer.note("Make a text post in the Markdown editor. Read the community's rules on posting your own work.")
    writer.needs_link()


def _hacker_news(writer: _Writer) -> None:
    writer.file("title.txt", writer.fit("title", writer.work.title, 80))
    writer.file("url.txt", writer.link)
    writer.note("Submit the title and the URL, with no text. Write any comment yourself.")
    writer.needs_link()


def _researchgate(writer: _Writer) -> None:
    work = writer.work
    metadata = {
        "type": "Technical Report",
        "title": work.title,
        "authors": [author.name for author in work.authors],
        "date": work.date,
        "doi": writer.link.partition("https://doi.org/")[2],
        "abstract": f"{work.abstract}\n\n{work.disclosure}",
        "license": work.licence,
    }
    writer.file("metadata.json", metadata)
    writer.package.edition_files.append(_PDF)
    writer.note("Add it as research, with the PDF as its public file. Give its DOI, so that it gets no second one.")


def _youtube(writer: _Writer) -> None:
    work = writer.work

    def escaped(text: str) -> str:
        """Titles and descriptions cannot hold < or >."""
        return unmentioned(text).replace("<", "\uff1c").replace(">", "\uff1e")

    snippet = {
        "title": writer.fit("title", work.title, 100, put=escaped),
        "description": writer.report(5000, utf8, escaped),
        "tags": work.keywords,
        # Science & Technology.
        "categoryId": "28",
    }
    writer.file("video.json", {"snippet": snippet, "status": {"privacyStatus": "private"}})
    scenes = [f"{work.title}\n\n{work.abstract}", *work.claims, f"{work.disclosure}\n\n{work.credit}"]
    writer.file("script.txt", "\n\n".join(f"Scene {number}\n{words}" for number, words in enumerate(scenes, 1)))
    writer.package.edition_files.append(_PDF)
    writer.note("Record the script over the PDF's pages, and upload the video with the fields in video.json.")
    writer.needs_link()


VENUES = {
    "arxiv": _arxiv,
    "openreview": _openreview,
    "x": _x,
    "linkedin": _linkedin,
    "reddit": _reddit,
    "hackernews": _hacker_news,
    "researchgate": _researchgate,
    "youtube": _youtube,
}


def write(venue: str, work: Work, link: str) -> VenuePackage:
    package = VenuePackage(venue=venue)
    VENUES[venue](_Writer(work, link, package))
    return package
