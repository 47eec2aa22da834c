"""`terret audit`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


Export = Annotated[
    Format | None, typer.Option("--export", case_sensitive=False, help="Print all of it as CSV or JSON Lines.")
]


@app.command()
def audit(
    action: Annotated[str, typer.Argument(help="A kind such as sign_in, or an action such as approval.denied.")] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="What they did, or what concerns them.")] = "",
    outcome: Annotated[str, typer.Option(metavar="WORD", help="ok, refused, too_late or unknown.")] = "",
    target: Annotated[str, typer.Option(metavar="ID", help="What was done to this.")] = "",
    session: Annotated[str, typer.Option(metavar="ID", help="This session's decisions, rules and shares.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="An age such as 7d, or a date or time.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Only what was before it.")] = "",
    export: Export = None,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List or export who did what: sign-ins, decisions, rules, settings and more."""
    from terret.cli import audit

    filters = {"action": action, "user": user, "outcome": outcome, "target": target, "session_id": session}
    if export:
        execute(audit.export(filters | {"format": export.value}, since, until))
    else:
        execute(audit.list_entries({**filters, "limit": limit, "cursor": cursor}, since, until, as_json))
