"""`terret agents`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, Workspace, execute

app = typer.Typer(name="agents", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="AGENT")]


@app.command()
def add(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Markdown files, or folders of them.")],
    replace: Annotated[bool, typer.Option("--replace", help="In place of an agent of the same name.")] = False,
) -> None:
    """Add agents for all your work."""
    from terret.cli import agents

    execute(agents.add(files, replace))


@app.command("list")
def list_agents(workspace: Workspace = None, as_json: Json = False) -> None:
    """List your agents and the workspace's, with how each has done."""
    from terret.cli import agents

    execute(agents.list_agents(workspace, as_json))


@app.command()
def show(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Show an agent's tools, model, record and instructions."""
    from terret.cli import agents

    execute(agents.show(name, workspace, as_json))


@app.command()
def remove(name: Name) -> None:
    """Delete one of your agents, and its record."""
    from terret.cli import agents

    execute(agents.remove(name))


@app.command()
def trust(
    workspace: Workspace = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Let the workspace's agents have the models that they prefer."""
    from terret.cli import agents

    execute(agents.trust(workspace, revoke, yes))
