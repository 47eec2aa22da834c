"""Markdown as terminal lines, while it is still being written.

A line in scrollback cannot be changed, so a block is given out only when no later text can alter it. Only the
unfinished block is parsed again, which keeps the cost linear.
"""

import re
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype
from pygments.util import ClassNotFound
from rich import box
from rich.console import Console
from rich.style import Style
from rich.syntax import ANSI_DARK, ANSISyntaxTheme
from rich.table import Table
from rich.text import Text

from terret.cli.lines import Lines, prefixed, wrap
from terret.cli.text import one_line, plain

_MAX_NESTING = 40
# HTML and link definitions stay as text: parsed, they would vanish.
_PARSER = MarkdownIt("js-default", {"html": False, "maxNesting": _MAX_NESTING}).disable("reference")
_THEME = ANSISyntaxTheme(ANSI_DARK)
_INLINE_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
# An unfinished block longer than this is parsed only each time that it has grown by a quarter.
_SHORT = 4000
# Some lexers take quadratic time over one line.
_LONGEST_HIGHLIGHTED = 1000


class MarkdownStream:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._parse_at = 0
        self._begun = False
        # The pending text goes on with a list or a code block that has been given out in part.
        self._next_number: int | None = None
        self._in_list = False
        self._in_code = False

    def feed(self, text: str, width: int) -> Lines:
        """Gives the lines that this text has settled."""
        text = text.replace("\r", "")
        self._pieces.append(text)
        self._length += len(text)
        if "\n" not in text or self._length < self._parse_at:
            return []
        source = "".join(self._pieces).split("\n")
        # The last line is unfinished, and may yet turn into anything.
        lines, rest = self._settle(source[:-1], width)
        self._pieces = ["\n".join([*rest, source[-1]])]
        self._length = len(self._pieces[0])
        self._parse_at = self._length * 5 // 4 if self._length > _SHORT else 0
        self._begun |= bool(lines)
        return lines

    def finish(self, width: int) -> Lines:
        return self._render(_parse("".join(self._pieces)), width)

    def preview(self, width: int) -> Lines:
        """How the unsettled text looks so far, or the end of it."""
        if self._length <= _SHORT:
            return self.finish(width)
        return wrap(Text(plain("".join(piece[-_SHORT:] for piece in self._pieces[-_SHORT:])[-_SHORT:])), width)

    def _settle(self, source: list[str], width: int) -> tuple[Lines, list[str]]:
        if not (blocks := _parse("\n".join(source) + "\n")):
            return [], source
        *done, last = blocks
        lines = self._render(done, width)
        if done:
            self._begun, self._in_list, self._in_code, self._next_number = True, False, False, None
        start = _span(last)[0]
        gap = [Text()] if self._begun and not (self._in_list or self._in_code) else []
        if last.type.endswith("_list") and len(last.children) > 1:
            *items, final = last.children
            number = self._next_number or int(last.attrs.get("start", 1))
            lines += gap + _items(items, number, width)
            self._in_list, self._next_number = True, number + len(items)
            return lines, source[_span(final)[0] :]
        if last.type == "fence":
            code, clean_breaks = _highlight(last)
            if settled := max((each for each in clean_breaks if each < len(code)), default=0):
                lines += gap + ([] if self._in_code else [_rule(last, width)]) + code[:settled]
                self._in_code = True
                return lines, [source[start], *source[start + 1 + settled :]]
        return lines, source[start:]

    def _render(self, blocks: Sequence[Node], width: int) -> Lines:
        lines: Lines = []
        for index, block in enumerate(blocks):
            if index == 0 and self._in_list:
                lines += _items(block.children, self._next_number or 0, width)
            elif index == 0 and self._in_code:
                lines += _block(block, width)[1:]
            else:
                lines += ([Text()] if index or self._begun else []) + _block(block, width)
        return lines


def _parse(source: str) -> list[Node]:
    tokens = _PARSER.parse(source)
    deepest = max((token.level for token in tokens), default=0)
    if deepest >= _MAX_NESTING - 1:
        # The parser drops what is nested deeper, so this shows as it was written.
        tokens = _PARSER.parse("    .")
        tokens[0].content, tokens[0].map = source, [0, 0]
    for token in tokens:
        # The tree is built by recursion, and emphasis can nest without end.
        if token.children and max(child.level for child in token.children) > _MAX_NESTING:
            token.children = None
    root = Node(tokens)
    lines = source.split("\n")
    for table in (node for node in root.walk() if node.type == "table"):
        # The parser drops the cells that a row has too many of, as it has when code in it holds a bar.
        rows = lines[slice(*_span(table))]
        if max(map(_bars, rows)) > _bars(rows[1]):
            table.meta["source"] = "\n".join(rows)
    return root.children


def _bars(row: str) -> int:
    return row.replace("\\|", "").strip("> |\t").count("|")


def _span(node: Node) -> tuple[int, int]:
    assert node.map
    return node.map


def _blocks(nodes: Sequence[Node], width: int, *, spaced: bool) -> Lines:
    lines: Lines = []
    for node in nodes:
        lines += ([Text()] if lines and spaced and not node.type.endswith("_list") else []) + _block(node, width)
    return lines


