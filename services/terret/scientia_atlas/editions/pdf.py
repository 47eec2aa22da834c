"""The report as a PDF. The same document always gives the same bytes.

A character that its font lacks is printed as its code, such as `[U+6A21]`, and the footer says so.
"""

import io
import re
import threading
import time
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any
from xml.sax.saxutils import escape

from reportlab import platypus
from reportlab.lib.colors import HexColor, white
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import CondPageBreak, Flowable, Paragraph, Spacer

from terret.scientia_atlas.editions.document import (
    Block,
    Cell,
    Chart,
    Document,
    Interval,
    Items,
    Run,
    Table,
    Text,
    marked,
    visible,
)

_INK, _MUTED, _LINE, _ACCENT, _BAR, _SOFT = map(
    HexColor, ("#1b1c20", "#52555f", "#d9dae1", "#444ac2", "#a9adf0", "#f6f6f9")
)
_SHADES = [HexColor(each) for each in ("#f7f7fd", "#ebecfc", "#dcdefa", "#c9ccf7", "#b3b7f3")]
_MARGIN = 48
# A frame keeps 6 points on each side.
_WIDTH = A4[0] - 2 * _MARGIN - 12
# A row is split between pages only where each part has this many points.
_TALL = 200
# Chinese has no spaces, and reportlab takes very long to break a word that runs over many lines.
_RUN_OF_MARKS = re.compile(r"(?:\[U\+\w+\]){4}(?=\[U\+)")
_REGULAR, _BOLD, _ITALIC = "Regular", "Semibold", "It"
# The fonts are the process's, and keep state while a document is written.
_one_at_a_time = threading.Lock()


