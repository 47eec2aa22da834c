"""The commands that decide on a candidate."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()

Candidate = Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id, or its skill's name.")]


@app.command()
def promote(
    candidate: Candidate,
    edit: Annotated[bool, typer.Option("--edit", help="Edit the draft first. The edit is not tried.")] = False,
    as_json: Json = False,
) -> None:
    """Make a candidate one of your skills."""
    from terret.cli import promotion

    execute(promotion.promote(candidate, edit, as_json))


@app.command()
def reject(
    candidate: Candidate,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the decision.")] = "",
    as_json: Json = False,
) -> None:
    """Reject a candidate for good."""
    from terret.cli import promotion

    execute(promotion.reject(candidate, reason, as_json))


@app.command()
def rollback(candidate: Candidate, as_json: Json = False) -> None:
    """Take back a promotion."""
    from terret.cli import promotion

    execute(promotion.roll_back(candidate, as_json))
