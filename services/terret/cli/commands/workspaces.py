"""`terret workspaces` and `terret credentials`."""

from typing import Annotated

import typer

from terret.cli.commands import sharing
from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer(name="workspaces", no_args_is_help=True)
credentials_app = typer.Typer(name="credentials", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="WORKSPACE", help="Its name or id.")]
Host = Annotated[str, typer.Argument(metavar="HOST", help="Such as github.com.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once it has begun.")]


@app.command()
def add(
    source: Annotated[
        str, typer.Argument(metavar="[URL]", help="An https URL, or for an admin a path on the server.")
    ] = "",
    branch: Annotated[str, typer.Option("--branch", "-b", metavar="NAME", help="In place of the default one.")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Without a URL, it begins empty.")] = "",
    user: Annotated[str, typer.Option("--user", metavar="USER", help="Register the path for this user.")] = "",
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Make a workspace from a git repository."""
    from terret.cli import workspaces

    execute(workspaces.add(source, branch, name, user, not no_wait, as_json))


@app.command("list")
def list_workspaces(limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List your workspaces, newest first."""
    from terret.cli import workspaces

    execute(workspaces.show_all(limit, cursor, as_json))


@app.command()
def update(workspace: Name, no_wait: NoWait = False, as_json: Json = False) -> None:
    """Fetch and merge, or try a failed clone again."""
    from terret.cli import workspaces

    execute(workspaces.update(workspace, not no_wait, as_json))


@app.command()
def push(
    workspace: Name,
    branch: Annotated[str, typer.Option("--branch", "-b", metavar="NAME", help="Default: a new one, then that.")] = "",
    message: Annotated[str, typer.Option("--message", "-m", metavar="TEXT", help="For the commit.")] = "",
    existing: Annotated[bool, typer.Option("--existing", help="Allow a branch that it did not make.")] = False,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Commit all changes, and push them to a branch."""
    from terret.cli import workspaces

    execute(workspaces.push(workspace, branch, message, existing, not no_wait, as_json))


@app.command()
def patch(workspace: Name) -> None:
    """Print its work as a patch, for `git apply`."""
    from terret.cli import workspaces

    execute(workspaces.patch(workspace))


@app.command()
def remove(workspace: Name, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Delete a workspace and its sessions. A registered folder's files stay."""
    from terret.cli import workspaces

    execute(workspaces.remove(workspace, yes))


@credentials_app.command("add")
def add_credential(
    host: Host,
    username: Annotated[str, typer.Option("--username", metavar="NAME", help="If the host needs one.")] = "",
) -> None:
    """Store a token. It is asked for, or read from a pipe."""
    from terret.cli import credentials

    execute(credentials.add(host, username, credentials.read_token(host)))


@credentials_app.command("list")
def list_credentials(as_json: Json = False) -> None:
    """List the hosts for which you have a token."""
    from terret.cli import credentials

    execute(credentials.show_all(as_json))


@credentials_app.command("remove")
def remove_credential(host: Host) -> None:
    """Delete a token."""
    from terret.cli import credentials

    execute(credentials.remove(host))


sharing.add_commands(app, "workspace")
