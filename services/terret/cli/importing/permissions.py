"""Translates Claude Code's permission rules. An allow rule may come out narrower, and a deny or ask rule wider."""

import re
import shlex
from pathlib import PurePosixPath

from terret.foundation.errors import Kind, TerretError
from terret.foundation.hook_config import TOOL_RULE
from terret.v1.approvals_pb2 import VERDICT_ALLOW, Verdict
from terret.v1.rules_pb2 import AddRuleRequest

_READERS = {"Read": "read", "Grep": "grep", "Glob": "glob", "LS": "list_files", "NotebookRead": "read_file"}
_EDITORS = {"Edit": "edit", "Write": "write_file", "MultiEdit": "edit_file", "NotebookEdit": "edit_file"}
_OUTSIDE = {"WebFetch": "fetch_page", "WebSearch": "search_web"}
_ALL_TOOLS = ("shell", "read", "edit", "outside")


def _cannot(why: str) -> TerretError:
    return TerretError(Kind.INVALID, why)


def translate(text: str, verdict: Verdict, project: str = "") -> list[AddRuleRequest]:
    """`project` is the folder whose settings have the rule. Raises INVALID with the reason for skipping it."""
    if not (parsed := TOOL_RULE.fullmatch(text.strip())):
        raise _cannot("It is not of the form Tool or Tool(pattern).")
    tool, allows = parsed[1], verdict == VERDICT_ALLOW
    pattern = "" if (parsed[2] or "").strip() == "*" else (parsed[2] or "").strip()
    if allows and parsed[2] is not None and not parsed[2].strip():
        raise _cannot("Its brackets are empty.")
    if tool.startswith("mcp__"):
        rules = [_for_server(tool, pattern, allows)]
    elif tool == "*" and not (allows or pattern):
        rules = [*(AddRuleRequest(tool=each) for each in _ALL_TOOLS), AddRuleRequest(server="*")]
    elif tool == "Bash":
        rules = [AddRuleRequest(command=_command(pattern, allows)) if pattern else AddRuleRequest(tool="shell")]
    elif allows and tool.startswith("Notebook"):
        raise _cannot("Terret has no tool for notebooks alone.")
    elif allows and pattern and tool in _READERS | _EDITORS and tool not in ("Read", "Edit"):
        raise _cannot("Claude Code matches paths only for Read and Edit, so it allows nothing there.")
    elif tool in _READERS | _EDITORS and pattern:
        group = "read" if tool in _READERS else "edit"
        rules = [AddRuleRequest(tool=group, path=path) for path in _choices(_path(pattern, allows, project), allows)]
    elif tool == "WebFetch" and pattern not in ("", "domain:*"):
        rules = [AddRuleRequest(host=_host(pattern, allows))]
    elif tool == "WebSearch" and pattern and allows:
        raise _cannot("Terret has no rule for one query.")
    elif name := (_READERS | _EDITORS | _OUTSIDE).get(tool):
        rules = [AddRuleRequest(tool=name)]
    else:
        raise _cannot(f"Terret has no rules for {tool[:40]}.")
    for rule in rules:
        rule.verdict = verdict
    return rules


def _for_server(name: str, pattern: str, allows: bool) -> AddRuleRequest:
    server, _, tool = name.removeprefix("mcp__").partition("__")
    if not server or (allows and (pattern or "*" in server)):
        raise _cannot("Terret's rule would cover more servers or calls than this one does.")
    return AddRuleRequest(server=server, tool="" if tool == "*" else tool)


def _command(pattern: str, allows: bool) -> str:
    command = re.sub(r"\s*:\*$", " *", pattern).strip()
    try:
        words = shlex.split(command)
    except ValueError:
        raise _cannot("It has a quote that is not closed.") from None
    if "\n" in command or re.search(r"[;&|<>`]|\$\(", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", command)):
        raise _cannot("Terret's rules name one simple command each, with no pipe, list or redirection.")
    if len(words) > 1 and re.match(r"\w+=", words[0]):
        raise _cannot("Terret's rules name a variable and a command apart.")
    if allows and ("*" in words[:-1] or "\\*" in command or command == "*"):
        raise _cannot("In Terret, its * would match more than it does in Claude Code.")
    return command


def _path(pattern: str, allows: bool, project: str) -> str:
    if pattern.startswith(("//**/", "~/**/")) and not allows:
        return pattern[2:]
    if pattern.startswith("//") and project and PurePosixPath(pattern[1:]).is_relative_to(project):
        return pattern[1 + len(project) :] or "/**"
    if pattern.startswith(("//", "~")) or ".." in pattern.split("/"):
        reach = "" if allows else " Outside one, file tools reach nothing, and a command must ask for each path."
        raise _cannot(f"Terret's path rules are about paths within a workspace.{reach}")
    if pattern.startswith("/") and allows and not project:
        raise _cannot("In your own settings, a path that starts with / is in Claude Code's folder.")
    if pattern.startswith("!"):
        raise _cannot("Terret's path rules have no exceptions.")
    if allows:
        return re.sub(r"^\./", "/", pattern)
    # Claude Code closes such a folder at any depth.
    return re.sub(r"^(?=[^/*]+/\*\*$)", "**/", pattern.removeprefix("./"))


def _choices(path: str, allows: bool) -> list[str]:
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", path)):
        return [path]
    if allows or path.count("{") > 1:
        raise _cannot("A path pattern has no choices in braces.")
    return [path[: braces.start()] + each + path[braces.end() :] for each in braces[1].split(",")]


def _host(pattern: str, allows: bool) -> str:
    host = pattern.removeprefix("domain:").strip().lower().rstrip(".")
    if not pattern.startswith("domain:") or not re.fullmatch(r"(\*\.)?[\w.-]+(:\d+)?", host):
        raise _cannot("It does not name one domain.")
    if allows and "*" in host:
        raise _cannot(f"In Terret it would also allow {host[2:]} itself.")
    return host


def may_lift(allow: AddRuleRequest, lost: str) -> bool:
    """Whether the allow rule could let through what a deny or ask rule, which was not carried over, held back."""
    if not (parsed := TOOL_RULE.fullmatch(lost.strip())):
        return lost.lstrip().startswith("Bash") and bool(allow.command or allow.tool == "shell")
    tool, pattern = parsed[1], parsed[2] or "*"
    if allow.server or tool.startswith("mcp__"):
        return bool(allow.server) and (tool.startswith(f"mcp__{allow.server}") or "*" in tool)
    if "*" in tool:
        return True
    if allow.command:
        # A compound command runs unasked only if each of its parts is allowed.
        first, parts = allow.command.split()[0], re.split(r"[;&|`\n(]+", pattern)
        starts = [re.sub(r"^(\w+=\S*\s+)*|:\*$", "", part.strip()).partition(" ")[0] for part in parts]
        return tool == "Bash" and any(start and _may_be_same(first, start) for start in starts)
    if allow.host or allow.tool in _OUTSIDE.values():
        return tool in _OUTSIDE
    if allow.tool == "shell":
        return tool == "Bash"
    # No rule of Terret's opens a path outside the workspace.
    return tool in _READERS | _EDITORS and not pattern.startswith(("//", "~", ".."))


def _may_be_same(one: str, other: str) -> bool:
    if "*" not in one + other:
        return one == other
    heads = sorted([one.partition("*")[0], other.partition("*")[0]], key=len)
    return heads[1].startswith(heads[0])
