"""The commands of `terret atlas` for findings, the gate and leaderboards."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, execute

app = typer.Typer()
leaderboards_app = typer.Typer(help="List, import and delete leaderboards, which count as prior art.")
app.add_typer(leaderboards_app, name="leaderboards")


class Decision(StrEnum):
    PUBLISH = "publish"
    ABSTAIN = "abstain"


Decided = Annotated[Decision, typer.Argument(metavar="publish|abstain", case_sensitive=False)]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with your name.")]
Board = Annotated[str, typer.Argument(metavar="LEADERBOARD")]


@app.command("findings")
def list_findings(
    model: Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="Only this model's.")] = "",
    earlier: Annotated[bool, typer.Option("--all", help="Superseded and withdrawn ones too.")] = False,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List what the evidence shows of each model and provider."""
    from terret.cli import findings

    execute(findings.list_findings(model, earlier, cursor, as_json))


@app.command()
def finding(
    finding_id: Annotated[str, typer.Argument(metavar="FINDING")],
    search: Annotated[
        bool, typer.Option("--search", help="First ask the indexes and your library for prior art.")
    ] = False,
    local_only: Annotated[bool, typer.Option("--local-only", help="With --search: your library alone.")] = False,
    as_json: Json = False,
) -> None:
    """Show a finding's claims, and what the gate makes of them."""
    from terret.cli import findings

    execute(findings.show(finding_id, search, local_only, as_json))


@app.command()
def contradictions(
    resolved: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the notes and replies that dispute a measurement."""
    from terret.cli import findings

    execute(findings.list_contradictions(resolved, cursor, as_json))


@app.command()
def resolve(
    contradiction_id: Annotated[str, typer.Argument(metavar="CONTRADICTION")],
    resolution: Annotated[str, typer.Argument(metavar="RESOLUTION", help="What settled it.")],
    as_json: Json = False,
) -> None:
    """Resolve a contradiction, under your name."""
    from terret.cli import findings

    execute(findings.resolve(contradiction_id, resolution, as_json))


@app.command()
def regret(
    target_id: Annotated[str, typer.Argument(metavar="EDITION|FINDING")],
    should_have: Decided,
    reason: Reason,
    about: Annotated[str, typer.Option("--about", metavar="SCORE", help="The one score that it is about.")] = "",
    as_json: Json = False,
) -> None:
    """Record what the gate should have decided."""
    from terret.cli import judgements

    execute(judgements.regret(target_id, should_have, reason, about, as_json))


@app.command()
def override(
    edition_id: Annotated[str, typer.Argument(metavar="EDITION")],
    decision: Decided,
    reason: Reason,
    as_json: Json = False,
) -> None:
    """Decide in the gate's place. It never passes a red line."""
    from terret.cli import judgements

    execute(judgements.override(edition_id, decision, reason, as_json))


@app.command("judgements")
def list_judgements(cursor: Cursor = "", as_json: Json = False) -> None:
    """List regrets and overrides."""
    from terret.cli import judgements

    execute(judgements.list_all(cursor, as_json))


@app.command()
def calibrate(as_json: Json = False) -> None:
    """Print a patch of the gate's weights, from regrets and overrides. Nothing is changed."""
    from terret.cli import judgements

    execute(judgements.calibrate(as_json))


@leaderboards_app.callback(invoke_without_command=True)
def list_leaderboards(context: typer.Context, cursor: Cursor = "", as_json: Json = False) -> None:
    if not context.invoked_subcommand:
        from terret.cli import leaderboards

        execute(leaderboards.list_all(cursor, as_json))


@leaderboards_app.command("import")
def import_leaderboard(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV or JSON Lines. - is stdin.")],
    source: Annotated[str, typer.Option(metavar="NAME", help="Who published it, as it is to be cited.")] = "",
    licence: Annotated[str, typer.Option("--license", "--licence", metavar="ID", help="Such as CC-BY-4.0.")] = "",
    date: Annotated[str, typer.Option(metavar="YYYY-MM-DD", help="When it was published or saved.")] = "",
    version: Annotated[str, typer.Option(metavar="TEXT", help="The benchmark's version.")] = "",
    benchmark: Annotated[str, typer.Option(metavar="NAME", help="Where the rows have only a score.")] = "",
    unit: Annotated[str, typer.Option(metavar="TEXT", help="Where the scores do not show it, such as %.")] = "",
    as_json: Json = False,
) -> None:
    """Import a leaderboard. An option is for the rows that have no such column."""
    from terret.cli import leaderboards

    about = {"source": source, "license": licence, "date": date, "version": version, "benchmark": benchmark}
    execute(leaderboards.import_file(file, about | {"unit": unit}, as_json))


@leaderboards_app.command("show")
def show_leaderboard(
    leaderboard_id: Board,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Only models or benchmarks with this text.")] = "",
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List a leaderboard's results."""
    from terret.cli import leaderboards

    execute(leaderboards.show(leaderboard_id, search, cursor, as_json))


@leaderboards_app.command("delete")
def delete_leaderboard(leaderboard_id: Board) -> None:
    """Delete a leaderboard."""
    from terret.cli import leaderboards

    execute(leaderboards.delete(leaderboard_id))
