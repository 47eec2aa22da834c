"""`terret approvals`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute
from terret.foundation.errors import Kind, TerretError

app = typer.Typer(no_args_is_help=True, help="List and decide requests for approval.")

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL")]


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
    approval_id: ApprovalId,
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
    """Let the call run, or accept the proposal."""
    from terret.cli import approvals

    if edit and arguments is not None:
        raise TerretError(Kind.INVALID, "Give --arguments or --edit, not both.")
    if remember and (edit or arguments is not None):
        raise TerretError(Kind.INVALID, "An edited call cannot be remembered. Leave out --remember.")
    if arguments is not None and not arguments.strip():
        raise TerretError(Kind.INVALID, "--arguments is empty. Give a JSON object, or leave it out.")
    execute(approvals.approve(approval_id, remember or "", arguments or "", edit, digest))


@app.command()
def deny(
    approval_id: ApprovalId, reason: Annotated[str, typer.Option(metavar="TEXT", help="The model reads it.")] = ""
) -> None:
    """Refuse the call, or reject the proposal."""
    from terret.cli import approvals

    execute(approvals.deny(approval_id, reason))
