"""`terret skills uses`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute

app = typer.Typer()


@app.command()
def uses(
    skill: Annotated[str, typer.Argument(metavar="SKILL", help="Its name or id.")],
    workspace: Workspace = None,
    limit: Limit = 20,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """Show how a skill has done with each model, and in each run."""
    from terret.cli import skill_uses

    execute(skill_uses.list_uses(skill, workspace, limit, cursor, as_json))
