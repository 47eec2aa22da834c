"""The tools that find files by name and by content, with ripgrep."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from pydantic import Field

from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted, one_line
from terret.agent_runtime.workspace import sandbox
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES, as_text
from terret.agent_runtime.workspace.process import Exit
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_READ, Intent

_SECONDS = 60
_MAX_LINE_BYTES = 500
# A path, a line's number, its kind (match or context) and its text, after any remarks on files that proved binary.
_RECORD = re.compile(rb"(?:[^\0]*: WARNING: stopped searching binary file[^\n]*\n)?([^\0]+)\0(\d+)([:-])([^\n]*)\n")


class Glob(Arguments):
    pattern: str = Field(min_length=1, max_length=1000, description="Such as *.py or src/**/test_*.")
    path: str = Field(".", description="The folder to look in.")
    include_ignored: bool = Field(False, description="Also look in what .gitignore names.")


class Grep(Arguments):
    pattern: str = Field(min_length=1, max_length=10_000, description="A regular expression, as for ripgrep.")
    path: str = Field(".", description="The file or folder to search.")
    glob: str = Field("", max_length=1000, description="Search only files that match this, such as *.py.")
    literal: bool = Field(False, description="Take the pattern as plain text.")
    ignore_case: bool = False
    context: int = Field(0, ge=0, le=50, description="Lines to show around each match.")
    files_only: bool = Field(False, description="Give only the files' paths.")
    include_ignored: bool = Field(False, description="Also search what .gitignore names.")


def _locate(workspace: Workspace, path: str, *patterns: str) -> Location:
    if any("\0" in pattern for pattern in patterns):
        raise TerretError(Kind.INVALID, "A pattern cannot hold a NUL character.")
    location = workspace.locate(path or ".")
    if location.secret:
        raise TerretError(Kind.FORBIDDEN, f"{path} may hold secrets, so it is not searched. read_file asks the user.")
    if not (os.path.isfile(location.real) or os.path.isdir(location.real)):
        raise TerretError(Kind.NOT_FOUND, f"{path} does not exist, or is neither a file nor a folder.")
    return location


async def ripgrep(workspace: Workspace, options: Sequence[str], location: Location, include_ignored: bool) -> Exit:
    """With --no-config, ripgrep runs nothing that a workspace names, so it is safe where there is no sandbox too."""
    argv = ["rg", "--no-config", "--hidden", "--null", "--no-require-git", "--no-ignore-messages", *options]
    argv += ["--glob=!.git", *["--no-ignore"] * include_ignored, "--", location.real]
    program = sandbox.Program(argv, _SECONDS, sandboxed=not await sandbox.sandbox_problem())
    done = (await sandbox.run(workspace, program)).exit
    if done.timed_out:
        raise TerretError(Kind.TOO_LARGE, f"The search took over {_SECONDS} seconds. Give a narrower path.")
    unreadable = all(line.startswith(f"rg: {location.real}") for line in done.errors.splitlines()[:1])
    if done.errors and not done.output.head and not unreadable:
        raise TerretError(Kind.INVALID, done.errors.removeprefix("rg: "))
    return done


def _matcher(pattern: str, location: Location) -> Callable[[str], bool]:
    """Tests a real path. ripgrep's own --glob would bring back files that .gitignore names."""
    base = location.real if os.path.isdir(location.real) else os.path.dirname(location.real)
    negated = pattern.startswith("!")
    anchored = "/" in pattern.rstrip("/")
    pattern = pattern.removeprefix("!").removeprefix(f"{base}/")
    wanted = [
        [re.sub(r"\*+", "*", part) if part != "**" else part for part in choice.split("/") if part not in ("", ".")]
        for choice in _expand_braces(pattern + "**" * pattern.endswith("/"))
    ]
    choices = [parts if anchored else ["**", *parts] for parts in wanted]
    return lambda path: any(_fits(parts, path[len(base) + 1 :].split("/")) for parts in choices) != negated


