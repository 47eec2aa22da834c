"""A tool call as a hook sees it. Names and fields are also Claude Code's, so that hooks written for it carry over."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import orjson
from pathspec import PathSpec

from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError
from terret.foundation.hook_config import TOOL_RULE
from terret.foundation.secrets import folded
from terret.v1.approvals_pb2 import Intent
from terret.v1.hooks_pb2 import Hook

_CLAUDES_NAMES = {
    "shell": ("Bash",),
    "read_file": ("Read",),
    "write_file": ("Write",),
    "edit_file": ("Edit", "MultiEdit"),
    "list_files": ("LS",),
    "glob": ("Glob",),
    "grep": ("Grep",),
    "fetch_page": ("WebFetch",),
    "search_web": ("WebSearch",),
    "todo": ("TodoWrite",),
    "delegate": ("Task", "Agent"),
    "load_skill": ("Skill",),
    "background_output": ("BashOutput",),
    "background_stop": ("KillShell",),
}
_CLAUDES_FIELDS = {
    "edit_file": {"old": "old_string", "new": "new_string"},
    "shell": {"background": "run_in_background"},
    "load_skill": {"name": "skill"},
}
_FILE_TOOLS = ("read_file", "write_file", "edit_file")
_MATCH_SECONDS = 0.2


@dataclass(frozen=True)
class Seen:
    # The first is the one that the hook is told.
    names: tuple[str, ...]
    input: dict[str, Any]
    intent: Intent

    @property
    def fields(self) -> dict[str, Any]:
        return {"tool_name": self.names[0], "terret_tool_name": self.names[-1], "tool_input": self.input}

    def is_for(self, hook: Hook) -> bool:
        return matches(hook.matcher, self.names) and self._meets(hook.condition)

    def _meets(self, condition: str) -> bool:
        """Where it cannot tell, the hook runs."""
        if not (rule := TOOL_RULE.fullmatch(condition)):
            return True
        tools = ("Edit", "Write") if rule[1] == "Edit" else (rule[1],)
        if not any(fnmatchcase(name, tool) for name in self.names for tool in tools):
            return False
        if rule[2] and self.intent.command:
            pattern = re.sub(r"[: ]\*$", "", rule[2]).replace("[", "[[]")
            return fnmatchcase(" ".join(re.sub(r"""["'\\]""", "", self.intent.command).split()), f"*{pattern}*")
        if rule[2] and self.intent.paths and not rule[2].startswith(("//", "~")):
            with suppress(ValueError, re.error):
                spec = PathSpec.from_lines("gitignore", [folded(rule[2].removeprefix("./"))])
                return any(spec.match_file(folded(path)) for path in self.intent.paths)
        return True


def matches(matcher: str, names: tuple[str, ...]) -> bool:
    if re.fullmatch(r"[\w|, -]*", matcher):
        return not matcher or not {*re.split(r"[|, ]+", matcher.lower())}.isdisjoint(map(str.lower, names))
    import regex

    try:
        return any(regex.search(matcher, name, timeout=_MATCH_SECONDS) for name in names)
    except (TimeoutError, regex.error):
        return True


def seen(workspace: Workspace, intent: Intent, arguments: str) -> Seen:
    if intent.HasField("mcp"):
        return Seen((f"mcp__{intent.mcp.server}__{intent.mcp.tool}",), _object(intent.mcp.arguments), intent)
    given = _object(arguments)
    given |= {theirs: given[ours] for ours, theirs in _CLAUDES_FIELDS.get(intent.tool, {}).items() if ours in given}
    if intent.tool in _FILE_TOOLS:
        # With links resolved, so that no other name gets a file past its guard.
        with suppress(TerretError):
            given["file_path"] = os.path.realpath(workspace.absolute(given["path"]))
    return Seen((*_CLAUDES_NAMES.get(intent.tool, ()), intent.tool), given, intent)


def _object(arguments: str) -> dict[str, Any]:
    """They have passed their tool's check."""
    fields: dict[str, Any] = orjson.loads(arguments.strip() or "{}")
    return fields
