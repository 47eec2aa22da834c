"""The commands for skills that were mined from runs."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute
from terret.cli.commands.promotion import Candidate

app = typer.Typer()


@app.command("candidates")
def list_candidates(
    everything: Annotated[bool, typer.Option("--all", help="Include those that are decided or covered.")] = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the procedures that recur in your runs."""
    from terret.cli import candidates

    execute(candidates.list_candidates(everything, limit, cursor, as_json))


@app.command("candidate")
def show_candidate(candidate: Candidate, as_json: Json = False) -> None:
    """Show a candidate's evidence, draft and trial."""
    from terret.cli import candidates

    execute(candidates.show_candidate(candidate, as_json))


@app.command()
def develop(
    candidate: Candidate,
    budget: Annotated[
        float | None, typer.Option(metavar="USD", min=0, help="For the draft and the trial together. Default: 1.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that drafts.")] = "",
    redraft: Annotated[bool, typer.Option("--redraft", help="Write a new draft, although it has one.")] = False,
    as_json: Json = False,
) -> None:
    """Have a candidate drafted and tried now."""
    from terret.cli import candidates

    execute(candidates.develop(candidate, budget, model, redraft, as_json))
