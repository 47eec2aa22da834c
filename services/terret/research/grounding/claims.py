"""Splits an answer in Markdown into the claims that it makes.

A claim is a sentence, a list item or a table row. Fenced code and questions are none, and a heading or a lead-in is one
only if it cites or gives a measure. An entry under "Sources" needs only a known number. A sentence such as "I could not
find its price" needs no source, unless a further clause gives a figure. That rule knows only English.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from markdown_it import MarkdownIt

from terret.research.grounding.citations import Cited, read_citation
from terret.research.grounding.figures import figures_in
from terret.research.grounding.sentences import CITED, sentences

_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "reference"])
_CODE_OR_BRACKET = re.compile(r"`[^`\n]{1,300}`|\[")
_CITATION = re.compile(f"{CITED}+")
_MARKER = re.compile(r"[ \t>]*+(?:#{1,6} +|(?:(?:[-*+]|(?P<number>\d{1,9})[.)]) +(?:\[[ xX]\] +)?)*+)")
_LINK = re.compile(r"!?\[([^\[\]]{0,500})\]\([^\s()]{0,2000}\)")
_EMPHASIS = re.compile(r"\*{2,3}|`|(?<!\w)[*_]{1,2}(?=\w)|(?<=[\w.:])[*_]{1,2}(?!\w)|(?<=\n)[ \t]*>+")
_SOURCE_LIST = re.compile(r"(?:sources?|references?|bibliography|works cited|citations):?", re.I)
_COURTESY = re.compile(
    r"(?:hello|hi|sure|okay|ok|thanks|thank you|you['’]re welcome|sorry|i hope (?:this|that) helps)\W*"
    r"|let me know\b[^;:—]*",
    re.I,
)
_NOT_FOUND = re.compile(
    r"""(?:\w+,[ ])?(?:
      (?:I|we)[ ](?:could|can|did|do|was|were|am)(?:[ ]?not|n?['’]t|[ ]unable)(?:[ ]able)?(?:[ ]to)?
        [ ](?:find|know|confirm|verify|determine|establish|tell|say|answer)
    | (?:I|we)[ ]found[ ]no(?:thing)?
    | nothing[ ](?:\w+[ ])?was[ ]found
    | no[ ](?:other[ ]|further[ ])?(?:sources?|documents?|files?|information)\b[^.,]{0,80}
        [ ](?:found|says?|gives?|states?|mentions?|covers?)
    | none[ ]of[ ]the(?:se)?[ ](?:sources|documents|files)
    | (?:the|these|my)[ ](?:\w+[ ])?(?:sources?|documents?|files?|library|search(?:es)?)[ ]
        (?:(?:do|does|did)(?:[ ]not|n['’]t)[ ](?:say|state|mention|cover|give|address|report|answer|find|specify)
        |(?:says?|found)[ ]nothing)
    )\b(?!.*(?:;|\b(?:but|so|though|although|yet)\b))""",
    re.I | re.X,
)
_FURTHER_CLAUSE = re.compile(r"(?<=.{20})(?:[,:] |—| [-–] | \()")
_REFERS_BACK = re.compile(r"(?:it|its|they|their|this|these|that|those|he|she|his|her|both|such)\b", re.I)


@dataclass
class Statement:
    text: str
    start: int
    end: int
    cited: list[Cited]
    # The heading, the table's header or the sentence before, without which it may mean nothing.
    context: str = ""
    # An entry in a list of sources. All that it claims is that the source exists.
    listed: bool = False


@dataclass
class Answer:
    statements: list[Statement] = field(default_factory=list)
    # It says of something that it was not found, which needs no source.
    admits: bool = False


def split(answer: str) -> Answer:
    return _Splitter(answer).split()


class _Splitter:
    def __init__(self, answer: str) -> None:
        self._answer = answer
        self._result = Answer()
        self._lead = ""
        self._in_sources = False

    def split(self) -> Answer:
        header: list[str] = []
        for kind, start, end in _blocks(self._answer):
            block = _Block(self._answer, start, end)
            whole = _plain(block.masked)
            if _SOURCE_LIST.fullmatch(whole):
                self._in_sources = True
            elif kind in ("header", "row"):
                cells = [_plain(cell) for cell in re.split(r"(?<!\\)\|", block.masked.strip().strip("|"))]
                header = cells if kind == "header" else header
                if kind == "row" or block.cited:
                    context = f"{self._lead} Columns: {' | '.join(header)}".strip()
                    self._add(block.statement(0, len(block.masked.rstrip()), " | ".join(cells), context))
            elif kind == "heading" or re.fullmatch(r"\*\*[^*.]{1,80}\*\*:?\s*", block.masked):
                self._in_sources = False
                self._add_lead(block.statement(0, len(block.masked.rstrip()), whole, ""))
            elif self._in_sources:
                self._add_entries(start, end)
            else:
                self._add_sentences(block)
        return self._result

    def _add_entries(self, start: int, end: int) -> None:
        for line in re.compile(r"[^\r\n]+").finditer(self._answer, start, end):
            block = _Block(self._answer, *line.span())
            if block.masked.startswith(CITED) or (block.number and not block.cited):
                entry = block.statement(0, len(block.masked), _plain(block.masked).lstrip(": "), "")
                entry.cited, entry.listed = entry.cited or [Cited(block.number, None, 0, 0)], True
                self._result.statements.append(entry)
            else:
                self._add_sentences(block)

    def _add_sentences(self, block: "_Block") -> None:
        before = ""
        for start, end in sentences(block.masked, 0, len(block.masked)):
            text = _plain(block.masked[start:end])
            context = f"{self._lead} {before if _REFERS_BACK.match(text) else ''}".strip()
            statement, before = block.statement(start, end, text, context), text
            if text.endswith(":"):
                self._add_lead(statement)
            elif statement.cited:
                self._add(statement)
            elif _NOT_FOUND.match(text) and not _gives_measure("".join(_FURTHER_CLAUSE.split(text, 1)[1:])):
                self._result.admits = True
            elif not (text.endswith("?") or _COURTESY.fullmatch(text)):
                self._add(statement)

    def _add_lead(self, statement: Statement) -> None:
        """A heading or a lead-in is a claim only where it cites, or gives a measure."""
        self._lead = statement.text[:300]
        if statement.cited or _gives_measure(statement.text):
            self._add(statement)

    def _add(self, statement: Statement) -> None:
        statements = self._result.statements
        if re.search(r"[^\W_]", statement.text):
            statements.append(statement)
        elif statement.cited and statements:
            # Citations on a line of their own.
            statements[-1].cited += statement.cited
            statements[-1].end = statement.end
        elif statement.cited:
            statement.listed = True
            statements.append(statement)


class _Block:
    """A paragraph, heading or row, with its citations masked."""

    def __init__(self, answer: str, start: int, end: int) -> None:
        marker = _MARKER.match(answer, start, end)
        assert marker
        self.number = int(marker["number"] or 0)
        self._start = done = look = marker.end()
        # By where each bracket begins in `masked`.
        self.cited: dict[int, list[Cited]] = {}
        pieces: list[str] = []
        while found := _CODE_OR_BRACKET.search(answer, look, end):
            look = found.end()
            if cited := read_citation(answer, found.start(), end):
                self.cited[found.start() - self._start] = cited
                look = cited[0].end
                pieces += answer[done : found.start()].replace(CITED, " "), CITED * (look - found.start())
                done = look
        self.masked = "".join([*pieces, answer[done:end].replace(CITED, " ")])

    def statement(self, start: int, end: int, text: str, context: str) -> Statement:
        cited = []
        for run in _CITATION.finditer(self.masked, start, end):
            at = run.start()
            while at < run.end():
                cited += self.cited[at]
                at = cited[-1].end - self._start
        return Statement(text, self._start + start, self._start + end, cited, context)


def _blocks(answer: str) -> Iterator[tuple[str, int, int]]:
    """The kind and span of all that is neither code nor a rule."""
    lines = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", answer)))]
    in_header = False
    for token in _BLOCKS.parse(answer):
        in_header = token.type == "thead_open" or (in_header and token.type != "thead_close")
        if not token.map:
            continue
        first, last = token.map
        if token.type == "heading_open":
            yield "heading", lines[first], lines[max(last - 1, first + 1)]
        elif token.type == "tr_open":
            yield "header" if in_header else "row", lines[first], lines[last]
        # Prose that is indented by accident is far more common than code without a fence.
        elif token.type in ("paragraph_open", "code_block"):
            yield "paragraph", lines[first], lines[last]


def _gives_measure(text: str) -> bool:
    return any(figure.unit and not figure.loose for figure in figures_in(text))


def _plain(masked: str) -> str:
    text = " ".join(_EMPHASIS.sub("", _LINK.sub(r"\1", _CITATION.sub(CITED, masked))).split())
    return re.sub(rf" ?(?:\({CITED}\)|{CITED}(?:[ ,;]{{0,2}}{CITED})*)", "", text).strip()
