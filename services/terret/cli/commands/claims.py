"""`terret claims`, `terret conflicts` and `terret clones`."""

from pathlib import Path
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer(name="claims", no_args_is_help=True)
conflicts_app = typer.Typer(name="conflicts", no_args_is_help=True)
clones_app = typer.Typer(name="clones", no_args_is_help=True)

Workspace = Annotated[
    str | None, typer.Option("--workspace", "-w", metavar="DIR", help="A folder, or a workspace's name. Default: all.")
]
Claim = Annotated[str, typer.Argument(metavar="CLAIM", help="Its id, or its path as the list shows it.")]
Conflict = Annotated[str, typer.Argument(metavar="CONFLICT", help="Its id, or its path as the list shows it.")]
Clone = Annotated[str, typer.Argument(metavar="CLONE")]


@app.command("list")
def list_claims(workspace: Workspace = None, limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List claims, with who holds each and who waits for it."""
    from terret.cli import claims

    execute(claims.list_claims(workspace, limit, cursor, as_json))


@app.command()
def release(claim: Claim, as_json: Json = False) -> None:
    """Free a file for whoever waits for it."""
    from terret.cli import claims

    execute(claims.release(claim, as_json))


@app.command()
def transfer(
    claim: Claim,
    to: Annotated[str, typer.Argument(metavar="TO", help='A task, an agent\'s run, or "me".')],
    as_json: Json = False,
) -> None:
    """Give a claim to another agent, or take it for an hour yourself."""
    from terret.cli import claims

    execute(claims.transfer(claim, to, as_json))


@conflicts_app.command("list")
def list_conflicts(workspace: Workspace = None, limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List the files that wait to be resolved."""
    from terret.cli import clones

    execute(clones.list_conflicts(workspace, limit, cursor, as_json))


@conflicts_app.command("show")
def show_conflict(conflict: Conflict, as_json: Json = False) -> None:
    """Print the file with conflict markers, or else each side."""
    from terret.cli import clones

    execute(clones.show_conflict(conflict, as_json))


@conflicts_app.command()
def resolve(
    conflict: Conflict,
    ours: Annotated[bool, typer.Option("--ours", help="Where they conflict, keep the workspace's side.")] = False,
    theirs: Annotated[bool, typer.Option("--theirs", help="Where they conflict, take the agent's side.")] = False,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", exists=True, dir_okay=False, help="Use this file's text."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Take a side, or give the text. After the last conflict, the work is merged or its task goes on."""
    from terret.cli import clones

    if ours + theirs + bool(file) != 1:
        raise typer.BadParameter("Give one of --ours, --theirs and --file.")
    execute(clones.resolve(conflict, ours, file, as_json))


@clones_app.command("list")
def list_clones(workspace: Workspace = None, limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List those in use, and those kept for their unmerged work."""
    from terret.cli import clones

    execute(clones.list_clones(workspace, limit, cursor, as_json))


@clones_app.command("show")
def show_clone(clone: Clone, as_json: Json = False) -> None:
    """Show what is not merged, as a diff."""
    from terret.cli import clones

    execute(clones.show_clone(clone, as_json))


@clones_app.command()
def merge(clone: Clone, as_json: Json = False) -> None:
    """Merge a kept clone into its workspace, with no check. `terret undo` takes it back."""
    from terret.cli import clones

    execute(clones.merge(clone, as_json))


@clones_app.command()
def discard(clone: Clone, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Delete a kept clone, with its unmerged work."""
    from terret.cli import clones

    execute(clones.discard(clone, yes))
