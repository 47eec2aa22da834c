"""What a rule may say, how it reads in plain words, and what it matches."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pathspec import PathSpec

from terret.approval import hosts
from terret.approval.words import Part, Role, Word
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import folded
from terret.foundation.tool_names import EDIT_TOOLS
from terret.v1.approvals_pb2 import VERDICT_ALLOW, VERDICT_ASK, Intent, Verdict
from terret.v1.rules_pb2 import Rule

MAX_RULES = 500
MAX_PATTERN_BYTES = 1000
MAX_APPROVERS = 2

READ_TOOLS = ("read_file", "list_files", "glob", "grep", "git_status", "git_diff", "git_log", "git_blame")
OUTSIDE_TOOLS = ("search_papers", "search_web", "fetch_page")
_GROUPS = {"read": READ_TOOLS, "edit": EDIT_TOOLS, "outside": OUTSIDE_TOOLS}
TOOLS = (*_GROUPS, "shell", *READ_TOOLS, *EDIT_TOOLS, *OUTSIDE_TOOLS)
_SUBJECTS = {
    **dict.fromkeys(("", "shell"), "any command"),
    "read": "all reading",
    "edit": "all edits",
    "outside": "all outside searches and pages",
    "search_papers": "searching the scholarly indexes",
    "search_web": "searching the web",
    "fetch_page": "fetching any page",
}
_WHOM = ("", "an approver ", "two approvers ")


def check(rule: Rule) -> None:
    """Refuses a rule that would not do what it seems to say."""
    if fault := _fault(rule):
        raise TerretError(Kind.INVALID, fault)


def _fault(rule: Rule) -> str:
    for_shell = rule.command or rule.network or rule.git_write
    if rule.verdict not in Verdict.values()[1:]:
        return "A rule's verdict is allow, ask or deny."
    if not 0 <= rule.approvers <= MAX_APPROVERS:
        return f"A rule needs at most {MAX_APPROVERS} approvers: give 1 or 2, or leave it out."
    if rule.approvers and rule.verdict != VERDICT_ASK:
        return "Only a rule that asks can need approvers."
    if rule.server:
        if rule.host or rule.path or for_shell:
            return "A rule about an MCP server goes with no path, command or host."
        plain = all(len(text.encode()) <= MAX_PATTERN_BYTES and text.isprintable() for text in (rule.server, rule.tool))
        return "" if plain else f"A name has up to {MAX_PATTERN_BYTES:,} bytes, and no line break or tab."
    if rule.host:
        alone = not (rule.path or for_shell) and rule.tool in ("", "fetch_page")
        return hosts.fault(rule.host) if alone else "A host is for fetching pages, and goes with no path or command."
    if not (rule.tool or rule.path or for_shell):
        return "A rule needs a tool, a path, a command, a host or an MCP server."
    if rule.path and rule.tool in ("outside", *OUTSIDE_TOOLS):
        return f"{rule.tool} takes no path. For pages, name a host."
    if rule.tool and rule.tool not in TOOLS:
        also = " For an MCP tool, name its server too."
        return f"There are no rules for a tool {rule.tool[:60]!r}. Use one of: {', '.join(TOOLS)}.{also}"
    if rule.path and (for_shell or rule.tool == "shell"):
        return "A rule is about a path or about commands, not both. A path that is denied is closed to commands too."
    if for_shell and rule.tool not in ("", "shell"):
        return "A command, the network and git go with the shell tool only."
    if rule.verdict == VERDICT_ALLOW and for_shell and not rule.command:
        return "A rule that grants the network or git needs a command, such as `npm install *`."
    if any(len(text.encode()) > MAX_PATTERN_BYTES or not text.isprintable() for text in (rule.path, rule.command)):
        return f"A pattern has up to {MAX_PATTERN_BYTES:,} bytes, and no line break, tab or no-break space."
    return _path_fault(rule.path) if rule.path else _command_fault(rule.command) if rule.command else ""


def _path_fault(path: str) -> str:
    if path.startswith(("!", "#", "~", " ")) or not {".", ".."}.isdisjoint(path.split("/")) or "//" in path:
        return f"{path!r} cannot match: a path is a pattern as in .gitignore, such as /src or *.sql, with no ! or ./"
    if re.search(r"\{.*,.*\}|\\\w", path):
        return f"{path!r} cannot match: use / between folders, and one rule for each choice in braces."
    # Each wildcard multiplies the time that a match can take.
    names = path.removeprefix("**/").removesuffix("/**").split("/")
    stars = [re.sub(r"\\.", "", name).count("*") for name in names if name != "**"]
    if max(stars, default=0) > 2 or names.count("**") > 1 or sum(stars) + names.count("**") > 3:
        return "A path has at most three wildcards, with two * in one name and one ** between names."
    try:
        usable = any(pattern.include for pattern in _paths(path).patterns) and _paths(closed_pattern(path))
    except (ValueError, re.error):
        usable = False
    return "" if usable else f"{path!r} is not a pattern that .gitignore could hold."


def _command_fault(command: str) -> str:
    try:
        words = _words(command)
    except ValueError:
        return f"The command {command!r} has a quote that is not closed."
    if not words or re.search(r"[;&|<>`]|\$\(", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", command)):
        return "A rule names one simple command, such as `npm test *`. Each part of a longer one needs its own rule."
    if len(words) > 1 and re.match(r"\w+=", words[0]):
        return f"A variable is a part of its own: make one rule for `{words[0]}` and one for the command."
    return ""


def describe(rule: Rule) -> str:
    if rule.server:
        server = "any MCP server" if rule.server == "*" else f"the MCP server {rule.server}"
        subject = f"{f'`{rule.tool}`' if rule.tool else 'any tool'} on {server}"
    elif rule.host:
        subject = f"fetching pages from {rule.host.lower()}"
    elif rule.path:
        actions = {"": "reading and changing", "read": "reading", "edit": "changing"}
        subject = f"{actions.get(rule.tool, f'{rule.tool} on')} {rule.path}"
    else:
        subject = f"`{rule.command}`" if rule.command else _SUBJECTS.get(rule.tool, rule.tool)
    grants = " and ".join(["the network"] * rule.network + ["git"] * rule.git_write)
    verb = enum_name(Verdict, rule.verdict).replace("ask", f"ask {_WHOM[rule.approvers]}before")
    return f"{verb} {subject}{f' with {grants}' if grants else ''}"


def covers_tool(rule: Rule, intent: Intent) -> bool:
    if rule.server:
        names = (rule.server, intent.mcp.server), (rule.tool or "*", intent.mcp.tool)
        # A rule that restricts is not got past by another letter case.
        fold = str if rule.verdict == VERDICT_ALLOW else str.lower
        return intent.HasField("mcp") and all(_fits(fold(pattern), fold(name)) for pattern, name in names)
    if rule.tool == "shell" or rule.command or rule.network or rule.git_write:
        return bool(intent.command)
    if rule.host:
        return hosts.matches(rule.host, intent.host, any_port=rule.verdict != VERDICT_ALLOW)
    return not rule.tool or intent.tool in _GROUPS.get(rule.tool, (rule.tool,))


def closes_reading(rule: Rule) -> bool:
    """A path that is closed to one tool is closed to all that do the same, or the rule would stop nothing."""
    return rule.tool not in ("edit", *EDIT_TOOLS)


@lru_cache(4096)
def _paths(pattern: str) -> PathSpec[Any]:
    return PathSpec.from_lines("gitignore", [pattern])


def closed_pattern(pattern: str) -> str:
    """For `folded` paths. What is in a closed folder is closed."""
    return folded(pattern) + "*" * pattern.endswith("/*")


def allows_paths(pattern: str, paths: Sequence[str]) -> bool:
    return bool(paths) and all(map(_paths(pattern).match_file, paths))


def catches_path(pattern: str, paths: Sequence[str]) -> bool:
    spec = _paths(closed_pattern(pattern))
    return any(spec.match_file(folded(path) + end) for path in paths for end in ("", "/"))


@lru_cache(4096)
def _words(command: str) -> tuple[str, ...]:
    return tuple(shlex.split(command))


def _fits(pattern: str, text: str) -> bool:
    """Only * is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern)) if "*" in pattern else pattern == text


