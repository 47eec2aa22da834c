"""What a report is made of. The page and the PDF set the same document, so neither can say what the other does not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

# XML cannot hold most of them, and the rest would reorder the text around them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def marked(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def visible(text: str) -> str:
    return _CONTROL.sub(lambda found: marked(found[0]), text.replace("\r\n", "\n"))


@dataclass(frozen=True)
class Run:
    text: str
    face: Literal["", "strong", "em", "code"] = ""


@dataclass(frozen=True)
class Text:
    block: ClassVar = "text"
    runs: Sequence[Run]
    style: Literal["plain", "lead", "note", "quote", "heading"] = "plain"


@dataclass(frozen=True)
class Items:
    block: ClassVar = "items"
    items: Sequence[Sequence[Run]]
    # The first one's number, where they have numbers.
    start: int | None = None


@dataclass(frozen=True)
class Cell:
    text: str
    # A smaller line below it.
    note: str = ""
    # A claim's label, such as "C1", that it links to or is.
    link: str = ""
    anchor: str = ""
    # From 0 to 4, by how good a result is.
    shade: int | None = None
    faint: bool = False
    code: bool = False


@dataclass(frozen=True)
class Table:
    """Each row's first cell is its heading."""

    block: ClassVar = "table"
    caption: str
    # Each one's title and its share of the width.
    columns: Sequence[tuple[str, float]]
    rows: Sequence[Sequence[Cell]]
    # A grid of figures, which a phone scrolls rather than stacks.
    matrix: bool = False


@dataclass(frozen=True)
class Interval:
    """Its three places are from 0 to 1 along the axis."""

    label: str
    value: float
    low: float
    high: float
    # Nothing bounds it above.
    open: bool
    strong: bool
    figure: Cell


@dataclass(frozen=True)
class Chart:
    block: ClassVar = "chart"
    title: str
    meaning: str
    ticks: Sequence[tuple[float, str]]
    rows: Sequence[Interval]
    footnote: str


Block = Text | Items | Table | Chart


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    # Its kind and date.
    kicker: str
    # Each one's name, and what is said of them.
    authors: Sequence[tuple[str, str]]
    # A figure, and what it counts.
    totals: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    footer: str


def say(text: str, style: Literal["plain", "lead", "note", "quote", "heading"] = "plain") -> Text:
    return Text([Run(text)], style)


def from_markdown(source: str) -> list[Block]:
    """Paragraphs, headings, lists, emphasis and code. Markup, links and images stay as they were typed."""
    from markdown_it import MarkdownIt

    blocks: list[Block] = []
    items: list[list[Run]] = []
    depth, heading = 0, False
    for token in MarkdownIt("zero").enable(["backticks", "emphasis", "escape", "heading", "list"]).parse(source):
        if token.type.endswith(("list_open", "list_close")):
            if not depth:
                items = []
                blocks.append(Items(items, int(token.attrs.get("start", 1)) if token.tag == "ol" else None))
            depth += token.nesting
        elif token.type == "list_item_open" and depth == 1:
            items.append([])
        elif token.type.startswith("heading"):
            heading = token.nesting > 0
        elif token.type == "inline":
            runs: list[Run] = []
            faces: list[Literal["", "strong", "em"]] = [""]
            for child in token.children or []:
                if child.nesting > 0:
                    faces.append("strong" if child.tag == "strong" else "em")
                elif child.nesting < 0:
                    faces.pop()
                else:
                    runs.append(Run(child.content.replace("\n", " "), "code" if child.tag == "code" else faces[-1]))
            if depth:
                items[-1] += [Run("\n"), *runs] if items[-1] else runs
            else:
                blocks.append(Text(runs, "heading" if heading else "plain"))
    return blocks
