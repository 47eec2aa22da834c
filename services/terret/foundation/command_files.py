"""Reads a slash command's Markdown file. The server and the command line share this."""

import re
from dataclasses import dataclass
from typing import Any

from terret.foundation.errors import Kind, TerretError

MAX_CHARACTERS = 200_000
MAX_NAME = 100
MAX_DEPTH = 5
NAME = r"\w[\w.:-]*"
# The chat's own commands.
BUILT_IN = frozenset(
    """model prefer why rate factual local mode rules skills skill drop research memory remember forget cost context
    diff undo redo background stop compact sessions rename fork export clear help exit quit""".split()  # noqa: SIM905
)
_MAX_TOOLS = 200
_DESCRIPTION_CHARACTERS = 200
_FILE = re.compile(r"\s*-{3}[^\S\n]*\n(.*?)^(?:-{3,}|\.\.\.)[^\S\n]*$(.*)", re.DOTALL | re.MULTILINE)
_TOOL = re.compile(r"""[^\s,()\[\]"']+(?:\([^()]*+(?:\([^()]*+\)[^()]*+)*+\))?""")
# As people write it, `[file] [line]` is not YAML, and `[file]` is a list.
_HINT = re.compile(r"^argument[-_]hint *: *(\[.*)$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    body: str
    description: str
    argument_hint: str
    model: str
    allowed_tools: list[str]
    # What its arguments are called, in their order.
    argument_names: list[str]


def name_for(path: str) -> str:
    """`git/Fix up.md` is git:fix-up."""
    return re.sub(r"\s+", "-", re.sub(r"\.md$", "", path.strip().lower()).strip("/")).replace("/", ":")


def check_name(name: str) -> None:
    if len(name) > MAX_NAME or not re.fullmatch(NAME, name):
        raise TerretError(Kind.INVALID, f"A command's name has up to {MAX_NAME} letters, digits and . : _ -")
    if name in BUILT_IN:
        raise TerretError(Kind.INVALID, f"/{name} is built in. Give the command another name.")


def parse(text: str) -> Definition:
    # YAML takes long to import.
    from terret.foundation import front_matter

    if len(text) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A command has at most {MAX_CHARACTERS:,} characters.")
    if "\0" in text:
        raise TerretError(Kind.INVALID, "It holds NUL bytes, so it is not text.")
    text = re.sub(r"\r\r\n|\r\n?", "\n", text.removeprefix("\ufeff"))
    parts = _FILE.fullmatch(text)
    if not parts and re.match(r"\s*---[^\S\n]*\n[\w-]+ *:", text):
        raise TerretError(Kind.INVALID, "Its front matter does not end. Put a line of --- after it.")
    head, body = parts.groups() if parts else ("", text)
    given = front_matter.read(_HINT.sub("", head))[0] if head.strip() else {}
    fields = {re.sub(r"[-_ ]", "", str(key).lower()): value for key, value in given.items()}
    if not (body := body.strip()):
        raise TerretError(Kind.INVALID, "It has no text to send.")
    if len(tools := _TOOL.findall(_line(fields, "allowedtools"))) > _MAX_TOOLS:
        raise TerretError(Kind.TOO_LARGE, f"A command names at most {_MAX_TOOLS} tools.")
    hint = found[1].strip() if (found := _HINT.search(head)) else _line(fields, "argumenthint")
    description = _line(fields, "description") or body.partition("\n")[0].lstrip("# ")
    names = re.findall(r"[A-Za-z_]\w*", _line(fields, "arguments"))
    return Definition(body, _short(description), _short(hint), _line(fields, "model")[:200], tools, names)


def _short(text: str) -> str:
    return text if len(text) <= _DESCRIPTION_CHARACTERS else f"{text[:_DESCRIPTION_CHARACTERS]}…"


def _line(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    if key == "allowedtools" and not isinstance(value, str):
        raise TerretError(Kind.INVALID, "Its allowed-tools must be a list of names.")
    return " ".join(value.split()) if isinstance(value, str) else ""
