"""Holds a call against the `allowed-tools` of skills and agents. This only refuses, and never lets a call through."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from terret.approval import hosts, rules
from terret.approval.shell import read_command
from terret.approval.words import Part, Role
from terret.foundation.errors import TerretError
from terret.foundation.tool_names import ALWAYS, BACKGROUND, GIT, MEANS, covers, limiter
from terret.v1.approvals_pb2 import VERDICT_ALLOW, Intent, ToolLimit
from terret.v1.rules_pb2 import Rule

_ENTRY = re.compile(r"([^(]*)(?:\((.*)\))?", re.DOTALL)
_SHOWN_CHARACTERS = 500

Inert = Callable[[Part], bool]


def broken(limits: Sequence[ToolLimit], intent: Intent, paths: Sequence[str], is_inert: Inert) -> ToolLimit | None:
    """The first limit that the call is outside of. `paths` are those in the workspace that it names."""
    if refusing := [limit for limit in limits if _refuses(limit, intent)]:
        return refusing[0]
    if intent.tool in ALWAYS:
        return None
    return next((limit for limit in limits if not _passes(limit, intent, paths, is_inert)), None)


def refusal(limit: ToolLimit) -> str:
    tools = ", ".join(dict.fromkeys(limit.tools))
    tools = tools if len(tools) <= _SHOWN_CHARACTERS else f"{tools[:_SHOWN_CHARACTERS]}…"
    if limit.agent:
        but = f" apart from {', '.join(limit.refused_tools)[:_SHOWN_CHARACTERS]}" if limit.refused_tools else ""
        return (
            f"The agent {limit.agent} may use {'any tool' if tools == '*' else f'only {tools}'}{but}, so this call did "
            "not run. Keep to those tools, or say in your answer what is left to do."
        )
    until = "the user unpins or drops it" if limit.lasting else "the user's next turn"
    return (
        f"T{limiter(limit.skills)[1:]} allows only {tools}, so this call did not run. "
        f"That holds until {until}. Keep to those tools, or tell the user what is left to do."
    )


def _refuses(limit: ToolLimit, intent: Intent) -> bool:
    """An entry with a pattern refuses the whole tool, since a command can be spelt in many ways."""
    return (
        _names_mcp(limit.refused_tools, intent) if intent.HasField("mcp") else covers(limit.refused_tools, intent.tool)
    )


def _names_mcp(entries: Iterable[str], intent: Intent) -> bool:
    server = f"mcp__{intent.mcp.server}".lower()
    names = "*", "mcp__*", server, f"{server}__*", f"{server}__{intent.mcp.tool.lower()}"
    return any(entry.strip().lower() in names for entry in entries)


def _passes(limit: ToolLimit, intent: Intent, paths: Sequence[str], is_inert: Inert) -> bool:
    if intent.HasField("mcp"):
        return _names_mcp(limit.tools, intent)
    patterns = []
    for entry in limit.tools:
        if not (parsed := _ENTRY.fullmatch(entry.strip())):
            continue
        name, pattern = parsed[1].strip().lower(), (parsed[2] or "").strip()
        if name == "*" or intent.tool in MEANS.get(name, (name,)):
            # The tool itself keeps to the agents that `Agent(a, b)` names.
            if pattern in ("", "*", ":*", "**") or intent.tool in (*BACKGROUND, "delegate"):
                return True
            patterns.append(pattern)
    if intent.host:
        return any(hosts.matches(each.removeprefix("domain:"), intent.host, any_port=False) for each in patterns)
    if intent.tool != "shell" and intent.tool not in GIT:
        usable = [rule.path for rule in _usable(Rule(path=re.sub(r"^\./", "/", path)) for path in patterns)]
        return any(rules.allows_paths(pattern, paths) for pattern in usable)
    commands = [rule.command for rule in _usable(Rule(command=each) for p in patterns for each in _commands(p))]
    command = intent.command or intent.tool.replace("_", " ")
    # A skill names its own scripts by their paths in its folder.
    spellings = [command, *(command.replace(f"{folder}/", "") for folder in limit.folders if folder in command)]
    return bool(commands) and any(_covers(commands, read_command(text), is_inert) for text in spellings)


def _commands(pattern: str) -> list[str]:
    """`git add:*, git diff:*` is two patterns, each for any arguments."""
    return [re.sub(r":\*$", " *", each.strip()) for each in re.split(r"(?<=\*)\s*,", pattern)]


def _usable(candidates: Iterable[Rule]) -> list[Rule]:
    """A pattern that no rule could have allows nothing. So one that is slow to match is never tried."""
    usable = []
    for rule in candidates:
        rule.verdict = VERDICT_ALLOW
        with suppress(TerretError):
            rules.check(rule)
            usable.append(rule)
    return usable


def _covers(commands: Sequence[str], parts: Sequence[Part], is_inert: Inert) -> bool:
    """Each part must be allowed, apart from the likes of cd and head beside one that is."""
    allowed = [part.role is not Role.UNKNOWN and any(rules.allows_part(c, part) for c in commands) for part in parts]
    return any(allowed) and all(fits or is_inert(part) for fits, part in zip(allowed, parts, strict=True))
