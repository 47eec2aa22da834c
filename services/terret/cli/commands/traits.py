"""The commands that show what has been learned of the models."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()

Model = Annotated[str, typer.Argument(metavar="[MODEL]", help="Only this one, as provider/id.", show_default=False)]


@app.command("traits")
def list_traits(
    model: Model = "",
    trait: Annotated[str, typer.Option(metavar="KEY", help="Only this trait.")] = "",
    categories: Annotated[bool, typer.Option("--categories", help="Also for each category of work.")] = False,
    definitions: Annotated[bool, typer.Option("--definitions", help="Say what each trait means instead.")] = False,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Fit the filters' noises to this server's evidence instead.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List what has been measured of the models, with intervals."""
    from terret.cli import traits

    if calibrate:
        execute(traits.calibrate(trait, as_json))
    elif definitions:
        execute(traits.define(trait, as_json))
    else:
        execute(traits.list_profiles(model, trait, categories, as_json))


@app.command("show")
def show_profile(
    which: Annotated[str, typer.Argument(metavar="PROFILE|MODEL", help="A profile's id, or a model and a trait.")],
    trait: Annotated[str, typer.Argument(metavar="[TRAIT]", show_default=False)] = "",
    category: Annotated[str, typer.Option(help="With a model: for this category of work.")] = "",
    as_json: Json = False,
) -> None:
    """Show one trait of a model, with its history, evidence and notes."""
    from terret.cli import traits

    execute(traits.show(which, trait, category, as_json))


@app.command("observations")
def list_observations(
    model: Model = "",
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="Only this run's.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List how your model calls went, newest first."""
    from terret.cli import observations

    execute(observations.list_observations(model, run, limit, cursor, as_json))


@app.command("note")
def add_note(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    evidence: Annotated[
        list[str],
        typer.Option(
            "--evidence", "-e", help="An observation's id, a profile's id or a web address. Repeat it for more."
        ),
    ],
    trait: Annotated[str, typer.Option(metavar="KEY", help="The trait that it is about.")] = "",
    contradicts: Annotated[
        bool, typer.Option("--contradicts", help="It disputes the measurements, which holds up publishing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Attach a note with evidence to a model, under your name."""
    from terret.cli import observations

    execute(observations.add_note(model, text, evidence, trait, contradicts, as_json))


@app.command("notes")
def list_notes(
    model: Model = "",
    delete: Annotated[str, typer.Option(metavar="NOTE", help="Delete this one instead.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the notes on models, newest first."""
    from terret.cli import observations

    execute(observations.delete_note(delete) if delete else observations.list_notes(model, limit, cursor, as_json))
