"""The commands `diff`, `undo`, `redo`, `restore` and `steps`. Each imports what it needs when it runs."""

import os
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from terret.cli.commands.backup import restore_backup
from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute
from terret.cli.text import count, one_line, shorten, visible
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id

if TYPE_CHECKING:
    from terret.cli.lines import Lines
    from terret.client import Client
    from terret.v1.undo_pb2 import Diff, FileChange, GetDiffRequest, Restoration

app = typer.Typer()


def not_empty(context: typer.Context, option: typer.CallbackParam, value: str) -> str:
    """An unset variable in a script must not turn the command on something else."""
    source = context.get_parameter_source(option.name or "")
    if not value and source and source.name == "COMMANDLINE":
        raise TerretError(Kind.INVALID, f"{option.opts[0]} is empty. Give an id, or leave it out.")
    return value


Session = Annotated[str, typer.Option("--session", metavar="ID", callback=not_empty, help="Look only at this session.")]
Run = Annotated[str, typer.Option("--run", metavar="RUN", callback=not_empty, help="This run.")]
Step = Annotated[str, typer.Option("--step", metavar="STEP", callback=not_empty, help="One step from `terret steps`.")]
Skip = Annotated[bool, typer.Option("--skip-conflicts", help="Leave files that were edited since, and do the rest.")]

_LISTED_FILES = 50


async def whole_diff(client: "Client", request: "GetDiffRequest") -> "Diff":
    from terret.v1.undo_pb2 import Diff

    whole = await client.call(request, Diff)
    request.run_id = request.run_id or whole.run_id
    while whole.next_offset:
        request.offset = whole.next_offset
        page = await client.call(request, Diff)
        whole.files.extend(page.files)
        whole.next_offset = page.next_offset
    return whole


