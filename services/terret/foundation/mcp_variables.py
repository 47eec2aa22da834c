"""The `${VARIABLE}` and `${VARIABLE:-default}` in a list of MCP servers."""

import re

VARIABLE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w.-]{0,200})(?::-([^}]{0,2000}))?\}")
FOLDER_NAMES = ("workspaceFolder", "CLAUDE_PROJECT_DIR")
# Terret has a value for these wherever a server runs.
_KNOWN = (*FOLDER_NAMES, "userHome", "HOME", "USER", "PATH")


def variables_in(text: str) -> list[str]:
    """Those that only a person can give a value."""
    return sorted({found[1] for found in VARIABLE.finditer(text)}.difference(_KNOWN))
