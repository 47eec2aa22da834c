"""`terret research ask`, `reports` and `report`."""

import math
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute
from terret.cli.commands.work import Budget, LocalOnly, ModelName, Prefer
from terret.cli.options import Options
from terret.foundation.errors import Kind, TerretError

app = typer.Typer()

Output = Annotated[
    str,
    typer.Option("--output", "-o", metavar="FILE", help="Save the Markdown here, and the BibTeX beside it as .bib."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that are there.")]


@app.command()
def ask(
    question: Annotated[list[str] | None, typer.Argument(metavar="QUESTION", help="Or pipe it in.")] = None,
    output: Output = "",
    force: Force = False,
    session: Annotated[str, typer.Option("--session", metavar="ID", help="Follow up in this session.")] = "",
    model: ModelName = "",
    prefer: Prefer = None,
    budget: Budget = None,
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """Research a question, and print a report whose citations are checked. Its searches go out without asking.

    Exit status: 0 a report, 3 nothing found, 4 a source unavailable, 5 no answer passed the check, 1 another failure.
    """
    from terret.cli import reports
    from terret.cli.piped import read_piped
    from terret.cli.private_files import is_local_only

    if not math.isfinite(budget or 0):
        raise TerretError(Kind.INVALID, "--budget must be a number of dollars.")
    if not (text := " ".join(question or []).strip() or (read_piped(wait=True) or "").strip()):
        raise TerretError(Kind.INVALID, 'Give a question, as in `terret research ask "Why do bridges hum?"`.')
    # Its session has no workspace, from which it could take the label.
    local_only |= not session and is_local_only(".")
    options = Options(model=model, local_only=local_only, session_id=session, preference=prefer, budget_usd=budget)
    execute(reports.ask(text, options, reports.Wanted(output, force, as_json)))


@app.command("reports")
def list_reports(
    session: Annotated[str, typer.Option("--session", metavar="ID", help="Only this session's.")] = "",
    limit: Limit = 20,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List your reports, newest first."""
    from terret.cli import reports

    execute(reports.list_reports(session, limit, cursor, as_json))


@app.command()
def report(
    report_id: Annotated[str, typer.Argument(metavar="REPORT", help="Its id, or its run's. Default: the newest.")] = "",
    bibtex: Annotated[bool, typer.Option("--bibtex", help="Print its references as BibTeX instead.")] = False,
    output: Output = "",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Print or save a report."""
    from terret.cli import reports

    execute(reports.show(report_id, reports.Wanted(output, force, as_json, bibtex)))
