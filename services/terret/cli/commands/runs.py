"""`terret runs`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, JsonLines, Limit, RunId, execute

app = typer.Typer(no_args_is_help=True, help="List, show, follow and cancel runs.")


@app.command("list")
def list_runs(
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only its runs.")] = None,
    session: Annotated[str, typer.Option(metavar="ID", help="Only its runs.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from terret.cli import runs

    execute(runs.list_runs(workspace, session, limit, cursor, as_json))


@app.command("show")
def show_run(
    run_id: RunId,
    full: Annotated[bool, typer.Option("--full", help="Fold nothing, and show each tool's output.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's figures, approvals and transcript."""
    from terret.cli import runs

    execute(runs.show_run(run_id, full, as_json))


@app.command()
def follow(run_id: RunId, as_json: JsonLines = False) -> None:
    """Watch a run to its end. Ctrl-C leaves it running."""
    from terret.cli import one_turn

    execute(one_turn.follow(run_id, as_json))


@app.command()
def cancel(run_id: RunId) -> None:
    """Stop a run and its commands."""
    from terret.cli import runs

    execute(runs.cancel_run(run_id))


@app.command()
def answer(run_id: RunId, text: Annotated[str, typer.Argument(metavar="TEXT", show_default=False)] = "") -> None:
    """Answer a run's question, or let a paused run go on."""
    from terret.cli import runs

    execute(runs.answer_run(run_id, text))


@app.command()
def output(run_id: RunId, call_id: Annotated[str, typer.Argument(metavar="CALL")]) -> None:
    """Print all of a tool result that was shortened."""
    from terret.cli import runs

    execute(runs.print_output(run_id, call_id))


@app.command()
def image(
    image_id: Annotated[str, typer.Argument(metavar="IMAGE", help="An id from `runs show`.")],
    file: Annotated[str, typer.Argument(metavar="FILE")],
) -> None:
    """Save an image as the model was given it."""
    from terret.cli import runs

    execute(runs.save_image(image_id, file))
