"""Reads a shell command into the parts that rules judge.

tree-sitter's grammar is not quite bash's, so only forms on which the two agree are trusted. Any other is an unknown
part, and is still searched for commands that a rule may deny.
"""

import re
import time
from collections.abc import Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from terret.approval.words import Part, Role, Word, plain_word
from terret.approval.wrappers import Script, inner

# With the scripts inside it, such as that of `bash -c`.
MAX_BYTES = 64_000
MAX_DEPTH = 40
MAX_PARTS = 300
MAX_WORDS = 1000
MAX_HERE_DOCUMENTS = 20
# The parser cannot be interrupted while it gives up on a pipeline, which takes the square of its length.
MAX_PIPES = 1000
# Of processor time. Some broken commands would take the parser a minute.
MAX_PARSE_SECONDS = 0.25

_BASH = Language(tree_sitter_bash.language())
_CHAINS = ("list", "pipeline", "negated_command")
_GROUPS = frozenset(
    [
        *("program", "subshell", "compound_statement", "do_group", "variable_assignments", *_CHAINS),
        *("if_statement", "elif_clause", "else_clause", "while_statement"),
    ]
)
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_STATEMENTS = _GROUPS | {"command", "redirected_statement", "declaration_command", "unset_command", "test_command"}
_STATEMENTS |= {"variable_assignment", "for_statement", "case_statement", "function_definition", "comment"}
# Other expansions can assign, or run what a variable holds.
_PLAIN_EXPANSION = re.compile(r"\$(\w+|[?@*#$!-])|\$\{#?\w+((:?[-+]|##?|%%?)[\w./*:-]*)?\}", re.ASCII)
# Control characters, and a line that is continued in the middle of an expansion.
_MISREAD = re.compile(r"[\0-\x08\x0b-\x1f\x7f]|\$\\\n")
# Names in lower case are a script's own, but for those with _, such as https_proxy.
_HARMLESS_VARIABLE = re.compile(
    r"[a-z][a-z0-9]*|CI|DEBUG|LANG|LC_ALL|TZ|NO_COLOR|FORCE_COLOR|NODE_ENV|RUST_BACKTRACE|RUST_LOG"
    r"|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED"
)
# Bash takes what is assigned to these as arithmetic, or as a command.
_EVALUATED_VARIABLE = re.compile(r"S?RANDOM|OPTIND|HISTCMD|SECONDS|PS[0-4]|PROMPT_COMMAND|ENV|BASH\w*")


class _TooMuch(Exception):
    pass


