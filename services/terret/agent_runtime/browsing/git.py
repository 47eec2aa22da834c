"""Git status and diffs for a person. Git runs only in the sandbox, since a repository can make it run a program."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator, Sequence

from terret.agent_runtime.tools.diffing import unified_diff
from terret.agent_runtime.tools.git import PATCH, git_in, masked_changes, withhold_secrets
from terret.agent_runtime.tools.search import is_visible
from terret.agent_runtime.undo.diffs import MAX_SHOWN_BYTES
from terret.agent_runtime.workspace import disk, sandbox
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.output import Output, as_text
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.v1 import files_pb2 as pb
from terret.v1.undo_pb2 import CHANGE_KIND_CREATED, CHANGE_KIND_DELETED, CHANGE_KIND_MODIFIED, FileChange

MAX_FILES = 2000
# The gateway waits for 15.
_SECONDS = 10
_KINDS = {"A": CHANGE_KIND_CREATED, "C": CHANGE_KIND_CREATED, "?": CHANGE_KIND_CREATED, "D": CHANGE_KIND_DELETED}
# How many fields come before the path in each kind of record. See git-status(1).
_FIELDS = {"1": 8, "2": 9, "u": 10, "?": 1}
_SECRET = "may hold secrets, so it is not shown"
_TOO_LARGE = f"over {MAX_SHOWN_BYTES >> 20} MiB, so it is not shown"


async def _git(workspace: Workspace, *arguments: str) -> Output:
    await sandbox.require("Git is not run without a sandbox.")
    program = sandbox.Program([*git_in(str(workspace.root)), *arguments], _SECONDS, sandboxed=True)
    done = (await sandbox.run(workspace, program)).exit
    if done.timed_out:
        raise TerretError(Kind.TOO_LARGE, f"git took over {_SECONDS} seconds, and was stopped.")
    if done.code and not done.output.lost:
        raise TerretError(Kind.CONFLICT, f"git failed: {done.errors or f'exit code {done.code}'}")
    return done.output


async def status(workspace: Workspace) -> pb.GitStatus:
    if not (found := workspace.find_repository()):
        return pb.GitStatus()
    root = str(workspace.root)
    output = await _git(workspace, "status", "--porcelain=v2", "--branch", "-z", "--untracked-files=all", "--", ".")
    if output.lost:
        raise TerretError(Kind.TOO_LARGE, "Too many files differ to list. Name bulky folders in .gitignore.")
    masked = await masked_changes(workspace, git_in(root), root, root)
    return await asyncio.to_thread(_read_status, workspace, os.fsdecode(bytes(output.head)), found.top, masked)


def _read_status(workspace: Workspace, text: str, top: str, masked: Sequence[str]) -> pb.GitStatus:
    records, branch = iter(text.split("\0")[:-1]), {}
    changes = [(f"{workspace.root}/{path}", pb.GIT_AREA_CHANGED, "M", "") for path in masked]
    for record in records:
        if record.startswith("#"):
            _, name, value = record.split(" ", 2)
            branch[name] = printable(value)
            continue
        *fields, path = record.split(" ", _FIELDS[record[0]])
        old = f"{top}/{next(records)}" if record[0] == "2" else ""
        changes += [(f"{top}/{path}", area, letter, old * (letter == "R")) for area, letter in _areas(fields)]
    shown = [change for change in changes if is_visible(workspace, change[0])]
    ahead, behind = map(int, re.findall(r"\d+", branch.get("branch.ab", "0 0")))
    result = pb.GitStatus(
        repository=True,
        branch=branch["branch.head"].removeprefix("(detached)"),
        commit=branch["branch.oid"].removeprefix("(initial)"),
        upstream=branch["branch.upstream"] if "branch.ab" in branch else "",
        ahead=ahead,
        behind=behind,
        more=max(len(shown) - MAX_FILES, 0),
        withheld=len(changes) - len(shown),
    )
    # Untracked files are the first to be left out.
    shown.sort(key=lambda change: (change[1] == pb.GIT_AREA_UNTRACKED, change[0]))
    for real, area, letter, old in shown[:MAX_FILES]:
        kind = _KINDS.get(letter, CHANGE_KIND_MODIFIED)
        result.files.add(path=workspace.relative(real), area=area, kind=kind, old_path=old and workspace.relative(old))
    return result


def _areas(fields: list[str]) -> Iterator[tuple[pb.GitArea, str]]:
    if fields[0] == "?":
        yield pb.GIT_AREA_UNTRACKED, "?"
    elif fields[0] == "u":
        yield pb.GIT_AREA_CONFLICTED, "U"
    else:
        pairs = zip((pb.GIT_AREA_STAGED, pb.GIT_AREA_CHANGED), fields[1], strict=True)
        yield from ((area, letter) for area, letter in pairs if letter != ".")


async def diff(workspace: Workspace, files: Sequence[Location], area: pb.GitArea) -> pb.GitDiff:
    """`files` are the file and any older name of it. A link among them stands for itself."""
    if not workspace.find_repository():
        raise TerretError(Kind.NOT_FOUND, f"{workspace.root} is not in a git repository.")
    change = FileChange(path=files[0].path)
    if any(file.secret for file in files):
        change.note = _SECRET
    elif area == pb.GIT_AREA_UNTRACKED:
        change.diff, change.note = await asyncio.to_thread(_as_new, files[0])
    else:
        against = {pb.GIT_AREA_STAGED: ["--cached"], pb.GIT_AREA_CONFLICTED: ["HEAD"]}.get(area, [])
        output = await _git(workspace, "diff", *PATCH, "-M", *against, "--", *(file.real for file in files))
        if not output.head:
            return pb.GitDiff()
        if len(output.head) > MAX_SHOWN_BYTES:
            change.note = _TOO_LARGE
        else:
            change.diff = withhold_secrets(as_text(bytes(output.head)), str(workspace.root), workspace)
    return pb.GitDiff(files=[change])


def _as_new(file: Location) -> tuple[str, str]:
    """The diff, or a note that says why there is none."""
    if os.path.islink(file.real):
        return "", f"a link to {printable(os.readlink(file.real))}"
    if os.path.isdir(file.real):
        return "", "a repository of its own"
    data, status = disk.read_part(file, 0, MAX_SHOWN_BYTES)
    if status.st_size > MAX_SHOWN_BYTES:
        return "", _TOO_LARGE
    try:
        text = decode(data, file.path).text
    except TerretError:
        return "", "binary"
    return (unified_diff(file.path.replace("\n", "\\n"), None, text, limit=sys.maxsize), "") if text else ("", "empty")
