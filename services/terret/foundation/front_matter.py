"""A Markdown file's front matter: as YAML where it is that, and otherwise as its author meant it."""

import re
import textwrap
from typing import Any

import yaml

from terret.foundation.errors import Kind, TerretError

MAX_CHARACTERS = 64_000
_MAX_DEPTH = 20
# With aliases written out, a character counting as one and a value as ten.
_MAX_WEIGHT = 500_000
_FIELD = re.compile(r"""["']?([^\W\d][\w .-]{0,80}?)["']?[ \t]*:(.*)""")
# As in "Closes issue #12". A comment has a space after its sign.
_CUT_DESCRIPTION = re.compile(r"^(description): +((\S[^\n]*?) #[^\s#].*)", re.IGNORECASE | re.MULTILINE)
_BLOCK_MARKER = re.compile(r"[>|][+\-\d]{0,2}")


def read(text: str) -> tuple[dict[str, Any], list[str]]:
    """The fields and any warnings. Every scalar is text, so `name: 2024` and `description: no` mean what they say."""
    if len(text) > MAX_CHARACTERS:
        raise TerretError(Kind.INVALID, f"Its front matter is over {MAX_CHARACTERS:,} characters.")
    text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    fields, warnings = _read(text)
    if (cut := _CUT_DESCRIPTION.search(text)) and fields.get(cut[1]) == cut[3]:
        fields[cut[1]] = cut[2]
        warnings.append("Its description needs quotes, or other programs take the part from # on for a comment.")
    return fields, warnings


def _read(text: str) -> tuple[dict[str, Any], list[str]]:
    try:
        if isinstance(fields := _load(text), dict):
            return fields, []
        fault = "it is not a list of `key: value` lines"
    except yaml.MarkedYAMLError as error:
        # The line of dashes is the first.
        fault = f"line {error.problem_mark.line + 2}: {error.problem}" if error.problem_mark else str(error.problem)
    except yaml.YAMLError as error:
        fault = str(error).splitlines()[0]
    fields = {key: _value(first, rest) for key, first, rest in _fields(textwrap.dedent(text))}
    return fields, [f"Its front matter is not valid YAML ({fault}), so it was read line by line."]


def _load(text: str) -> Any:
    check_size(text, "Its front matter", _MAX_WEIGHT)
    return yaml.load(text, yaml.CBaseLoader)


def check_size(text: str | bytes, what: str, most_weight: int) -> None:
    """Goes by the parser's events, since building the values is what a deep or self-multiplying text would stall."""
    weight = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    # For each open collection: its anchor, the weight before it, and the depth of what it holds.
    above: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            above.append((event.anchor, weight, 0))
            weight += 10
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, inside = above.pop()
            depth = inside + 1
            anchors[anchor] = weight - before, depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 10 + len(event.value), 0
            weight += 10 + len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (0, 0))
            weight += size
        if above and depth > above[-1][2]:
            above[-1] = (*above[-1][:2], depth)
        if len(above) + depth > _MAX_DEPTH:
            raise TerretError(Kind.INVALID, f"{what} is nested more than {_MAX_DEPTH} deep.")
        if weight > most_weight:
            raise TerretError(Kind.INVALID, f"{what} is too large once its aliases are written out.")


def _fields(text: str) -> list[tuple[str, str, list[str]]]:
    """Each key, with the rest of its line and the lines up to the next key."""
    found: list[tuple[str, str, list[str]]] = []
    for line in text.split("\n"):
        field = _FIELD.fullmatch(line)
        # A line that starts with a URL, or with a few words and a colon, goes on from the one before.
        if field and not field[2].startswith("//") and " " not in field[1]:
            found.append((field[1], field[2].strip(), []))
        elif found and not line.startswith("#"):
            found[-1][2].append(line.expandtabs(2))
    return found


def _value(first: str, rest: list[str]) -> Any:
    """One field's fault does not change how the others are read."""
    try:
        return _load("\n".join([f"key: {first}", *rest, ""]))["key"]
    except yaml.YAMLError:
        pass
    below = textwrap.dedent("\n".join(rest)).strip()
    if _BLOCK_MARKER.fullmatch(first):
        return below if first.startswith("|") else " ".join(below.split())
    text = " ".join(f"{first} {below}".split())
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text
