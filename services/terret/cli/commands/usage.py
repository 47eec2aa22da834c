"""`terret usage`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.audit import Export
from terret.cli.commands.common import Json, Limit, execute

app = typer.Typer()


class By(StrEnum):
    MODEL = "model"
    PROVIDER = "provider"
    DAY = "day"
    RUN = "run"
    USER = "user"


@app.command()
def usage(
    by: Annotated[
        By, typer.Option("--by", case_sensitive=False, help="What each row is. `user` implies --all.")
    ] = By.MODEL,
    days: Annotated[
        int | None,
        typer.Option(
            "--days", metavar="N", min=1, max=3660, help="UTC days, with the last. Default: 1, and all in an export."
        ),
    ] = None,
    first_day: Annotated[str, typer.Option("--from", metavar="DAY", help="The first UTC day, as 2026-03-01.")] = "",
    last_day: Annotated[str, typer.Option("--to", metavar="DAY", help="The last UTC day. Default: today.")] = "",
    user: Annotated[str, typer.Option("--user", metavar="NAME", help="Count this user's calls. For admins.")] = "",
    everyone: Annotated[bool, typer.Option("--all", help="Count every user's calls. For admins.")] = False,
    export: Export = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """Show or export what model calls have cost, and what is left of each budget."""
    from terret.cli.usage import export_usage, show_usage

    fields: dict[str, object] = {"days": days, "first_day": first_day, "last_day": last_day}
    if everyone or user or by is By.USER:
        fields["user"] = user
    if export:
        execute(export_usage(fields | {"format": export.value}))
    else:
        execute(show_usage(fields | {"by": by.value, "limit": limit}, as_json))
