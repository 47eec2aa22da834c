"""Reads hooks as Claude Code's settings have them. The server and `terret import` share this."""

import hashlib
import re
import shlex
from typing import Any

import orjson

from terret.foundation import edited_json
from terret.foundation.errors import Kind, TerretError
from terret.foundation.redaction import without_secrets
from terret.v1.hooks_pb2 import Hook

BEFORE, AFTER, AFTER_FAILURE = "PreToolUse", "PostToolUse", "PostToolUseFailure"
END, CHILD_END = "Stop", "SubagentStop"
EVENTS = BEFORE, AFTER, AFTER_FAILURE, END, CHILD_END
MAX_HOOKS = 100
DEFAULT_SECONDS = 60
MAX_SECONDS = 600
MAX_COMMAND = 20_000
MAX_MATCHER = 1000
# A tool's name, with what it is limited to in brackets.
TOOL_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
_LABEL_CHARACTERS = 60


def make(event: str, matcher: str, command: str, seconds: int = 0, condition: str = "") -> Hook:
    """Raises INVALID for one that could not do what it seems to say."""
    known = next((each for each in EVENTS if each.lower() == re.sub("[-_]", "", event).lower()), "")
    matcher, command, condition = matcher.strip(), command.strip(), condition.strip()
    if not known:
        raise TerretError(Kind.INVALID, f"Terret has no event {event[:40]!r}. It has {', '.join(EVENTS)}.")
    if not command or len(command) > MAX_COMMAND or "\0" in command:
        raise TerretError(Kind.INVALID, f"A hook's command has 1 to {MAX_COMMAND:,} characters, and no NUL.")
    if not 0 <= seconds <= MAX_SECONDS:
        raise TerretError(Kind.INVALID, f"A hook's timeout is at most {MAX_SECONDS} seconds.")
    if max(len(matcher), len(condition)) > MAX_MATCHER:
        raise TerretError(Kind.INVALID, f"A matcher or condition has at most {MAX_MATCHER:,} characters.")
    if condition and (known in (END, CHILD_END) or not TOOL_RULE.fullmatch(condition)):
        raise TerretError(Kind.INVALID, "A condition is about a tool's call, and looks like Bash(git push *).")
    matcher = "" if matcher == "*" or known == END else matcher
    try:
        re.compile(matcher)
    except (re.error, RecursionError, OverflowError) as error:
        raise TerretError(Kind.INVALID, f"Its matcher is not a regular expression: {error}.") from None
    seconds = seconds or DEFAULT_SECONDS
    name = hashlib.sha256(orjson.dumps([known, matcher, condition, command, seconds])).hexdigest()[:16]
    return Hook(name=name, event=known, matcher=matcher, command=command, timeout_seconds=seconds, condition=condition)


def label(hook: Hook) -> str:
    """A few words by which a person knows it."""
    text = " ".join(without_secrets(hook.command).split())
    text = re.sub(r""""?\$\{?(?:CLAUDE|TERRET)_PROJECT_DIR\}?"?/""", "", text)
    return text if len(text) <= _LABEL_CHARACTERS else f"{text[:_LABEL_CHARACTERS]}…"


def in_settings(settings: dict[str, Any]) -> tuple[list[Hook], list[tuple[str, str]]]:
    """Also gives the event of each that cannot be used, with the reason."""
    settings = _lowered(settings)
    listed = settings.get("hooks") or {}
    if not isinstance(listed, dict):
        return [], [("hooks", "`hooks` must be an object with a list for each event.")]
    if settings.get("disableallhooks") is True:
        return [], [("hooks", "The file has disableAllHooks.")] * bool(listed)
    hooks, skipped = [], []
    for event, groups in listed.items():
        for group in groups if isinstance(groups, list) else [groups]:
            fields = _lowered(group) if isinstance(group, dict) else {}
            entries = fields.get("hooks", group)
            for entry in entries if isinstance(entries, list) else [entries]:
                try:
                    hooks.append(_read(event, fields.get("matcher") or "", entry))
                except TerretError as error:
                    skipped.append((event[:40], error.message))
    if len(hooks) + len(skipped) > MAX_HOOKS:
        raise TerretError(Kind.TOO_LARGE, f"A file has at most {MAX_HOOKS} hooks.")
    return hooks, skipped


def _lowered(fields: dict[str, Any]) -> dict[str, Any]:
    """To pass over `Matcher` would run its hook for every tool."""
    return {name.lower(): value for name, value in fields.items()}


def _read(event: str, matcher: Any, entry: Any) -> Hook:
    if not isinstance(entry, dict):
        raise TerretError(Kind.INVALID, "A hook must be an object with a `command`.")
    entry = _lowered(entry)
    if (kind := entry.get("type", "command")) != "command":
        raise TerretError(Kind.INVALID, f"Its type is {str(kind)[:20]!r}, and Terret runs only commands.")
    if entry.get("async") or entry.get("asyncrewake"):
        raise TerretError(Kind.INVALID, "It runs in the background, and Terret waits for every hook.")
    if entry.get("shell", "bash") != "bash":
        raise TerretError(Kind.INVALID, "It is for another shell than bash.")
    command, condition, words = entry.get("command", ""), entry.get("if") or "", entry.get("args")
    if not isinstance(words, list | None) or not all(
        isinstance(each, str) for each in (matcher, command, condition, *(words or ()))
    ):
        raise TerretError(Kind.INVALID, "Its matcher, `command`, `args` and `if` must be text.")
    if words is not None:
        command = shlex.join([command, *words]).replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
    seconds = entry.get("timeout") or 0
    if type(seconds) not in (int, float) or not seconds >= 0:
        raise TerretError(Kind.INVALID, "Its `timeout` must be a number of seconds.")
    # Many are written as if in milliseconds.
    return make(event, matcher, command, seconds and max(1, int(min(seconds, MAX_SECONDS))), condition)


def settings_in(text: str) -> dict[str, Any]:
    try:
        settings = edited_json.loads(text)
    except orjson.JSONDecodeError as error:
        raise TerretError(Kind.INVALID, f"It is not valid JSON (line {error.lineno}: {error.msg}).") from None
    if not isinstance(settings, dict):
        raise TerretError(Kind.INVALID, "It must hold a JSON object.")
    return settings