def _name(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _heading(file: "FileChange") -> str:
    from terret.foundation.codec import enum_name
    from terret.v1.undo_pb2 import ChangeKind

    counts = f"+{file.added_lines} -{file.removed_lines}" if file.added_lines or file.removed_lines else ""
    details = [f"{enum_name(ChangeKind, file.kind):<8} {_name(file.path)}", counts, _name(file.note)]
    return " · ".join(filter(None, details))


def _left_out_lines(left_out: list[str], width: int) -> "Lines":
    from terret.cli.lines import paragraph

    return [line for item in left_out for line in paragraph(f"Not covered: {_name(item)}", width, "yellow", "! ")]


def diff_report(diff: "Diff", width: int) -> "Lines":
    from rich.text import Text

    from terret.cli.blocks import diff_lines
    from terret.cli.lines import fold, paragraph

    if not (diff.files or diff.left_out):
        return paragraph("No changes.", width, "dim")
    lines = paragraph(f"Changed by {one_line(diff.subject)}", width, "dim")
    for file in diff.files:
        lines += fold(Text(_heading(file), "bold" if file.diff else ""), width)
        lines += diff_lines(file.diff, width) if file.diff else []
    return lines + _left_out_lines(list(diff.left_out), width)


def restoration_report(done: "Restoration", width: int, skip_hint: str = "Add --skip-conflicts") -> "Lines":
    from rich.text import Text

    from terret.cli.lines import fold, paragraph

    result = f"{count(len(done.files), 'file')} changed" if done.applied else "nothing was changed"
    lines = paragraph(f"{one_line(done.summary)}: {result}.", width, "bold")
    for file in done.files[:_LISTED_FILES]:
        lines += fold(Text(f"  {_heading(file)}"), width)
    if (more := len(done.files) - _LISTED_FILES) > 0:
        lines += paragraph(f"and {more:,} more: `terret diff --stat --step {done.operation_id}`", width, "dim", "  ")
    for conflict in done.conflicts:
        lines += paragraph(f"Conflict: {_name(conflict.path)}: {_name(conflict.reason)}", width, "red", "✗ ")
    if not done.applied:
        return lines + paragraph(f"{skip_hint} to leave these as they are and do the rest.", width)
    return lines + _left_out_lines(list(done.left_out), width)


def _execute(folder: str | None, session: str, run: str, work: Callable[["Client", str], Awaitable[int]]) -> None:
    """Gives `work` the workspace that was named, or else that of the session or run, or else the current one."""
    from terret.cli.connection import connect
    from terret.cli.conversation import find_workspace
    from terret.v1 import runs_pb2, sessions_pb2

    async def connected() -> int:
        async with connect() as client:
            found: sessions_pb2.Session | runs_pb2.Run | sessions_pb2.Workspace
            if folder is None and session:
                found = await client.call(sessions_pb2.GetSessionRequest(session_id=session), sessions_pb2.Session)
            elif folder is None and run:
                found = await client.call(runs_pb2.GetRunRequest(run_id=run), runs_pb2.Run)
            else:
                found = await find_workspace(client, folder)
            return await work(client, found.workspace_id)

    execute(connected())


def _report(done: "Restoration", as_json: bool) -> int:
    import sys

    from terret.cli.lines import FilePage
    from terret.cli.listing import print_json

    if as_json:
        print_json(done)
    else:
        page = FilePage(sys.stdout)
        page.print(restoration_report(done, page.width))
    return 1 if done.conflicts or (done.left_out and not done.files) else 0


def print_diff(shown: "Diff", stat: bool) -> None:
    """A pipe gets a plain unified diff, with all else on standard error."""
    import sys

    from terret.cli.lines import FilePage
    from terret.cli.listing import remark
    from terret.cli.text import CONTROL

    if stat or sys.stdout.isatty():
        page = FilePage(sys.stdout)
        page.print(diff_report(shown, page.width))
        return
    for file in shown.files:
        # CRLF stays, or the diff would not apply.
        pieces = (CONTROL.sub(lambda found: visible(found[0]), piece) for piece in file.diff.split("\r\n"))
        sys.stdout.write("\r\n".join(pieces))
        if file.note or not file.diff:
            remark(_heading(file))
    for item in shown.left_out:
        remark(f"Not covered: {_name(item)}")
    if not shown.files:
        remark("No changes.")


@app.command()
def diff(
    workspace: Workspace = None,
    session: Annotated[str, typer.Option("--session", metavar="ID", help="All that this session changed.")] = "",
    run: Run = "",
    step: Step = "",
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the latest run changed."""
    from terret.cli.listing import print_json
    from terret.v1.undo_pb2 import GetDiffRequest

    async def work(client: "Client", workspace_id: str) -> int:
        request = GetDiffRequest(workspace_id=workspace_id, session_id=session, run_id=run, step_id=step, stat=stat)
        shown = await whole_diff(client, request)
        if as_json:
            print_json(shown)
        else:
            print_diff(shown, stat)
        return 0

    _execute(workspace, session, run, work)


@app.command()
def undo(
    workspace: Workspace = None,
    session: Session = "",
    run: Run = "",
    step: Step = "",
    skip: Skip = False,
    as_json: Json = False,
) -> None:
    """Take back the latest run's changes. Again goes further back."""
    from terret.v1.undo_pb2 import Restoration, UndoRequest

    async def work(client: "Client", workspace_id: str) -> int:
        request = UndoRequest(
            workspace_id=workspace_id, session_id=session, run_id=run, step_id=step, skip_conflicts=skip
        )
        return _report(await client.call(request, Restoration), as_json)

    _execute(workspace, session, run, work)


@app.command()
def redo(workspace: Workspace = None, session: Session = "", skip: Skip = False, as_json: Json = False) -> None:
    """Take back the latest undo or restore."""
    from terret.v1.undo_pb2 import RedoRequest, Restoration

    async def work(client: "Client", workspace_id: str) -> int:
        request = RedoRequest(workspace_id=workspace_id, session_id=session, skip_conflicts=skip)
        return _report(await client.call(request, Restoration), as_json)

    _execute(workspace, session, "", work)


@app.command()
def restore(
    step: Annotated[
        str,
        typer.Argument(
            metavar="STEP|FILE",
            help="A step from `terret steps`, or a file from `terret backup` (- is standard input).",
        ),
    ],
    before: Annotated[bool, typer.Option("--before", help="Go to just before the step.")] = False,
    after: Annotated[bool, typer.Option("--after", help="Go to just after it, which is the default.")] = False,
    workspace: Workspace = None,
    session: Session = "",
    skip: Skip = False,
    as_json: Json = False,
) -> None:
    """Put a session's files as they were at one of its steps, or bring a backup into an empty home."""
    if step == "-" or (os.path.exists(step) and not is_id(step)):
        if before or after or workspace or session or skip or as_json:
            raise TerretError(Kind.INVALID, f"{step} is a file. A backup is restored whole, with no options.")
        restore_backup(step)
        return
    if not re.fullmatch(r"[a-z]+_[0-9a-f]*", step):
        raise TerretError(Kind.NOT_FOUND, f"{step[:200]} is neither a file nor a step from `terret steps`.")

    from terret.v1.undo_pb2 import Restoration, RestoreRequest

    if before and after:
        raise TerretError(Kind.INVALID, "Give --before or --after, not both.")

    async def work(client: "Client", workspace_id: str) -> int:
        request = RestoreRequest(
            workspace_id=workspace_id, session_id=session, step_id=step, before=before, skip_conflicts=skip
        )
        return _report(await client.call(request, Restoration), as_json)

    _execute(workspace, session, "", work)


@app.command()
def steps(
    workspace: Workspace = None,
    session: Session = "",
    run: Run = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the steps that changed files, and each undo, redo and restore."""
    from terret.cli.listing import local_time, print_list
    from terret.v1.undo_pb2 import ListOperationsRequest, ListOperationsResponse, Operation

    def row(each: Operation) -> list[str]:
        marks = {"unfinished": not each.finished, "undone": each.undone, "not all covered": bool(each.left_out)}
        state = ", ".join(mark for mark, applies in marks.items() if applies)
        summary = shorten(one_line(each.summary), 60)
        return [each.operation_id, local_time(each.created_at), each.run_id, f"{each.files:,}", state, summary]

    async def work(client: "Client", workspace_id: str) -> int:
        request = ListOperationsRequest(
            workspace_id=workspace_id, session_id=session, run_id=run, limit=limit, cursor=cursor
        )
        page = await client.call(request, ListOperationsResponse)
        header, rows = ["STEP", "TIME", "RUN", "FILES", "STATE", "WHAT"], list(map(row, page.operations))
        print_list(page.operations, header, rows, "No run has changed a file here yet.", page.next_cursor, as_json)
        return 0

    _execute(workspace, session, run, work)