def _style(size: float, font: str = _REGULAR, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", **{"fontName": font, "fontSize": size, "leading": size * 1.3, "textColor": _INK, **more})


_STYLES = {
    "kicker": _style(8.5, _BOLD, textColor=_ACCENT, spaceAfter=6),
    "title": _style(25, _BOLD, leading=29, spaceAfter=10),
    "section": _style(15, _BOLD, spaceBefore=18, spaceAfter=5),
    "heading": _style(10, _BOLD, spaceBefore=10, spaceAfter=2),
    "lead": _style(11.5, spaceAfter=6),
    "plain": _style(9.5, leading=13.5, spaceAfter=5),
    "item": _style(9.5, leading=13.5, spaceAfter=3, leftIndent=16, bulletFontName=_REGULAR, bulletFontSize=9.5),
    "quote": _style(9.5, leading=13.5, spaceAfter=3, leftIndent=14, rightIndent=14),
    "note": _style(8, textColor=_MUTED, spaceAfter=4),
    "author": _style(10.5),
    "total": _style(15, _BOLD),
    "column": _style(7, _BOLD, textColor=_MUTED),
    "middle column": _style(6.3, _BOLD, textColor=_MUTED, alignment=1),
    "cell": _style(8),
    "middle cell": _style(7.5, leading=8.5, alignment=1),
}


@cache
def _letters(font: str) -> frozenset[str]:
    """Registers the font. Source Sans has Latin, Greek and Cyrillic, but its italic has only Latin."""
    source = files("font_source_sans_pro").joinpath("files", f"SourceSansPro-{font}.ttf")
    registerFont(loaded := TTFont(font, io.BytesIO(source.read_bytes())))
    return frozenset(map(chr, loaded.face.charToGlyph)) | {"\n", "\t"}


class _Row(Flowable):
    """One interval of a chart or, with none, the labels of its axis."""

    def __init__(self, ticks: Sequence[tuple[float, str]], row: Interval | None = None) -> None:
        super().__init__()
        self.ticks, self.row = ticks, row

    def wrap(self, width: float, _height: float) -> tuple[float, float]:
        self.width, self.height = width, 13
        return self.width, self.height

    def draw(self) -> None:
        canvas, row, middle = self.canv, self.row, self.height / 2
        if row is None:
            canvas.setFont(_REGULAR, 7)
            canvas.setFillColor(_MUTED)
            for place, label in self.ticks:
                canvas.drawCentredString(place * self.width, 4, label)
            return
        canvas.setStrokeColor(_LINE)
        canvas.setLineWidth(0.4)
        canvas.lines([(place * self.width, 0, place * self.width, self.height) for place, _ in self.ticks])
        canvas.setLineCap(1)
        canvas.setStrokeColor(_ACCENT if row.open else _BAR)
        canvas.setLineWidth(0.8 if row.open else 3)
        canvas.setDash([1.5, 3] if row.open else [])
        canvas.line(row.low * self.width, middle, row.high * self.width, middle)
        canvas.setDash([])
        canvas.setLineWidth(0.9)
        canvas.setStrokeColor(_ACCENT)
        canvas.setFillColor(_ACCENT if row.strong else white)
        canvas.circle(row.value * self.width, middle, 2.6, fill=1)


class _Bookmark(Flowable):
    def __init__(self, key: str, title: str) -> None:
        super().__init__()
        self.key, self.title = key, title

    def draw(self) -> None:
        self.canv.bookmarkHorizontal(self.key, 0, 0)
        self.canv.addOutlineEntry(self.title, self.key)


class _Setter:
    def __init__(self) -> None:
        self.has_marks = False
        for font in _REGULAR, _BOLD, _ITALIC:
            _letters(font)

    def printable(self, text: str) -> str:
        text, known = unicodedata.normalize("NFC", visible(text)), _letters(_REGULAR)
        if known.issuperset(text):
            return text
        self.has_marks = True
        return _RUN_OF_MARKS.sub(r"\g<0> ", "".join(each if each in known else marked(each) for each in text))

    def markup(self, text: str, face: str = "") -> str:
        text = self.printable(text)
        font = {"strong": _BOLD, "code": _BOLD, "em": _ITALIC * _letters(_ITALIC).issuperset(text)}
        inner = escape(text).replace("\n", "<br/>")
        return f'<font name="{font[face]}">{inner}</font>' if font.get(face) else inner

    def text(self, text: str, style: str) -> Paragraph:
        return Paragraph(self.markup(text), _STYLES[style])

    def runs(self, runs: Sequence[Run]) -> str:
        return "".join(self.markup(each.text, each.face) for each in runs)

    def cell(self, cell: Cell, style: str, between: str = "<br/>") -> Paragraph:
        text = self.markup(cell.text, "strong" if cell.link else "")
        if cell.link:
            text = f'<a href="#{cell.link}">{text}</a>'
        if cell.anchor:
            text = f'<a name="{cell.anchor}"/>{text}'
        if cell.faint or cell.code:
            text = f'<font size="7" color="{(_MUTED if cell.faint else _INK).hexval()}">{text}</font>'
        if cell.note:
            size, colour = (5.5, _INK) if style == "middle cell" else (7, _MUTED)
            text += f'{between}<font size="{size}" color="{colour.hexval()}">{self.markup(cell.note)}</font>'
        return Paragraph(text, _STYLES[style])

    def name(self, name: str, width: float) -> str:
        """Breaks a model's name at its punctuation. reportlab would break it anywhere."""
        lines = [""]
        for piece in re.split(r"(?<=[-/: ])", self.printable(name)):
            if lines[-1] and stringWidth(lines[-1] + piece, _REGULAR, _STYLES["cell"].fontSize) > width - 6:
                lines.append("")
            lines[-1] += piece
        return "\n".join(lines)

    def story(self, document: Document) -> Iterator[Flowable]:
        yield self.text(document.kicker.upper(), "kicker")
        yield self.text(document.title, "title")
        for name, about in document.authors:
            yield self.cell(Cell(name, about), "author", "&nbsp; ")
        yield Spacer(0, 10)
        figures, names = zip(*document.totals, strict=True)
        yield _grid(
            [[self.text(each, "total") for each in figures], [self.text(each, "note") for each in names]],
            [_WIDTH / len(names)] * len(names),
            ("LINEABOVE", (0, 0), (-1, 0), 1.2, _INK),
            ("LINEBELOW", (0, -1), (-1, -1), 0.4, _LINE),
            ("TOPPADDING", (0, 0), (-1, 0), 7),
            ("BOTTOMPADDING", (0, -1), (-1, -1), 8),
        )
        for section in document.sections:
            # A heading is not left behind by its first chart.
            yield CondPageBreak(90 + next((_height(each) for each in section.blocks if isinstance(each, Chart)), 60))
            yield from (_Bookmark(section.key, section.title), self.text(section.title, "section"))
            for block in section.blocks:
                yield from self.block(block)

    def block(self, block: Block) -> Iterator[Flowable]:
        match block:
            case Text(runs, style):
                if style == "heading":
                    yield CondPageBreak(60)
                # A paragraph is laid out again at each page that it crosses. Only text in one face has line breaks.
                yield from (Paragraph(line, _STYLES[style]) for line in self.runs(runs).split("<br/>"))
            case Items(items, start):
                for number, item in enumerate(items, start or 0):
                    yield Paragraph(self.runs(item), _STYLES["item"], "•" if start is None else f"{number}.")
            case Table():
                yield from (CondPageBreak(90), self.text(block.caption, "heading"), self.table(block), Spacer(0, 4))
            case Chart():
                yield CondPageBreak(_height(block))
                yield from (self.text(block.title, "heading"), self.text(block.meaning, "note"), self.chart(block))
                if block.footnote:
                    yield self.text(block.footnote, "note")

    def table(self, table: Table) -> Flowable:
        unit = _WIDTH / sum(share for _, share in table.columns)
        widths = [share * (min(unit, 70) if table.matrix else unit) for _, share in table.columns]
        middle = ["middle " if table.matrix and index else "" for index in range(len(widths))]
        rows = [[self.text(title, f"{at}column") for at, (title, _) in zip(middle, table.columns, strict=True)]]
        for first, *rest in table.rows:
            cells = replace(first, text=self.name(first.text, widths[0])), *rest
            rows.append([self.cell(cell, f"{at}cell") for at, cell in zip(middle, cells, strict=True)])
        rules: list[tuple[Any, ...]] = [
            ("TOPPADDING", (0, 0), (-1, -1), 2.5),
            ("BOTTOMPADDING", (0, 0), (-1, -1), 3),
            ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
        ]
        if table.matrix:
            rules += [("GRID", (1, 1), (-1, -1), 1.2, white), ("RIGHTPADDING", (1, 0), (-1, -1), 0)]
            rules += [(side, (1, 0), (-1, 0), 2.5) for side in ("LEFTPADDING", "RIGHTPADDING")]
            rules += [
                ("BACKGROUND", (x, y), (x, y), _SOFT if cell.shade is None else _SHADES[cell.shade])
                for y, row in enumerate(table.rows, 1)
                for x, cell in enumerate(row[1:], 1)
            ]
        else:
            rules += [("LINEBELOW", (0, 0), (-1, -1), 0.4, _LINE), ("VALIGN", (0, 1), (-1, -1), "TOP")]
        return _grid(rows, widths, *rules, headed=True)

    def chart(self, chart: Chart) -> Flowable:
        widths = [_WIDTH * share for share in (0.33, 0.39, 0.28)]
        rows: list[list[Any]] = [
            [
                self.text(self.name(row.label, widths[0]), "cell"),
                _Row(chart.ticks, row),
                self.cell(row.figure, "cell", "&nbsp; "),
            ]
            for row in chart.rows
        ]
        return _grid([*rows, ["", _Row(chart.ticks), ""]], widths, ("LEFTPADDING", (2, 0), (2, -1), 8))


def _height(chart: Chart) -> float:
    """About what it needs to stay on one page, where a page can hold it."""
    return min(60 + 15 * len(chart.rows), 620)


def _grid(
    rows: Sequence[list[Any]], widths: Sequence[float], *rules: tuple[Any, ...], headed: bool = False
) -> Flowable:
    padding = {"LEFT": 0, "RIGHT": 6, "TOP": 0, "BOTTOM": 0}
    style: list[Any] = [(f"{side}PADDING", (0, 0), (-1, -1), size) for side, size in padding.items()]
    style += [("VALIGN", (0, 0), (-1, -1), "MIDDLE"), ("FONT", (0, 0), (-1, -1), _REGULAR, 8), *rules]
    return platypus.LongTable(rows, widths, style=style, repeatRows=int(headed), hAlign="LEFT", splitInRow=_TALL)


def write_pdf(document: Document, revised: int) -> bytes:
    """`revised` is its date, in seconds since 1970."""
    with _one_at_a_time:
        setter, buffer = _Setter(), io.BytesIO()
        story, footer = [*setter.story(document)], setter.printable(document.footer)
        notice = "[U+…] is the code of a character that this font lacks. atlas.html shows it." * setter.has_marks

        def finish_page(canvas: Canvas, _: object) -> None:
            canvas.setDateFormatter(lambda *_: time.strftime("D:%Y%m%d%H%M%SZ", time.gmtime(revised)))
            canvas.setFillColor(_MUTED)
            canvas.setFont(_REGULAR, min(7, 7 * (_WIDTH - 30) / stringWidth(footer, _REGULAR, 7)))
            canvas.drawString(_MARGIN + 6, 32, footer)
            canvas.drawString(_MARGIN + 6, 23, notice)
            canvas.drawRightString(A4[0] - _MARGIN - 6, 32, str(canvas.getPageNumber()))

        platypus.SimpleDocTemplate(
            buffer,
            pagesize=A4,
            leftMargin=_MARGIN,
            rightMargin=_MARGIN,
            topMargin=_MARGIN,
            bottomMargin=_MARGIN,
            title=document.title,
            author=", ".join(name for name, _ in document.authors),
            subject=document.kicker,
            creator="Terret",
            lang="en",
            # Otherwise it names Helvetica, which is not embedded.
            initialFontName=_REGULAR,
            invariant=1,
            # Builds of zlib compress differently, and a verifier compares bytes.
            pageCompression=0,
        ).build(story, onFirstPage=finish_page, onLaterPages=finish_page)
        return buffer.getvalue()
