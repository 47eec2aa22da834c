"""The commands `diff`, `undo`, `redo`, `restore` and `steps`."""

import os
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from terret.cli.commands.backup import restore_backup
from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute, not_empty
from terret.cli.text import one_line, shorten
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id

if TYPE_CHECKING:
    from terret.client import Client

app = typer.Typer()


Session = Annotated[str, typer.Option("--session", metavar="ID", callback=not_empty, help="Look only at this session.")]
Run = Annotated[str, typer.Option("--run", metavar="RUN", callback=not_empty, help="This run.")]
Step = Annotated[str, typer.Option("--step", metavar="STEP", callback=not_empty, help="One step from `terret steps`.")]
Skip = Annotated[bool, typer.Option("--skip-conflicts", help="Leave files that were edited since, and do the rest.")]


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
    from terret.cli.undo import print_diff, whole_diff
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
    from terret.cli.undo import print_restoration
    from terret.v1.undo_pb2 import Restoration, UndoRequest

    async def work(client: "Client", workspace_id: str) -> int:
        request = UndoRequest(
            workspace_id=workspace_id, session_id=session, run_id=run, step_id=step, skip_conflicts=skip
        )
        return print_restoration(await client.call(request, Restoration), as_json)

    _execute(workspace, session, run, work)


@app.command()
def redo(workspace: Workspace = None, session: Session = "", skip: Skip = False, as_json: Json = False) -> None:
    """Take back the latest undo or restore."""
    from terret.cli.undo import print_restoration
    from terret.v1.undo_pb2 import RedoRequest, Restoration

    async def work(client: "Client", workspace_id: str) -> int:
        request = RedoRequest(workspace_id=workspace_id, session_id=session, skip_conflicts=skip)
        return print_restoration(await client.call(request, Restoration), as_json)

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

    from terret.cli.undo import print_restoration
    from terret.v1.undo_pb2 import Restoration, RestoreRequest

    if before and after:
        raise TerretError(Kind.INVALID, "Give --before or --after, not both.")

    async def work(client: "Client", workspace_id: str) -> int:
        request = RestoreRequest(
            workspace_id=workspace_id, session_id=session, step_id=step, before=before, skip_conflicts=skip
        )
        return print_restoration(await client.call(request, Restoration), as_json)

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