def read_command(command: str) -> list[Part]:
    reader = _Reader()
    try:
        reader.script(command, 0)
    except _TooMuch:
        reader.parts.append(Part(Role.UNKNOWN, "the rest of a command too long or too deeply nested to read"))
    return list(dict.fromkeys(reader.parts))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class _Reader:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.room = MAX_BYTES
        self.source = b""
        self.deadline = time.thread_time() + MAX_PARSE_SECONDS

    def add(self, role: Role, text: str, words: Sequence[Word] = ()) -> None:
        if len(self.parts) >= MAX_PARTS:
            raise _TooMuch
        self.parts.append(Part(role, text.strip(), tuple(words)))

    def doubt(self, node: Node) -> None:
        self.add(Role.UNKNOWN, _text(node))

    def script(self, text: str, depth: int) -> None:
        source = text.encode()
        self.room -= len(source)
        if self.room < 0 or text.count("<<") > MAX_HERE_DOCUMENTS or text.count("|") > MAX_PIPES:
            raise _TooMuch
        outer, self.source, before = self.source, source, len(self.parts)
        root = self.parse(source)
        margins = source[: root.start_byte] + source[root.end_byte :]
        if root.has_error or _MISREAD.search(text) or margins.strip():
            self.add(Role.UNKNOWN, text)
        self.statement(root, depth + 1)
        self.source = outer
        if any(part.role is Role.UNKNOWN for part in self.parts[before:]):
            # The grammar misreads a backslash at either end of a line. A second reading finds what it hid.
            respelled = re.sub(r"\n\\(\w)", r"\n'\1'", text.replace("\\\n", ""))
            if respelled != text:
                self.script(respelled, depth + 1)

    def parse(self, source: bytes) -> Node:
        try:
            return Parser(_BASH).parse(lambda at, _: source[at : at + 1024], progress_callback=self.is_late).root_node
        except ValueError:
            raise _TooMuch from None

    def is_late(self, _offset: int, _has_error: bool) -> bool:
        return time.thread_time() > self.deadline

    def check_gaps(self, node: Node, allowed: bytes) -> None:
        """What the grammar skipped between a node's children must be what bash skips."""
        for left, right in pairwise(node.children):
            gap = self.source[left.end_byte : right.start_byte]
            joined = gap.replace(b"\\\n", b"")
            run_together = not joined and (gap or (node.type == "command" and right.type not in _REDIRECTS))
            if joined.strip(allowed) or run_together:
                self.doubt(node)
                return

    def statement(self, node: Node, depth: int, trailing: Sequence[Word] = ()) -> None:
        """`trailing` are words after a redirection, which belong to the statement's last command."""
        if depth > MAX_DEPTH:
            raise _TooMuch
        kind = node.type
        self.check_gaps(node, b" \t" if kind in ("command", "redirected_statement", "test_command") else b" \t\n")
        if trailing and kind not in ("command", *_CHAINS):
            self.doubt(node)
        if kind in _GROUPS and (kind != "compound_statement" or re.match(r"\{\s", _text(node))):
            for child in self.unchained(node):
                last = child.end_byte == node.end_byte
                self.statement(child, depth + 1, trailing if last else ())
        elif kind == "command":
            self.simple_command(node, depth, trailing)
        elif kind == "redirected_statement":
            self.redirected(node, depth)
        elif kind == "variable_assignment":
            self.assignment(node, depth)
        elif kind == "declaration_command" and node.children[0].type == "export":
            self.export(node, depth)
        elif kind == "test_command" and node.children[0].type == "[" and (words := self.test_words(node)):
            self.run(words, depth)
        elif kind in ("for_statement", "case_statement", "case_item"):
            self.clauses(node, depth)
        elif kind == "function_definition":
            self.add(Role.EFFECT, f"function {_text(node.named_children[0])}")
            self.clauses(node, depth)
        elif kind != "comment" or self.source[: node.start_byte][-1:] not in b" \t\n;":
            self.doubt(node)
            self.search(node, depth)

    def redirected(self, node: Node, depth: int) -> None:
        children = node.named_children
        words = [word for child in children if child.type in _REDIRECTS for word in self.redirect(child, depth)]
        bodies = [child for child in children if child.type not in _REDIRECTS]
        for body in bodies:
            self.statement(body, depth + 1, words)
        if not bodies:
            self.run(words, depth)

    def export(self, node: Node, depth: int) -> None:
        for child in node.named_children:
            if child.type == "variable_assignment":
                self.assignment(child, depth)
            else:
                # Unlike an assignment, this word may be split into several.
                self.run([Word("export"), self.word(child, depth)], depth)

    def clauses(self, node: Node, depth: int) -> None:
        for child in node.named_children:
            if child == node.child_by_field_name("variable"):
                self.variable(Word(f"{_text(child)}=…", known=False))
            elif child.type in _STATEMENTS or child.type == "case_item":
                self.statement(child, depth + 1)
            else:
                self.word(child, depth)

    def unchained(self, node: Node) -> list[Node]:
        """The grammar nests `a && b && c` to the left, which should not count as depth."""
        later: list[Node] = []
        while node.type == "list" and node.named_children[0].type == "list":
            later += reversed(node.named_children[1:])
            node = node.named_children[0]
            self.check_gaps(node, b" \t\n")
        return [*node.named_children, *reversed(later)]

    def search(self, node: Node, depth: int) -> None:
        """Finds the commands inside something that is not understood."""
        pending = node.named_children[::-1]
        while pending:
            child = pending.pop()
            if child.type in _STATEMENTS:
                self.statement(child, depth + 1)
            else:
                pending += reversed(child.named_children)

    def test_words(self, node: Node) -> list[Word]:
        words = [plain_word(text) for text in _text(node).split(" ") if text]
        return [word for word in words if word] if all(words) else []

    def simple_command(self, node: Node, depth: int, trailing: Sequence[Word]) -> None:
        words = []
        for child in node.children:
            if child.type == "variable_assignment":
                self.assignment(child, depth)
            elif child.type in _REDIRECTS:
                words += self.redirect(child, depth)
            else:
                words.append(self.word(child, depth))
        self.run([*words, *trailing], depth)

    def run(self, words: Sequence[Word], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _TooMuch
        if not words:
            return
        part = Part(Role.COMMAND, " ".join(word.text for word in words), tuple(words))
        self.add(part.role, part.text, words[:MAX_WORDS])
        if len(words) > MAX_WORDS:
            raise _TooMuch
        for found in inner(part):
            if found is None:
                self.add(Role.UNKNOWN, part.text)
            elif isinstance(found, Script):
                self.script(found.text, depth + 1)
            elif isinstance(found, Word):
                self.variable(found)
            else:
                self.run(found, depth + 1)

    def assignment(self, node: Node, depth: int) -> None:
        self.check_gaps(node, b"")
        name, given = node.children[0], node.child_by_field_name("value")
        value = self.word(given, depth) if given else Word("")
        self.search(name, depth)
        self.variable(Word(f"{_text(name)}={value.text}", value.known))

    def variable(self, word: Word) -> None:
        name = word.text.partition("=")[0]
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or _EVALUATED_VARIABLE.fullmatch(name):
            self.add(Role.UNKNOWN, word.text)
        elif not _HARMLESS_VARIABLE.fullmatch(name):
            self.add(Role.VARIABLE, word.text, [word])

    def redirect(self, node: Node, depth: int) -> list[Word]:
        """Gives the words that follow it, which the grammar takes for more targets."""
        if node.type == "heredoc_redirect":
            return self.here_document(node, depth)
        self.check_gaps(node, b" \t")
        operator = next((child.type for child in node.children if not child.is_named), "")
        words = [self.word(child, depth) for child in node.named_children if child.type != "file_descriptor"]
        if not re.match(r"\d*[<>]|&>", _text(node)):
            self.doubt(node)
        if operator.endswith("-") or not words:
            return words
        target, *rest = words
        copies = operator in (">&", "<&") and target.text.isdigit()
        # Bash opens a connection for /dev/tcp/host/port.
        reads = operator == "<" and not target.text.startswith("/dev/")
        harmless = target.known and (copies or reads or target.text in ("/dev/null", "/dev/stdout", "/dev/stderr"))
        if operator == ">&" and not (target.known and re.fullmatch(r"[\w./-]+", target.text)):
            # Bash expands this target twice.
            self.doubt(node)
        if operator != "<<<" and not harmless:
            self.add(Role.EFFECT, f"{operator} {target.text}")
        return rest

    def here_document(self, node: Node, depth: int) -> list[Word]:
        marks = {child.type: child for child in node.children}
        start, end = marks.get("heredoc_start"), marks.get("heredoc_end")
        rest = [c for c in node.named_children if not c.type.startswith("heredoc_") and c.type != "file_descriptor"]
        words = []
        for child in rest:
            if child.type in _REDIRECTS:
                words += self.redirect(child, depth + 1)
            elif child.type in _STATEMENTS:
                self.statement(child, depth + 1)
            else:
                words.append(self.word(child, depth))
        if "heredoc_body" in marks:
            self.search(marks["heredoc_body"], depth)
        if not (start and end and self.is_plain_document(start, rest, end, "<<-" in marks)):
            self.doubt(node)
        return words

    def is_plain_document(self, start: Node, rest: list[Node], end: Node, indented: bool) -> bool:
        """Bash ends it where the grammar did, and runs nothing in it."""
        quoting = re.fullmatch(rb"""(['"]?)(\w+)\1""", start.text or b"")
        first, _, body = self.source[start.end_byte : end.end_byte].partition(b"\n")
        read_to = rest[-1].end_byte - start.end_byte if rest else 0
        if not quoting or read_to > len(first) or first[read_to:].strip() or b"<<" in first:
            return False
        if first[:1] not in b" \t|&<>":
            return False
        *lines, last = [line.lstrip(b"\t") if indented else line for line in body.split(b"\n")]
        ends_early = any(line == quoting[2] or (line.startswith(quoting[2]) and b")" in line) for line in lines)
        ends = last == quoting[2] and self.source[end.end_byte : end.end_byte + 1] in b"\n"
        return ends and not ends_early and bool(quoting[1] or not re.search(rb"[`\\]|\$[({\[]", body))

    def word(self, node: Node, depth: int) -> Word:
        if depth > MAX_DEPTH:
            raise _TooMuch
        kind, text = node.type, _text(node)
        if word := plain_word(text):
            return word
        if kind in ("command_name", "concatenation", "string"):
            self.check_gaps(node, b" \t\n" if kind == "string" else b"")
            pieces = [self.word(child, depth + 1).text for child in node.children if child.type not in ('"', "$")]
            return Word("".join(pieces), known=False)
        if kind == "string_content":
            if re.search(r'[`"]|\$[({\[\\]', re.sub(r'\\[`"$\\]', "", text)):
                self.doubt(node)
        elif kind == "ansi_c_string":
            if "\\'" in text:
                self.doubt(node)
            text = re.sub(r"\\x([2-7][0-9a-fA-F])|\\(1[0-7]{2})", _character, text[2:-1])
        elif kind in _SUBSTITUTIONS:
            self.check_gaps(node, b" \t\n")
            backquoted = text.lstrip().startswith(("`", "$`"))
            if (backquoted and re.search(r"[`\\#]|<<", text[1:-1])) or text.startswith("$(("):
                self.doubt(node)
            for child in node.named_children:
                self.statement(child, depth + 1)
        elif not (kind in ("simple_expansion", "expansion") and _PLAIN_EXPANSION.fullmatch(text.lstrip(" "))):
            self.doubt(node)
            self.search(node, depth)
        return Word(text, known=False)


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
