"""Reads a PDF's text, page by page.

An identifier that a document merely cites must not be taken for its own, so the metadata's title and authors count only
if the first page has them too, and an arXiv id only in arXiv's stamp. The rules for DOIs and arXiv ids have been tried
only on PDFs that the tests write.
"""

import re
from contextlib import closing
from statistics import median

import pypdfium2 as pdfium
from pypdfium2 import raw

from terret.foundation.errors import Kind, TerretError
from terret.foundation.unicode_forms import normalized
from terret.research.intake.identifiers import doi_of
from terret.research.intake.reading import Reading, check_length, field_of, tidy, unreadable
from terret.research.library import identifiers
from terret.v1.research_parts_pb2 import Work

MAX_PAGES = 5000
_LIGATURES = {code: normalized("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# What arXiv prints in the margin. A citation has no day.
_STAMP = re.compile(r"^arXiv:(\S+v\d+) +(?:\[[\w.-]+\] +)?\d\d? [A-Z][a-z]{2} \d{4} *$", re.M)
_DOI = re.compile(r"10\.\d{4,9}/\S+")
_REFERENCES = re.compile(
    r"^\W*\d*\W*(references|bibliography|works cited|reading list|further reading)\W*$", re.I | re.M
)
_CITATION = re.compile(r"et al\b|\(\d{4}\)|^\[?\d+[\].] |\b(see|at|in|from|to|of):?$", re.I)


def read_pdf(data: bytes) -> Reading:
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            return _read(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise unreadable("The PDF is encrypted. Save a copy without its password.") from None
        raise unreadable("The PDF is damaged." if b"%PDF" in data[:1024] else "It is not a PDF.") from None


def _read(document: pdfium.PdfDocument) -> Reading:
    if len(document) > MAX_PAGES:
        raise TerretError(Kind.TOO_LARGE, f"The PDF has over {MAX_PAGES:,} pages. Split it.")
    pages: list[str] = []
    length = pictures = 0
    for page in document:
        with closing(page):
            pages.append(tidy(page.get_textpage().get_text_range()).translate(_LIGATURES))
            pictures += not pages[-1] and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        length += len(pages[-1])
        check_length(length)
    if not length:
        raise unreadable("The PDF has no text, as a scan has none. Run it through OCR first.")
    title = _title(document, pages[0])
    stamp = _STAMP.search(pages[0])
    work = Work(title=title, doi=_doi(document, pages[0]), arxiv_id=identifiers.arxiv_id(stamp[1]) if stamp else "")
    # The field often names whoever saved the file.
    names = map(field_of, re.split(r"[;,]| and ", document.get_metadata_value("Author")))
    work.authors.extend(name for name in names if " " in name and _letters(name) in _letters(pages[0]))
    note = f"Pages with pictures and no text, which were not read: {pictures} of {len(pages)}." if pictures else ""
    return Reading("".join(f"{page}\f" for page in pages), work, note)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, normalized("NFKD", text).casefold()))


def _title(document: pdfium.PdfDocument, first_page: str) -> str:
    """The recorded title is often a template's or a file's name, so it counts only if the first page has it too."""
    recorded = field_of(document.get_metadata_value("Title"))
    if len(_letters(recorded)) >= 5 and _letters(recorded) in _letters(first_page):
        return recorded
    text = document[0].get_textpage()
    heights: dict[int, float] = {}
    for index in range(min(text.count_chars(), 5000)):
        if chr(raw.FPDFText_GetUnicode(text, index)).isalnum() and not raw.FPDFText_GetCharAngle(text, index):
            _, bottom, _, top = text.get_charbox(index, loose=True)
            heights[index] = top - bottom
    if not heights or (tallest := max(heights.values())) < 1.3 * median(heights.values()):
        return ""
    start = next(index for index, height in heights.items() if height > 0.95 * tallest)
    end = next((index for index, height in heights.items() if index > start and height < 0.75 * tallest), 0)
    largest = field_of(text.get_text_range(start, end - start if end else -1)).translate(_LIGATURES)
    return largest if 3 <= len(largest.split()) <= 40 else ""


def _doi(document: pdfium.PdfDocument, first_page: str) -> str:
    """A wrong DOI would merge two works, so a doubtful one is left out."""
    if recorded := doi_of(document.get_metadata_value("doi")):
        return recorded
    front = _REFERENCES.split(first_page)[0]
    if len(printed := {doi_of(found) for found in _DOI.findall(front)}) != 1:
        return ""
    doi, lines = printed.pop(), front.splitlines()
    stands_alone = any(
        doi_of(line) == doi and not _CITATION.search(above.strip())
        for above, line in zip(["", *lines], lines, strict=False)
    )
    return doi if stands_alone or doi in document.get_metadata_value("Subject").lower() else ""
