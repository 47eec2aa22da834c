"""SKILL.md, read leniently and written strictly.

Every scalar is read as text, and front matter that is not YAML is read line by line, with a warning. A missing name is
the folder's, and a name or description outside the specification is kept as declared. What is written is parsed back
first. It does not keep YAML's comments.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import yaml

from terret.foundation import front_matter
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_text import manifest_text
from terret.foundation.unicode_forms import normalized
from terret.v1.skill_parts_pb2 import SkillContent, SkillRef

# The specification's limits.
MAX_NAME = 64
MAX_DESCRIPTION = 1024
_MAX_COMPATIBILITY = 500
_OPTIONAL = ("license", "compatibility", "metadata", "allowed-tools")
# What is still read.
_LONGEST_NAME = 200
_BY_NAME_ONLY = "disable-model-invocation"

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*\n")
_CLOSING = re.compile(r"^(-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
# A tool's name, with what it is limited to in brackets.
_TOOL = re.compile(r"[^\s,()]+(?:\([^()]*(?:\([^()]*\)[^()]*)*\))?")
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Document:
    name: str
    description: str
    body: str
    # The rest of the front matter. Every scalar in it is text.
    fields: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list, compare=False)

    @property
    def allowed_tools(self) -> list[str]:
        tools = self.fields.get("allowed-tools", "")
        if isinstance(tools, str):
            return _TOOL.findall(tools)
        return [name for tool in tools if (name := _as_text(tool).strip())]

    @property
    def by_name_only(self) -> bool:
        """Its author does not want a model to choose it. `write` moves the field into the metadata."""
        metadata = self.fields.get("metadata")
        given = (metadata if isinstance(metadata, dict) else {}) | self.fields
        return str(given.get(_BY_NAME_ONLY)).lower() in ("true", "yes")

    def content(self, skill: SkillRef | None = None, files: Iterable[str] = ()) -> SkillContent:
        """As a run is given it. A draft has only a name, unless it borrows the files of a stored version."""
        return SkillContent(
            skill=skill or SkillRef(name=self.name),
            description=self.description,
            body=self.body,
            allowed_tools=self.allowed_tools,
            files=files,
        )


def slug(name: str) -> str:
    """The nearest name that the specification allows."""
    letters = "".join(sign for sign in normalized("NFKD", name) if not unicodedata.combining(sign))
    words = re.findall(r"[a-z0-9]+", letters.lower())
    return "-".join(words)[:MAX_NAME].strip("-") or f"skill-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def usable_name(text: str) -> str:
    """A name as it was declared, as far as it can stand in a path, a route and a line of text. It may be empty."""
    name = " ".join(_CONTROL.sub("", text).split()).replace("/", "-")[:_LONGEST_NAME].strip()
    return name if name.strip(".") else ""


def parse(data: bytes, folder: str = "") -> Document:
    """Raises INVALID with the reason for skipping it."""
    head, body = _split(manifest_text(data))
    given, warnings = front_matter.read(head)
    fields = {_key(key): value for key, value in given.items() if value}
    description = _CONTROL.sub("", _prose(fields.pop("description", ""))).strip()
    if not description:
        raise TerretError(Kind.INVALID, " ".join(["Its front matter has no description.", *warnings]))
    declared = _prose(fields.pop("name", ""))
    name = usable_name(declared) or usable_name(folder)
    if not name:
        raise TerretError(Kind.INVALID, "Its front matter has no name.")
    if not usable_name(declared):
        warnings.append("It has no name, so its folder's is used.")
    elif name != slug(name):
        warnings.append(f"A name should be up to {MAX_NAME} lowercase letters, digits and single hyphens.")
    elif folder and name != folder:
        warnings.append(f"Its name differs from its folder's, {folder}.")
    if len(description) > MAX_DESCRIPTION:
        warnings.append(f"Its description has {len(description):,} characters, of {MAX_DESCRIPTION:,} allowed.")
    return Document(name, description, body, fields, warnings)


def _split(text: str) -> tuple[str, str]:
    if not (opening := _OPENING.match(text)):
        raise TerretError(Kind.INVALID, "SKILL.md has no front matter, and so no description. Start it with ---.")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise TerretError(Kind.INVALID, "Its front matter does not end. Put a line of --- after it.")
    return text[opening.end() : closing.start()], _trimmed(text[closing.end() :])


def _trimmed(body: str) -> str:
    """Without the blank lines around it. The first line keeps its indent."""
    indent = len(body) - len(body.lstrip())
    return body[body.rfind("\n", 0, indent) + 1 :].rstrip()


def _key(key: str) -> str:
    known = key.strip().lower().replace("_", "-")
    return known if known in ("name", "description", *_OPTIONAL, _BY_NAME_ONLY) else key


def _prose(value: Any) -> str:
    """YAML takes `[Beta]` for a list, and an indented `Use when: asked` for a map."""
    if isinstance(value, dict):
        return " ".join(f"{key}: {_prose(item)}" for key, item in value.items())
    return ", ".join(map(_prose, value)) if isinstance(value, list) else str(value)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write(document: Document) -> str:
    """Valid by the specification, in a folder named `slug(document.name)`. What it has no place for is metadata."""
    given = document.fields.get("metadata", {})
    metadata = dict(given) if isinstance(given, dict) else {"metadata": given}
    for key, value in document.fields.items():
        if key not in _OPTIONAL:
            metadata[f"original-{key}" if key in metadata else key] = value

    def fitted(key: str, text: str, limit: int) -> str:
        if len(text) <= limit:
            return text
        metadata[f"original-{key}"] = text
        return f"{text[: limit - 1]}…"

    description = _CONTROL.sub("", document.description).strip()
    head: dict[str, Any] = {
        "name": slug(document.name),
        "description": fitted("description", description, MAX_DESCRIPTION),
        "license": _prose(document.fields.get("license", "")),
        "compatibility": fitted("compatibility", _prose(document.fields.get("compatibility", "")), _MAX_COMPATIBILITY),
        "allowed-tools": " ".join(document.allowed_tools),
    }
    if head["name"] != document.name:
        metadata["original-name"] = document.name
    head["metadata"] = {key: _as_text(value) for key, value in metadata.items()}
    head = {key: value for key, value in head.items() if value}
    dumped = yaml.safe_dump(head, sort_keys=False, allow_unicode=True, width=front_matter.MAX_CHARACTERS)
    body = _trimmed(document.body)
    text = f"---\n{dumped}---\n" + (f"\n{body}\n" if body else "")
    back = parse(text.encode())
    if back.warnings or {"name": back.name, "description": back.description, **back.fields} != head:
        raise TerretError(Kind.INVALID, f"{document.name} cannot be written as a valid SKILL.md.")
    return text
