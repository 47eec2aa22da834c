"""`terret runs`."""

from typing import Annotated

import typer

from terret.cli.commands import sharing
from terret.cli.commands.common import Cursor, Json, JsonLines, Limit, RunId, Shared, execute
from terret.cli.commands.work import ModelName
from terret.cli.options import ModeName

app = typer.Typer(name="runs", no_args_is_help=True)


@app.command("list")
def list_runs(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORDS", help="Search prompts, answers and changed files' paths.")
    ] = None,
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only its runs.")] = None,
    session: Annotated[str, typer.Option(metavar="ID", help="Only its runs.")] = "",
    status: Annotated[
        str,
        typer.Option("--status", metavar="STATUS", help="queued, running, waiting, completed, failed or cancelled."),
    ] = "",
    model: Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="Only runs that ended on it.")] = "",
    rating: Annotated[str, typer.Option("--rating", metavar="RATING", help="good or bad.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="An age such as 7d, or a date or time.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Only runs that started before it.")] = "",
    shared: Shared = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List or search runs, newest first."""
    from terret.cli import runs

    filters = {"search": " ".join(words or []), "session_id": session, "status": status, "model": model}
    paged = {**filters, "rating": rating, "shared": shared, "limit": limit, "cursor": cursor}
    execute(runs.list_runs(paged, workspace, since, until, as_json))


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
def tree(top: Annotated[str, typer.Argument(metavar="RUN | TASK")], as_json: Json = False) -> None:
    """Show the agents under a run or a task, with their status and cost."""
    from terret.cli import agents

    execute(agents.show_tree(top, as_json))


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


@app.command()
def sent(
    run_id: RunId,
    step: Annotated[
        int, typer.Argument(metavar="STEP", min=0, max=10**9, help="From 1. Default: the latest.", show_default=False)
    ] = 0,
    new: Annotated[bool, typer.Option("--new", help="Only what is new since the step before.")] = False,
    as_json: Json = False,
) -> None:
    """Print what the model was sent at a step."""
    from terret.cli import run_review

    execute(run_review.print_sent(run_id, step, new, as_json))


@app.command()
def files(run_id: RunId, as_json: Json = False) -> None:
    """List the files that a run made, changed or deleted."""
    from terret.cli import run_review

    execute(run_review.list_files(run_id, as_json))


@app.command()
def save(
    run_id: RunId,
    path: Annotated[str, typer.Argument(metavar="PATH", help="One of `runs files`.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="It must not exist yet. - is standard output.")],
) -> None:
    """Save a file as a run left it."""
    from terret.cli import run_review

    execute(run_review.save_file(run_id, path, file))


@app.command()
def patch(run_id: RunId) -> None:
    """Print a run's changes as a patch for `git apply`."""
    from terret.cli import run_review

    execute(run_review.print_patch(run_id))


@app.command()
def log(run_id: RunId) -> None:
    """Print a run's stored events so far, one a line, as JSON."""
    from terret.cli import run_review

    execute(run_review.print_log(run_id))


@app.command()
def again(
    run_id: RunId,
    model: ModelName = "",
    mode: Annotated[
        ModeName | None, typer.Option("--mode", metavar="MODE", case_sensitive=False, help="Default: the run's own.")
    ] = None,
    same_session: Annotated[bool, typer.Option("--same-session", help="Add the turn to the run's session.")] = False,
    as_json: JsonLines = False,
) -> None:
    """Send a run's request again, in a new session."""
    from terret.cli import one_turn

    fields: dict[str, object] = {"run_id": run_id, "model": model, "mode": mode, "same_session": same_session}
    execute(one_turn.again(fields, as_json))


sharing.add_commands(app, "run")
