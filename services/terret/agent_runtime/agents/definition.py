"""Reads a named agent's Markdown file. Nothing in one can widen what a run may do."""

import re
from pathlib import PurePath
from typing import Any

from terret.foundation.errors import Kind, TerretError
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.common_pb2 import MODE_PLAN

MAX_CHARACTERS = 100_000
MAX_NAME = 64
_MAX_TOOLS = 200
_FILE = re.compile(r"\s*-{3,}[^\S\n]*\n(.*?)^(?:-{3,}|\.\.\.)[^\S\n]*$(.*)", re.DOTALL | re.MULTILINE)
_TOOL = re.compile(r"""[^\s,()\[\]"']+(?:\([^()]*(?:\([^()]*\)[^()]*)*\))?""")
_USED = ("name", "description", "tools", "disallowedtools", "model", "permissionmode")
# Only for show in other programs.
_HARMLESS = ("color",)


def slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:MAX_NAME].strip("-")


def parse(text: str, file_name: str = "") -> NamedAgent:
    # YAML takes long to import.
    from terret.foundation import front_matter

    if len(text) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"An agent's file has at most {MAX_CHARACTERS:,} characters.")
    if not (parts := _FILE.fullmatch(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))):
        raise TerretError(Kind.INVALID, "It must begin with front matter between two lines of three dashes.")
    given, warnings = front_matter.read(parts[1])
    keys = {re.sub(r"[-_ ]", "", str(key).lower()): key for key in given}
    fields = {plain: given[key] for plain, key in keys.items()}
    if "allowedtools" in fields and "tools" not in fields:
        # As skills and commands spell it. To pass over it would give the agent every tool.
        fields["tools"] = given[keys.pop("allowedtools")]
    if not (name := slug(_line(fields, "name")) or slug(PurePath(file_name).stem)):
        raise TerretError(Kind.INVALID, "Its front matter has no name.")
    if not (description := _line(fields, "description")):
        raise TerretError(Kind.INVALID, "Its front matter has no description, which tells a model when to use it.")
    if unused := [str(key)[:40] for plain, key in keys.items() if plain not in (*_USED, *_HARMLESS)]:
        warnings.append(f"These fields have no effect: {', '.join(unused[:20])}.")
    mode = _line(fields, "permissionmode").lower()
    if mode not in ("", "default", "plan"):
        warnings.append("Its permissionMode has no effect: an agent works in its starter's mode, or in plan mode.")
    model = _line(fields, "model")[:200]
    return NamedAgent(
        name=name,
        description=description,
        # An empty list means no tools, where a field left empty means all of them.
        tools=["todo"] if fields.get("tools") == [] else _tools(fields, "tools"),
        disallowed_tools=_tools(fields, "disallowedtools"),
        model=model.lower() if model.lower() == "inherit" else model,
        mode=MODE_PLAN if mode == "plan" else None,
        instructions=parts[2].strip(),
        warnings=warnings,
    )


def _line(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    if not isinstance(value, str):
        raise TerretError(Kind.INVALID, f"Its {key} must be text{' or a list of names' if 'tools' in key else ''}.")
    return " ".join(value.split())


def _tools(fields: dict[str, Any], key: str) -> list[str]:
    line = _line(fields, key)
    if len(tools := _TOOL.findall(line)) > _MAX_TOOLS:
        raise TerretError(Kind.TOO_LARGE, f"An agent names at most {_MAX_TOOLS} tools.")
    if line and not tools:
        raise TerretError(Kind.INVALID, f"Its {key} names no tool.")
    return tools
