"""The commands that give the router outcomes to learn from."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Json, Workspace, execute

app = typer.Typer()
models_app = typer.Typer()

File = Annotated[
    str,
    typer.Argument(metavar="FILE", help='JSON Lines of {"prompt", "model", "score"}, score from 0 to 1. - is stdin.'),
]


class Verdict(StrEnum):
    GOOD = "good"
    BAD = "bad"
    CLEAR = "clear"


@app.command()
def rate(
    verdict: Annotated[Verdict, typer.Argument(metavar="good|bad|clear", case_sensitive=False)],
    run_id: Annotated[str, typer.Argument(metavar="[RUN]", help="Default: the workspace's latest.")] = "",
    workspace: Workspace = None,
) -> None:
    """Say how a run went, which the router learns from."""
    from terret.cli import outcomes

    execute(outcomes.rate("" if verdict is Verdict.CLEAR else verdict, run_id, workspace))


@models_app.command()
def import_outcomes(
    file: File = "-",
    shared: Annotated[bool, typer.Option("--shared", help="Use them for everyone's routing. For admins.")] = False,
    as_json: Json = False,
) -> None:
    """Teach the router from scored prompts."""
    from terret.cli import outcomes

    execute(outcomes.import_outcomes(file, shared, as_json))


@models_app.command()
def evaluate(file: File = "-", as_json: Json = False) -> None:
    """Show routing's cost and quality on scored prompts. Nothing is kept."""
    from terret.cli import outcomes

    execute(outcomes.evaluate(file, as_json))


@models_app.command("outcomes")
def list_outcomes(as_json: Json = False) -> None:
    """List the imports and runs that the router learns from."""
    from terret.cli import outcomes

    execute(outcomes.list_outcomes(as_json))


@models_app.command()
def forget(
    import_id: Annotated[str, typer.Argument(metavar="[IMPORT]", show_default=False)] = "",
    everything: Annotated[bool, typer.Option("--all", help="Your runs' outcomes, and your unshared imports.")] = False,
) -> None:
    """Remove an import, or all your outcomes."""
    if bool(import_id) == everything:
        raise typer.BadParameter("Give either an import from `terret models outcomes`, or --all.")
    from terret.cli import outcomes

    execute(outcomes.forget(import_id))