def _past_stars(pattern: Sequence[str], reached: set[int]) -> set[int]:
    for at, wanted in enumerate(pattern):
        if wanted == "*" and at in reached:
            reached.add(at + 1)
    return reached


def allows_part(command: str, part: Part) -> bool:
    """Word for word. A word whose value is not known fits only a * that stands alone."""
    pattern = _words(command)
    if not part.words or (part.role is Role.VARIABLE and "=" not in pattern[0]):
        return False
    reached = _past_stars(pattern, {0})
    for word in part.words:
        known = word.known or (part.role is Role.VARIABLE and pattern[0].endswith("=*"))
        ahead = [(at, pattern[at]) for at in reached if at < len(pattern)]
        moved = {at + (wanted != "*") for at, wanted in ahead if wanted == "*" or (known and _fits(wanted, word.text))}
        if not (reached := _past_stars(pattern, moved)):
            return False
    return len(pattern) in reached


def catches_part(command: str, part: Part, *, possibly: bool = False) -> bool:
    """Loosely, for rules that restrict: by any path, with options anywhere, and with anything after.

    With `possibly`, a word whose value is not known stands for whatever would complete the match.
    """
    name, *rest = _words(command)
    if not part.words:
        return False
    if name == "*":
        rest.insert(0, name)
    elif not (_fits(name, part.words[0].text) or _fits(name.rpartition("/")[2].lower(), part.program or "/")):
        return False
    words = part.words[1:]
    open_ended = possibly and not all(word.known for word in words)
    options = [wanted for wanted in rest if wanted.startswith("-")]
    if not (open_ended or all(has_option(option, part.arguments) for option in options)):
        return False
    return _has_operands([wanted for wanted in rest if wanted not in options], words, possibly)


def has_option(option: str, arguments: Sequence[str]) -> bool:
    """-rf is also found in -fr, and in -r -f."""
    if any(_fits(option, argument) or _fits(option, argument.partition("=")[0]) for argument in arguments):
        return True
    letters = {letter for argument in arguments if re.fullmatch(r"-[A-Za-z0-9]+", argument) for letter in argument}
    return bool(re.fullmatch(r"-[A-Za-z]+", option)) and letters.issuperset(option)


def _has_operands(pattern: list[str], words: Sequence[Word], possibly: bool) -> bool:
    reached, after_option = _past_stars(pattern, {0}), False
    for word in words:
        if not reached or len(pattern) in reached:
            break
        if possibly and not word.known:
            return True
        is_option = word.text.startswith(("-", "+"))
        # The word after an option may be its value.
        stayed = {at for at in reached if is_option or after_option or pattern[at] == "*"}
        reached = _past_stars(pattern, stayed | {at + 1 for at in reached if _fits(pattern[at], word.text)})
        after_option = is_option
    return len(pattern) in reached
