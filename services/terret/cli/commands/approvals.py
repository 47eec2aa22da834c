"""`terret approvals`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, JsonLines, Limit, execute
from terret.foundation.errors import Kind, TerretError

app = typer.Typer(name="approvals", no_args_is_help=True)

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL")]
ApprovalIds = Annotated[list[str], typer.Argument(metavar="APPROVAL...", help="Each may end in :DIGEST.")]


class Scope(StrEnum):
    SESSION = "session"
    WORKSPACE = "workspace"


@app.command("list")
def list_approvals(
    everything: Annotated[bool, typer.Option("--all", help="Include those that are decided.")] = False,
    run_id: Annotated[str, typer.Option("--run", metavar="RUN", help="Only this run's.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the requests that wait, newest first."""
    from terret.cli import approvals

    execute(approvals.list_approvals(everything, run_id, limit, cursor, as_json))


@app.command("show")
def show_approval(approval_id: ApprovalId, as_json: Json = False) -> None:
    """Show a request's whole diff, command or draft."""
    from terret.cli import approvals

    execute(approvals.show_approval(approval_id, as_json))


@app.command()
def approve(
    named: ApprovalIds,
    remember: Annotated[
        Scope | None,
        typer.Option(metavar="session|workspace", case_sensitive=False, help="Also allow calls like it from now on."),
    ] = None,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="Run these arguments instead.")] = None,
    edit: Annotated[bool, typer.Option("--edit", help="Edit the call or the draft first.")] = False,
    digest: Annotated[
        str, typer.Option("--digest", metavar="DIGEST", help="From `show`, where another approver has edited it.")
    ] = "",
) -> None:
    """Let one or more calls run, or accept a proposal."""
    from terret.cli import approvals

    if edit and arguments is not None:
        raise TerretError(Kind.INVALID, "Give --arguments or --edit, not both.")
    if remember and (edit or arguments is not None):
        raise TerretError(Kind.INVALID, "An edited call cannot be remembered. Leave out --remember.")
    if arguments is not None and not arguments.strip():
        raise TerretError(Kind.INVALID, "--arguments is empty. Give a JSON object, or leave it out.")
    if len(named) == 1:
        approval_id, _, given = named[0].partition(":")
        execute(approvals.approve(approval_id, remember or "", arguments or "", edit, digest or given))
    elif remember or edit or arguments or digest:
        raise TerretError(Kind.INVALID, "--remember, --edit, --arguments and --digest are for one request at a time.")
    else:
        execute(approvals.decide_several(named, approves=True))


@app.command()
def deny(
    named: ApprovalIds, reason: Annotated[str, typer.Option(metavar="TEXT", help="The model reads it.")] = ""
) -> None:
    """Refuse one or more calls, or reject a proposal."""
    from terret.cli import approvals

    if len(named) == 1 and ":" not in named[0]:
        execute(approvals.deny(named[0], reason))
    else:
        execute(approvals.decide_several(named, approves=False, reason=reason))


@app.command()
def watch(as_json: JsonLines = False) -> None:
    """Wait for requests and questions, and decide each batch at one prompt."""
    from terret.cli import interruptions

    execute(interruptions.watch(as_json))
