"""`terret atlas overlay`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()


@app.command()
def overlay(
    days: Annotated[int, typer.Option("--days", metavar="N", min=1, max=90, help="How far back to look.")] = 30,
    everyone: Annotated[bool, typer.Option("--everyone", help="Every user's choices. For admins.")] = False,
    as_json: Json = False,
) -> None:
    """Show what measured traits do to routing, and how the choices turned out."""
    from terret.cli.overlay import report

    execute(report(days, everyone, as_json))
