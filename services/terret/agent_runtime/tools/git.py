"""The tools that read a git repository: status, diff, log and blame.

The workspace may be a repository, a folder of one, a linked worktree or a submodule, and a path in a nested repository
selects that one. A diff names a changed secret file, and leaves out its lines.
"""

import asyncio
import hashlib
import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field

from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted, listed
from terret.agent_runtime.workspace import repository, sandbox
from terret.agent_runtime.workspace.disk import MAX_FILE_BYTES
from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES, as_text
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ, Intent

_SECONDS = 60
# A repository's settings choose neither a program to run nor the shape of what is printed.
_SETTINGS = (
    *("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false", "color.ui=never"),
    *("color.status=never", "log.showSignature=false", "log.follow=false", "status.relativePaths=true"),
    "diff.autoRefreshIndex=true",
)
PATCH = (
    *("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--relative"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
)
_REVISION = re.compile(r"[^\s:\0-][^\s:\0]*")


class GitStatus(Arguments):
    path: str = Field(".", description="Only this file or folder.")


class GitDiff(Arguments):
    path: str = Field(".", description="Only this file or folder.")
    staged: bool = Field(False, description="Show what is staged, not what is unstaged.")
    revision: str = Field("", max_length=500, description="Compare with this commit, or give two as A..B or A...B.")
    stat: bool = Field(False, description="Only count each file's changed lines.")


class GitLog(Arguments):
    path: str = Field(".", description="Only commits that changed this file or folder.")
    revision: str = Field("", max_length=500, description="A commit to start from, or a range A..B.")
    limit: int = Field(20, ge=1, le=1000, description="How many commits.")
    patch: bool = Field(False, description="Show each commit's whole message and diff.")


class GitBlame(Arguments):
    path: str = Field(description="A file.")
    offset: int = Field(1, ge=1, description="The line to start at.")
    limit: int | None = Field(None, ge=1, description="How many lines.")
    revision: str = Field("", max_length=500, description="Show the file as of this commit.")


def git_in(folder: str) -> list[str]:
    """The start of a command that only reads."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    return ["git", "-C", folder, "--no-optional-locks", "--literal-pathspecs", *settings]


def _commits(revision: str) -> list[str]:
    """Only commits may be named: a tree or a blob would show a secret file without its name."""
    parts = re.split(r"(\.\.\.?)", revision, maxsplit=1)
    if not all(_REVISION.fullmatch(part) for part in parts[::2] if part):
        raise TerretError(Kind.INVALID, f"{revision!r} is not a revision. Give one such as HEAD~2, main or main..HEAD.")
    parts[::2] = [f"{part}^{{commit}}" if part else "" for part in parts[::2]]
    return ["".join(parts)] if revision else []


async def _plan(
    ctx: ToolContext,
    verb: str,
    path: str,
    arguments: Sequence[str],
    present: Callable[[str, str], Outcome],
    work_tree: bool = False,
) -> Plan:
    """`present` is given what git printed, and the folder that its paths are relative to.

    `work_tree` says that git compares the files on disk.
    """
    workspace = ctx.workspace
    location = workspace.locate(path or ".")
    if location.secret and arguments[0] == "blame":
        raise TerretError(
            Kind.FORBIDDEN, f"{path} may hold secrets, so git tools do not show it. read_file asks the user."
        )
    nested = repository.enclosing(location.real)
    if nested and secrets.within(nested.top, str(workspace.root)):
        folder = nested.top
    elif workspace.find_repository():
        folder = str(workspace.root)
    else:
        raise TerretError(Kind.NOT_FOUND, f"{location.path if nested else workspace.root} is not in a git repository.")
    git = git_in(folder)
    argv = [*git, *arguments]
    # A path would leave out the commits that change no file.
    whole = arguments[0] == "log" and nested is not None and location.real == nested.top
    argv += ["--"] if whole else ["--", os.path.relpath(location.real, folder)]
    sandboxed = await sandbox.is_sandboxed(workspace)

    async def run() -> Outcome:
        done = (await sandbox.run(workspace, sandbox.Program(argv, _SECONDS, sandboxed))).exit
        if done.timed_out:
            raise TerretError(Kind.TOO_LARGE, f"git took over {_SECONDS} seconds. Give a narrower path or range.")
        if done.code and not done.output.lost:
            raise TerretError(
                Kind.INVALID, done.errors.replace("^{commit}", "") or f"git failed with code {done.code}."
            )
        outcome = await asyncio.to_thread(present, as_text(bytes(done.output.head)), folder)
        if work_tree and sandboxed and (changed := await masked_changes(workspace, git, folder, location.real)):
            # The remark that nothing changed would be wrong.
            text = re.sub(r"^\[No (changes|differences)\..*\Z", "", outcome.text, flags=re.MULTILINE)
            note = f"[Changed, but masked, so git neither shows nor stages them: {listed(changed)}.]"
            outcome = Outcome(text + note, f"{outcome.summary}, and {counted(len(changed), 'masked file')}")
        cut = f"\n[Cut after {MAX_OUTPUT_BYTES >> 20} MiB. Give a narrower path or range to see the rest.]"
        return Outcome(outcome.text + cut * bool(done.output.lost), outcome.summary)

    # With no sandbox, git may run a filter or other program that the repository names.
    intent = Intent(
        access=ACCESS_READ if sandboxed else ACCESS_COMMAND,
        summary=verb if location.path == "." else f"{verb} of {location.path}",
        command="" if sandboxed else printable(shlex.join(argv)),
        unsandboxed=not sandboxed,
        paths=workspace.named_paths(path or ".", location),
    )
    return Plan(intent, run)


async def masked_changes(workspace: Workspace, git: list[str], folder: str, place: str) -> list[str]:
    """The tracked files at `place` that differ from the index, but that git was just kept from looking at."""
    masked = [path for path in workspace.remembered["masked"] if secrets.within(path, place)]
    if not masked:
        return []
    argv = [*git, "ls-files", "-z", "--stage", "--", *masked]
    listing = bytes((await sandbox.run(workspace, sandbox.Program(argv, _SECONDS, sandboxed=True))).exit.output.head)
    entries = re.findall(rb"(?:^|(?<=\0))100\d+ (\w+) 0\t([^\0]+)\0", listing)
    blobs = {f"{folder}/{os.fsdecode(name)}": blob.decode() for blob, name in entries}
    return await asyncio.to_thread(lambda: [workspace.relative(p) for p in blobs if not _holds_blob(p, blobs[p])])


def _holds_blob(real: str, blob: str) -> bool:
    data = secrets.peek(real, MAX_FILE_BYTES)
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    forms = (data, data.replace(b"\r\n", b"\n"))
    return any(hashlib.new(algorithm, b"blob %d\0%b" % (len(form), form)).hexdigest() == blob for form in forms)


def withhold_secrets(patch: str, folder: str, workspace: Workspace) -> str:
    """Takes the hunks of secret files out of a patch. No line of a file or message can look like a header."""
    sections = re.split(r"^(?=diff --(?:git|cc|combined) |commit [0-9a-f]{40})", patch, flags=re.MULTILINE)
    for index, section in enumerate(sections):
        header, hunk_mark, hunks = section.partition("\n@@")
        for name in re.findall(r'^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', header, re.MULTILINE) if hunk_mark else ():
            # Git escapes quotes, backslashes and control characters as C does.
            real = f"{folder}/{os.fsdecode(name.encode().decode('unicode_escape').encode('latin-1'))}"
            if current_limits().hides(workspace, real):
                sections[index] = (
                    f"{header}\n[The changes are not shown: the user's rules keep the file from being read.]\n"
                )
            elif workspace.is_secret(real) or workspace.is_hidden(real) or _was_secret(real, hunks):
                sections[index] = f"{header}\n[The changes are not shown: the file may hold secrets.]\n"
    return "".join(sections)


def _was_secret(real: str, hunks: str) -> bool:
    """A hunk may show only the middle of a key, so a doubtful file that is gone counts as secret."""
    name = os.path.basename(real)
    doubtful = secrets.may_be_secret(name) and (secrets.holds_credential(hunks.encode()) or not os.path.exists(real))
    return doubtful or secrets.has_secret_name(name)


async def _plan_status(arguments: GitStatus, ctx: ToolContext) -> Plan:
    def present(text: str, folder: str) -> Outcome:
        changes = text.count("\n") - 1
        return Outcome(text if changes else f"{text}[No changes.]", counted(changes, "change"))

    return await _plan(ctx, "Git status", arguments.path, ["status", "--short", "--branch"], present, work_tree=True)


async def _plan_diff(arguments: GitDiff, ctx: ToolContext) -> Plan:
    def present(text: str, folder: str) -> Outcome:
        files = text.count("\n") if arguments.stat else len(re.findall("^diff --", text, re.MULTILINE))
        nothing = "[No differences. Untracked files are not compared.]"
        return Outcome(withhold_secrets(text, folder, ctx.workspace) or nothing, counted(files, "file"))

    options = [*PATCH, *["--cached"] * arguments.staged, *["--numstat"] * arguments.stat]
    command = ["diff", *options, *_commits(arguments.revision)]
    work_tree = not arguments.staged and ".." not in arguments.revision
    return await _plan(ctx, "Git diff", arguments.path, command, present, work_tree)


async def _plan_log(arguments: GitLog, ctx: ToolContext) -> Plan:
    def present(text: str, folder: str) -> Outcome:
        start = r"^(?=commit [0-9a-f]{40})" if arguments.patch else r"^(?=.)"
        commits = re.split(start, text, flags=re.MULTILINE)[1:]
        shown = withhold_secrets("".join(commits[: arguments.limit]), folder, ctx.workspace) or "[No commits.]"
        if len(commits) > arguments.limit:
            following = commits[-1].removeprefix("commit ").split()[0]
            shown += f"[There are more commits, from {following}. Raise limit, or give that as revision.]"
        return Outcome(shown, counted(min(len(commits), arguments.limit), "commit"))

    shape = (
        ["--patch", "--format=medium", "--no-abbrev-commit", *PATCH] if arguments.patch else ["--format=%h %as %an: %s"]
    )
    options = [f"--max-count={arguments.limit + 1}", *shape, *_commits(arguments.revision)]
    return await _plan(ctx, "Git log", arguments.path, ["log", *options], present)


async def _plan_blame(arguments: GitBlame, ctx: ToolContext) -> Plan:
    name = os.path.basename(ctx.workspace.locate(arguments.path).real)
    if secrets.has_secret_name(name) or (secrets.may_be_secret(name) and arguments.revision):
        raise TerretError(Kind.FORBIDDEN, f"{arguments.path} may hold secrets, so git tools do not show it.")

    def present(text: str, folder: str) -> Outcome:
        return Outcome(text or "[The file is empty.]", counted(text.count("\n"), "line"))

    ranged = arguments.limit or arguments.offset > 1
    lines = [f"-L{arguments.offset},{f'+{arguments.limit}' if arguments.limit else ''}"] if ranged else []
    options = ["--no-textconv", "--date=short", *lines, *_commits(arguments.revision)]
    return await _plan(ctx, "Git blame", arguments.path, ["blame", *options], present)


TOOLS: list[Tool[Any]] = [
    Tool("git_status", "Show the branch, and which files are changed, staged or untracked.", GitStatus, _plan_status),
    Tool("git_diff", "Show changes as a unified diff: by default, those not yet staged.", GitDiff, _plan_diff),
    Tool("git_log", "List commits, newest first.", GitLog, _plan_log),
    Tool("git_blame", "Show the commit and author that last changed each line of a file.", GitBlame, _plan_blame),
]