def _expand_braces(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        choice = pending.pop()
        if group := re.search(r"\{([^{}]*,[^{}]*)\}", choice):
            pending += [choice[: group.start()] + word + choice[group.end() :] for word in group[1].split(",")]
        else:
            done.append(choice)
        if len(done) > 100:
            raise TerretError(Kind.INVALID, "The pattern's braces stand for over 100 patterns. Use fewer.")
    return done


def _fits(parts: list[str], names: list[str]) -> bool:
    # How many names the parts so far may have used up.
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            # A name such as [id].tsx is meant as written as often as not.
            reached = {
                at + 1 for at in reached if at < len(names) and (names[at] == part or fnmatchcase(names[at], part))
            }
        if not reached:
            return False
    return len(names) in reached


def _result(lines: list[str], nothing: str, done: Exit, include_ignored: bool) -> str:
    notes = []
    if not lines:
        notes.append(nothing if include_ignored else f"{nothing} What .gitignore names was left out.")
    if done.output.lost:
        notes.append(f"The search stopped after {MAX_OUTPUT_BYTES >> 20} MiB of results. Narrow it to see the rest.")
    if closed := current_limits().unreadable:
        notes.append(f"The user's rules leave out: {', '.join(closed)}")
    if done.errors:
        notes.append(f"Some files could not be read: {one_line(done.errors, 300)}")
    return "\n".join([*lines, *(f"[{note}]" for note in notes)])


def listed_paths(done: Exit) -> list[str]:
    return sorted(map(os.fsdecode, bytes(done.output.head).split(b"\0")[:-1]))


async def _plan_glob(arguments: Glob, ctx: ToolContext) -> Plan:
    workspace = ctx.workspace
    location = _locate(workspace, arguments.path, arguments.pattern)
    matches = _matcher(arguments.pattern, location)

    def report(done: Exit) -> Outcome:
        paths = [
            workspace.relative(path) for path in listed_paths(done) if matches(path) and is_visible(workspace, path)
        ]
        text = _result(paths, "No files match.", done, arguments.include_ignored)
        return Outcome(text, counted(len(paths), "file"), folders=[_folder(location)])

    async def run() -> Outcome:
        return await asyncio.to_thread(
            report, await ripgrep(workspace, ["--files"], location, arguments.include_ignored)
        )

    return Plan(_intent(f"Find {one_line(arguments.pattern)}", arguments.path, location, workspace), run)


async def _plan_grep(arguments: Grep, ctx: ToolContext) -> Plan:
    workspace = ctx.workspace
    location = _locate(workspace, arguments.path, arguments.pattern, arguments.glob)
    matches = _matcher(arguments.glob or "*", location)
    options = [
        *(f"--regexp={arguments.pattern}", f"--context={arguments.context}", "--no-context-separator", "--crlf"),
        *("--line-number", "--with-filename", f"--max-columns={_MAX_LINE_BYTES}", "--max-columns-preview"),
        *["--fixed-strings"] * arguments.literal,
        *["--ignore-case"] * arguments.ignore_case,
        *["--files-with-matches"] * arguments.files_only,
        *["--text"] * os.path.isfile(location.real),
        *_name_filter(arguments.glob),
    ]

    @cache
    def wanted(path: str) -> bool:
        # The sandbox has masked these already. Where there is none, this is the guard.
        return matches(path) and is_visible(workspace, path) and not workspace.is_secret(path)

    def report(done: Exit) -> Outcome:
        if arguments.files_only:
            lines = [workspace.relative(path) for path in listed_paths(done) if wanted(path)]
            summary = counted(len(lines), "file")
        else:
            records = [(os.fsdecode(m[1]), m[2], m[3], m[4]) for m in _RECORD.finditer(done.output.head)]
            records = sorted((record for record in records if wanted(record[0])), key=lambda record: record[0])
            lines = [
                workspace.relative(path) + as_text(kind + number + kind + text.rstrip(b"\r"))
                for path, number, kind, text in records
            ]
            summary = counted(sum(record[2] == b":" for record in records), "match", "matches")
        text = _result(lines, "No matches. Secret files are not searched.", done, arguments.include_ignored)
        return Outcome(text, summary, folders=[_folder(location)])

    async def run() -> Outcome:
        return await asyncio.to_thread(report, await ripgrep(workspace, options, location, arguments.include_ignored))

    return Plan(_intent(f"Search for {one_line(arguments.pattern)}", arguments.path, location, workspace), run)


def _name_filter(pattern: str) -> list[str]:
    """Spares ripgrep the files whose names cannot match."""
    name = pattern.rpartition("/")[2]
    plain = re.fullmatch(r"[\w.*-]+", name) and not pattern.startswith("!") and "**" not in name
    return [f"--type-add=wanted:{name}", "--type=wanted"] if plain else []


def is_visible(workspace: Workspace, real: str) -> bool:
    return not workspace.is_hidden(real) and not current_limits().hides(workspace, real)


def _folder(location: Location) -> str:
    return location.path if os.path.isdir(location.real) else location.folder


def _intent(action: str, path: str, location: Location, workspace: Workspace) -> Intent:
    summary = action if location.path == "." else f"{action} in {location.path}"
    return Intent(access=ACCESS_READ, summary=summary, paths=workspace.named_paths(path or ".", location))


TOOLS: list[Tool[Any]] = [
    Tool("glob", "Find files by name. A pattern with no / matches at any depth.", Glob, _plan_glob),
    Tool("grep", "Search the text of files. Gives path:line:text for each match.", Grep, _plan_grep),
]
