"""Splits a MEMORY.md, and the topic files that it links to, into statements that stand by themselves.

Each bullet, paragraph and table row becomes one, prefixed with the headings and bullets above it. Code, numbered steps
and a "Why:" stay with the text before them, and HTML comments are skipped. A topic file's own links are not followed. A
file whose front matter has `type: feedback` holds preferences.
"""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from terret.foundation.errors import Kind, TerretError
from terret.foundation.memory_links import MAX_CHARACTERS, MAX_TOPICS, linked_paths, topic_path
from terret.research.memory import statements
from terret.research.memory.keeper import MAX_VERSIONS
from terret.research.memory.statements import UNDER

_MAX_NESTING = 60
_PARSER = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING}).enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?=[\w-]+:)(.{0,5000}?)\n---[ \t]*(?=\n|\Z)", re.DOTALL)
_ABOUT_THE_USER = re.compile(r"""^\s*type: *["']?(feedback|preferences?)\b""", re.MULTILINE | re.IGNORECASE)
_PREFERENCES = re.compile(r"\b(preferences?|prefs|feedback|how (i like|to work with me))\b", re.IGNORECASE)
_PREFERRING = re.compile(r"(always|never|(i |(the )?user )?prefers?)\b", re.IGNORECASE)
_NO_TOPIC = re.compile(r"\W*((project|auto|agent|long.term|my) )?(memory|memories|notes|index)( index|\.md)?\W*", re.I)
# It goes with the paragraph before.
_ELABORATION = re.compile(r"\W{0,3}(why|how to apply|reason|because|example)\W{0,3}:", re.IGNORECASE)
_ONLY_A_LINK = re.compile(r"(see:? )?(\[[^\[\]]*\]\([^()]*\)|\[\[[^\[\]]*\]\]|@\S+)\.?", re.IGNORECASE)
_OTHER_BULLET = re.compile(r"^([ \t]*)[•◦▪‣][ \t]+", re.MULTILINE)
_BLOCK_START = re.compile(r"^[ \t]*(?:\r?\n[ \t]*\S|[-*+•◦▪‣][ \t])", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+")
_HEADING_CHARACTERS = 80
_LISTS = ("bullet_list", "ordered_list")
_CODE = ("fence", "code_block")


@dataclass(frozen=True)
class Note:
    text: str
    preference: bool
    file: str


@dataclass
class Reading:
    notes: list[Note] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Piece:
    context: tuple[str, ...]
    text: str
    line: int


def read_files(name: str, text: str, topics: Mapping[str, str]) -> Reading:
    if len(topics) > MAX_TOPICS or len(text) + sum(map(len, topics.values())) > MAX_CHARACTERS:
        raise TerretError(
            Kind.TOO_LARGE, f"An import is at most {MAX_CHARACTERS:,} characters, with {MAX_TOPICS} topic files."
        )
    if "\0" in text:
        raise TerretError(Kind.INVALID, "The file holds a NUL character, so it is not text. Save it as UTF-8.")
    reading, sent = Reading(), {topic_path(path).lower(): content for path, content in topics.items()}
    files = {name: text}
    for path in linked_paths(text):
        # A browser sends the names of files without their folders.
        content = sent.get(path.lower(), sent.get(posixpath.basename(path).lower()))
        if content is not None:
            files.setdefault(path, content)
        elif path != name:
            reading.missing.append(path)
    # A rough count, with room for headings and code, since parsing a flood of them would take many seconds.
    if sum(len(_BLOCK_START.findall(content)) for content in files.values()) > 2 * MAX_VERSIONS:
        raise _too_many()
    for path, content in files.items():
        _read(statements.visible(path)[:200], content, reading, "" if path == name else path)
    return reading


def _read(file: str, text: str, reading: Reading, topic: str) -> None:
    text = _OTHER_BULLET.sub(r"\1- ", "\n".join(text.removeprefix("\ufeff").splitlines()).replace("\xa0", " "))
    preferences = False
    if front := _FRONT_MATTER.match(text):
        preferences = bool(_ABOUT_THE_USER.search(front[1]))
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = _PARSER.parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        raise TerretError(Kind.TOO_LARGE, f"The lists in {file} are nested too deeply.")
    for piece in _document(Node(tokens).children):
        if _ONLY_A_LINK.fullmatch(piece.text) and linked_paths(piece.text):
            continue
        preferring = preferences or _PREFERENCES.search(" ".join((re.sub(r"[_-]", " ", topic), *piece.context)))
        prefix = "".join(f"{name}{UNDER}" for name in piece.context[-3:])
        for part in _fitted(piece.text, statements.MAX_CHARACTERS - len(prefix)):
            if not any(map(str.isalnum, part)):
                continue
            try:
                checked = statements.checked(prefix + part)
            except TerretError as error:
                reading.skipped.append(f"{file}, line {piece.line}: {error.message}")
            else:
                reading.notes.append(Note(checked, bool(preferring or _PREFERRING.match(part.lstrip("*_"))), file))
        if len(reading.notes) + len(reading.skipped) > MAX_VERSIONS:
            raise _too_many()


def _too_many() -> TerretError:
    return TerretError(Kind.TOO_LARGE, f"An import has at most {MAX_VERSIONS:,} bullets and paragraphs.")


def _fitted(text: str, room: int) -> Iterator[str]:
    """A long paragraph is split between sentences. Code is not, and so is reported."""
    if len(text) <= room or "\n" in text:
        yield text
        return
    part = ""
    for sentence in _SENTENCE_END.split(text):
        if part and len(part) + len(sentence) >= room:
            yield part
            part = ""
        part = f"{part} {sentence}".lstrip()
    yield part


def _document(nodes: Sequence[Node]) -> Iterator[_Piece]:
    headings: dict[int, str] = {}
    section: list[Node] = []
    for node in (*nodes, None):
        if node and node.type != "heading":
            section.append(node)
            continue
        yield from _blocks(section, tuple(name for name in headings.values() if not _NO_TOPIC.fullmatch(name)))
        if node:
            level, section = int(node.tag[1]), []
            headings = {depth: name for depth, name in headings.items() if depth < level} | {level: _label(_text(node))}


def _blocks(nodes: Sequence[Node], context: tuple[str, ...], in_item: bool = False) -> Iterator[_Piece]:
    """A paragraph takes along the code or the steps that follow it, and heads a list that it introduces."""
    lead: _Piece | None = None
    for node in nodes:
        text, line = _text(node), node.map[0] + 1 if node.map else 0
        steps = node.type == "ordered_list" and len(text) < statements.MAX_CHARACTERS * 3 // 4
        introduces = lead and (
            in_item or lead.text.rstrip("*_").endswith(":") or re.fullmatch(r"\*\*.*\*\*", lead.text)
        )
        if lead and (node.type in _CODE or (steps and introduces) or _ELABORATION.match(text)):
            lead = _Piece(context, f"{lead.text}\n{text}", lead.line)
            continue
        inner = context
        if lead and introduces and node.type in (*_LISTS, "table"):
            inner = (*context, _label(lead.text))
        # A short label lives on in what it heads. A whole statement stands by itself too.
        if lead and (inner == context or len(lead.text) > _HEADING_CHARACTERS or not _is_label(lead.text)):
            yield lead
        lead = None
        if node.type in _LISTS and not (steps and _is_procedure(context)):
            for item in node.children:
                yield from _blocks(item.children, inner, in_item=True)
        elif node.type == "blockquote":
            yield from _blocks(node.children, inner)
        elif node.type == "table":
            yield from (_Piece(inner, row, line) for row in _rows(node))
        elif text:
            lead = _Piece(context, text, line)
    if lead:
        yield lead


def _is_procedure(context: tuple[str, ...]) -> bool:
    return bool(
        context and re.search(r"(?i)how to|steps|procedure|process|checklist|releas|deploy|set ?up", context[-1])
    )


def _is_label(text: str) -> bool:
    return text.rstrip("*_").endswith(":") or (len(text.split()) <= 3 and not text.endswith("."))


def _label(text: str) -> str:
    label = " ".join(text.replace("**", "").split()).strip("*_: .")
    return label if len(label) <= _HEADING_CHARACTERS else f"{label[:_HEADING_CHARACTERS]}…"


def _text(node: Node) -> str:
    if node.type in _CODE:
        return f"```{node.info.strip()}\n{node.content.rstrip()}\n```"
    if node.type == "inline":
        return " ".join(re.sub(r"<!--.{0,2000}?-->", "", node.content, flags=re.DOTALL).split())
    if node.type == "html_block":
        # Comments and tags are not shown where the file is read, so they are not taken from it.
        return " ".join(re.sub(r"<!--.*?(-->|\Z)|<[^<>]*>", " ", node.content, flags=re.DOTALL).split())
    if node.type in _LISTS:
        marks = (f"{n}." if node.type == "ordered_list" else "-" for n in range(1, len(node.children) + 1))
        items = (textwrap.indent(_text(item), "   ").lstrip() for item in node.children)
        return "\n".join(f"{mark} {item}" for mark, item in zip(marks, items, strict=True))
    return "\n".join(filter(None, map(_text, node.children)))


def _rows(table: Node) -> Iterator[str]:
    head, *rows = ([_text(cell) for cell in row.children] for part in table.children for row in part.children)
    for row in rows:
        yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(head, row, strict=False) if cell)