def _block(node: Node, width: int) -> Lines:
    match node.type:
        case "paragraph":
            return wrap(_inline(node), width)
        case "heading":
            heading = _inline(node)
            heading.stylize("bold underline" if node.tag == "h1" else "bold")
            return wrap(heading, width)
        case "bullet_list" | "ordered_list":
            return _items(node.children, int(node.attrs.get("start", 1)), width)
        case "blockquote":
            return prefixed(_blocks(node.children, width - 2, spaced=True), Text("▎ ", "dim"))
        case "fence":
            return [_rule(node, width), *_highlight(node)[0], Text("─" * min(width, 40), "dim")]
        case "table" if "source" in node.meta:
            return wrap(Text(plain(node.meta["source"])), width)
        case "table":
            return _table(node, width)
        case "hr":
            return [Text("─" * min(width, 40), "dim")]
    return [Text("    " + line) for line in plain(node.content).rstrip("\n").split("\n")]


def _items(items: Sequence[Node], first_number: int, width: int) -> Lines:
    lines: Lines = []
    for number, item in enumerate(items, first_number):
        marker = f"{number}. " if item.info else "• "
        body = _blocks(item.children, width - len(marker), spaced=False) or [Text()]
        lines += prefixed(body, Text(" " * len(marker)), first=Text(marker, "dim"))
    return lines


def _stray_marker(before: Node | None, node: Node, after: Node | None) -> str:
    """Markdown sees emphasis in `__init__.py` and `2*3*4`, where the writer meant none."""
    if node.type not in ("em", "strong") or not node.children:
        return ""
    first, last = node.children[0].content, node.children[-1].content
    if node.markup == "__":
        return node.markup if len(node.children) == 1 and re.fullmatch(r"\w+", first) else ""
    edges = [before.content[-1:] + first[:1]] if before and before.type == "text" else []
    edges += [last[-1:] + after.content[:1]] if after and after.type == "text" and node.markup == "*" else []
    return node.markup if any(re.fullmatch("[A-Za-z0-9]{2}", edge) for edge in edges) else ""


def _inline(node: Node, marker: str = "") -> Text:
    """With a `marker`, emphasis shows as it was written."""
    # Entities are decoded by now, so this is the place to drop control characters.
    if node.type in ("softbreak", "hardbreak"):
        return Text("\n")
    if not node.children:
        text = Text.assemble((plain(node.content), "cyan" if node.type == "code_inline" else ""))
    else:
        row = [None, *node.children, None]
        text = Text().join(
            _inline(child, _stray_marker(row[index], child, row[index + 2]))
            for index, child in enumerate(node.children)
        )
    if marker:
        return Text.assemble(marker, text, marker)
    if style := _INLINE_STYLES.get(node.type):
        text.stylize(style)
    if (target := node.attrs.get("href") or node.attrs.get("src")) and node.markup != "autolink":
        shown = one_line(_PARSER.normalizeLinkText(str(target)))
        text.append(f" ({shown})" if shown != text.plain else "", "dim")
    return text


def _table(node: Node, width: int) -> Lines:
    header, *rows = [[_inline(cell) for cell in row.children] for part in node.children for row in part.children]
    if (
        width < 12 * len(header)
        and sum(max(map(len, column)) + 3 for column in zip(header, *rows, strict=True)) > width
    ):
        # Too narrow for columns: each row becomes a list of its cells.
        lines: Lines = []
        for row in rows or [[Text()] * len(header)]:
            lines += [Text()] if lines else []
            for name, cell in zip(header, row, strict=True):
                lines += wrap(Text.assemble((f"{name.plain}: ", "bold"), cell), width)
        return lines
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for name, source in zip(header, node.children[0].children[0].children, strict=True):
        table.add_column(name, overflow="fold", justify="right" if "right" in str(source.attrs) else "left")
    for row in rows:
        table.add_row(*row)
    rendered = Console(width=width, height=25).render_lines(table, pad=False)
    return [Text.assemble(*((segment.text, segment.style or "") for segment in line)) for line in rendered]


def _language(fence: Node) -> str:
    return one_line(fence.info).partition(" ")[0]


def _rule(fence: Node, width: int) -> Text:
    label = f"── {one_line(fence.info)} " if fence.info.strip() else ""
    return Text(label.ljust(min(width, 40), "─"), "dim")


@cache
def _lexer(language: str) -> Lexer:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)


def _highlight(fence: Node) -> tuple[Lines, list[int]]:
    """The code's lines, and the numbers of those that begin outside any string or comment.

    The terminal wraps them, so that a copy has the line breaks of the code alone.
    """
    code = plain(fence.content)
    too_long = max(map(len, code.split("\n"))) > _LONGEST_HIGHLIGHTED
    lines, clean_breaks = [Text()], []
    for kind, text in _lexer("text" if too_long else _language(fence)).get_tokens(code) if code else ():
        style = _THEME.get_style_for_token(kind) if text.strip() else Style.null()
        for index, part in enumerate(text.split("\n")):
            if index:
                if not (is_token_subtype(kind, String) or is_token_subtype(kind, Comment.Multiline)):
                    clean_breaks.append(len(lines))
                lines.append(Text())
            lines[-1].append(part, style)
    return lines if lines[-1] else lines[:-1], clean_breaks
