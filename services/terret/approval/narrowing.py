"""Holds a call against the `allowed-tools` of active skills. This can only refuse, and never lets a call through."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from terret.approval import hosts, rules
from terret.approval.shell import read_command
from terret.approval.words import Part, Role
from terret.foundation.errors import TerretError
from terret.v1.approvals_pb2 import VERDICT_ALLOW, Intent, ToolLimit
from terret.v1.rules_pb2 import Rule

# These touch only the conversation.
_ALWAYS = ("todo", "ask_user", "read_output", "load_skill", "search_skills", "search_mcp_tools", "scratchpad")
_BACKGROUND = ("background_output", "background_list", "background_stop")
_GIT = ("git_status", "git_diff", "git_log", "git_blame")
# The names that skills use, in lower case. Any other stands for Terret's tool of that name, if there is one.
_MEANS = {
    "read": ("read_file", "list_files"),
    "glob": ("glob", "list_files"),
    "ls": ("list_files",),
    "write": ("write_file",),
    "webfetch": ("fetch_page", "read_source"),
    "websearch": ("search_web", "search_papers", "read_source"),
    **dict.fromkeys(("edit", "multiedit", "notebookedit"), rules.EDIT_TOOLS),
    **dict.fromkeys(("bash", "shell"), ("shell", *_BACKGROUND, *_GIT)),
}
_ENTRY = re.compile(r"([^(]*)(?:\((.*)\))?", re.DOTALL)
_SHOWN_CHARACTERS = 500

Inert = Callable[[Part], bool]


def broken(limits: Sequence[ToolLimit], intent: Intent, paths: Sequence[str], is_inert: Inert) -> ToolLimit | None:
    """The first limit that the call is outside of. `paths` are those in the workspace that it names."""
    if intent.tool in _ALWAYS:
        return None
    return next((limit for limit in limits if not _passes(limit, intent, paths, is_inert)), None)


def refusal(limit: ToolLimit) -> str:
    tools = ", ".join(dict.fromkeys(limit.tools))
    tools = tools if len(tools) <= _SHOWN_CHARACTERS else f"{tools[:_SHOWN_CHARACTERS]}…"
    until = "the user unpins or drops it" if limit.lasting else "the user's next turn"
    return (
        f"The skill {' with '.join(limit.skills)} allows only {tools}, so this call did not run. "
        f"That holds until {until}. Keep to those tools, or tell the user what is left to do."
    )


def _passes(limit: ToolLimit, intent: Intent, paths: Sequence[str], is_inert: Inert) -> bool:
    if intent.HasField("mcp"):
        server = f"mcp__{intent.mcp.server}".lower()
        names = "*", server, f"{server}__*", f"{server}__{intent.mcp.tool.lower()}"
        return any(entry.strip().lower() in names for entry in limit.tools)
    patterns = []
    for entry in limit.tools:
        if not (parsed := _ENTRY.fullmatch(entry.strip())):
            continue
        name, pattern = parsed[1].strip().lower(), (parsed[2] or "").strip()
        if name == "*" or intent.tool in _MEANS.get(name, (name,)):
            if pattern in ("", "*", ":*", "**") or intent.tool in _BACKGROUND:
                return True
            patterns.append(pattern)
    if intent.host:
        return any(hosts.matches(each.removeprefix("domain:"), intent.host, any_port=False) for each in patterns)
    if intent.tool != "shell" and intent.tool not in _GIT:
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
