"""Finds the MCP servers in a JSON file, as editors and other agents save it."""

import json
import re
from typing import Any

from terret.foundation import edited_json
from terret.foundation.errors import Kind, TerretError

# The last two are from the settings of VS Code and Zed.
_LISTS = "mcpservers", "servers", "mcp", "contextservers"
_TARGETS = {"command", "url", "serverurl", "httpurl"}


def servers_in(text: str, source: str) -> dict[str, Any]:
    """Each server's entry, by its name."""
    try:
        found = edited_json.loads(text)
    except json.JSONDecodeError as error:
        raise TerretError(Kind.INVALID, f"{source} is not valid JSON: {error.msg}, in line {error.lineno}.") from None
    if isinstance(found, dict):
        fields = lowered(found)
        if key := next((key for key in _LISTS if key in fields and not _is_entry(fields[key])), ""):
            inner = fields[key]
            found = inner.get("servers", inner) if key == "mcp" and isinstance(inner, dict) else inner
        elif found and not any(map(_is_entry, found.values())):
            # Settings of another kind, and not a bare list.
            found = None
    if not isinstance(found, dict):
        raise TerretError(Kind.INVALID, f'{source} must look like {{"mcpServers": {{"name": {{"command": ...}}}}}}.')
    return found


def _is_entry(value: Any) -> bool:
    return isinstance(value, dict) and any(
        key in _TARGETS and isinstance(each, str) for key, each in lowered(value).items()
    )


def lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {re.sub("[-_.]", "", name.lower()): value for name, value in fields.items() if value is not None}
