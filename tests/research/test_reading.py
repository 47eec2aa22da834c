"""Files become text, and say of themselves only what is their own."""

import asyncio
import signal
from contextlib import aclosing

import pytest

from terret.foundation.documents import Format
from terret.foundation.errors import TerretError
from terret.research.intake.html import read_html
from terret.research.intake.pdf import read_pdf
from terret.research.intake.plain import read_markdown, read_text
from terret.research.intake.reader import Reader
from terret.v1.research_parts_pb2 import Work
from tests.support.pdfs import pdf

NOTE = """---
Title: "Tides: a note"
authors: [A. Moon, {name: B. Sea}]
date: 2024-03-05T10:00:00Z
DOI: https://doi.org/10.1234/Tides.5
arxiv: 2104.08660
tags: [ocean]
---

The café floods twice a day.
"""
BODY = "The moon pulls the sea, and so the water rises twice a day along the whole coast."


@pytest.mark.parametrize(
    "saved",
    [NOTE.encode(), NOTE.encode("utf-8-sig"), NOTE.encode("utf-16"), f"\n{NOTE}\n".replace("\n", "\r\n").encode()],
    ids=["clean", "bom", "utf-16", "crlf"],
)
def test_front_matter_describes_a_note_however_it_was_saved(saved):
    reading = read_markdown(saved, "")

    assert reading.text == "# Tides: a note\n\nThe café floods twice a day.\n\nTags: ocean"
    assert reading.work == Work(
        title="Tides: a note",
        authors=["A. Moon", "B. Sea"],
        published="2024-03-05",
        doi="10.1234/tides.5",
        arxiv_id="2104.08660",
    )


@pytest.mark.parametrize("between", ["Just a sentence.", "title: a: [b", "a: " + "[" * 600])
def test_what_is_not_front_matter_stays_in_the_text(between):
    text = f"---\n{between}\n---\nIt cites doi:10.1234/other."
    reading = read_markdown(text.encode(), "")

    assert (reading.text, reading.work) == (text, Work())


def test_escapes_in_front_matter_spell_nothing_that_cannot_be_stored():
    reading = read_markdown(rb'---|title: "T\0\e"|url: "http://a.test/\ud800"|---|Text'.replace(b"|", b"\n"), "")

    assert reading.work == Work(title="T", url="http://a.test/")


def test_saved_terminal_output_loses_its_colour_codes():
    assert read_text(b"\x1b[1;32mPassed\x1b[0m\r\n", "").text == "Passed"


def test_a_page_gives_its_main_text_as_it_would_be_quoted():
    page = f"""<html><head><meta charset="windows-1252"><title>Site</title><script>var hidden;</script>
        <meta name="citation_title" content="Tides"><meta name="citation_doi" content="10.1234/T"></head>
        <body><nav><a href="/">Menu</a></nav><article><h1>Tides</h1><p>{BODY}</p><h2>Size</h2>
        <p>A <b>café</b> saw 10<sup>3</sup> waves [all_of them], as doi:10.9999/cited says.</p></article></body>"""
    reading = read_html(page.encode("cp1252"), "", "")

    assert reading.text.splitlines() == [
        *("# Tides", BODY, "## Size"),
        "A café saw 10^3 waves [all_of them], as doi:10.9999/cited says.",
    ]
    assert reading.work == Work(title="Tides", doi="10.1234/t")


def test_a_pdf_keeps_its_pages_and_says_which_it_could_not_read():
    first = [("Why the Sea Rises", 20), "Ann Moon", BODY, "arXiv:2104.08663v4 [cs.IR] 21 Oct 2021"]
    reading = read_pdf(pdf(first, None, ["Third page."], title="Microsoft Word - draft3", author="Ann Moon; IT Desk"))

    assert reading.text.split("\f")[1:] == ["", "Third page.", ""]
    assert reading.work == Work(title="Why the Sea Rises", authors=["Ann Moon"], arxiv_id="2104.08663")
    assert "1 of 3" in reading.note


@pytest.mark.parametrize(
    ("lines", "doi"),
    [
        (["DOI: 10.1234/Own.1", BODY], "10.1234/own.1"),
        (["J. Tides 4", "https://doi.org/10.1234/own.1"], "10.1234/own.1"),
        (["As doi:10.1234/cited and arXiv:2104.08663v4 show."], ""),
        (["Moon et al., Tides.", "doi:10.1234/cited"], ""),
        ([BODY, "References", "Tides.", "doi:10.1234/cited"], ""),
        (["doi:10.1234/one", "doi:10.1234/two"], ""),
    ],
)
def test_a_pdf_has_only_a_doi_that_is_its_own(lines, doi):
    assert read_pdf(pdf(lines, ["doi:10.1234/later"])).work == Work(doi=doi)


@pytest.mark.parametrize(
    ("read", "reason"),
    [
        (lambda: read_pdf(pdf(None)), "OCR"),
        (lambda: read_pdf(pdf([BODY], locked=True)), "encrypted"),
        (lambda: read_pdf(pdf([BODY])[:200]), "damaged"),
        (lambda: read_pdf(b"<html>Sign in</html>"), "not a PDF"),
        (lambda: read_text(b"\x7fELF\x00\x00", ""), "NUL"),
        (lambda: read_text("One\ncafé".encode("cp1252"), ""), r"not UTF-8 text \(line 2\)"),
        (lambda: read_text(b"\xef\xbb\xbf \r\n", ""), "empty"),
        (lambda: read_text(b"a" * 5_000_001, ""), "over 5,000,000"),
        (lambda: read_html(b"<html><body><script>draw()</script></body></html>", "", ""), "no text"),
    ],
)
def test_what_cannot_be_read_gets_a_reason(read, reason):
    with pytest.raises(TerretError, match=reason):
        read()


async def test_a_parser_that_hangs_or_crashes_costs_only_its_file():
    data = pdf([BODY])
    async with aclosing(Reader()) as reader:
        await reader.read(data, Format.PDF)
        (child,) = reader._idle
        child.send_signal(signal.SIGSTOP)
        stuck = asyncio.ensure_future(reader.read(data, Format.PDF))
        await asyncio.sleep(0)

        assert BODY in (await reader.read(data, Format.PDF)).text and not stuck.done()
        child.kill()
        with pytest.raises(TerretError, match="crashed"):
            await stuck

        (child,) = reader._idle
        child.send_signal(signal.SIGSTOP)
        with pytest.raises(TerretError, match="took over"):
            await reader.read(data, Format.PDF, seconds=0.01)
        assert await child.wait() == -signal.SIGKILL
