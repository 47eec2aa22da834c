"""The commands that try a skill on earlier runs."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()


@app.command("try")
def try_skill(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A SKILL.md, or its folder.")],
    run_ids: Annotated[list[str], typer.Argument(metavar="RUN...", help="The runs whose tasks to do again.")],
    budget: Annotated[
        float | None, typer.Option(metavar="USD", min=0, help="For the trial. Default: skills.mining_daily_usd.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Do earlier tasks again with a skill and without, in copies, and compare. Ctrl-C leaves it running."""
    from terret.cli import trials

    execute(trials.try_skill(path, run_ids, budget, as_json))


@app.command("trials")
def list_trials(limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List trials, newest first."""
    from terret.cli import trials

    execute(trials.list_trials(limit, cursor, as_json))


@app.command("trial")
def show_trial(
    trial_id: Annotated[str, typer.Argument(metavar="TRIAL")],
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop it first.")] = False,
    as_json: Json = False,
) -> None:
    """Show a trial's report."""
    from terret.cli import trials

    execute(trials.show_trial(trial_id, cancel, as_json))
