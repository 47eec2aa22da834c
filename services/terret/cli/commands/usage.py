"""`terret usage`."""

from enum import StrEnum
from typing import Annotated

import typer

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
    days: Annotated[int, typer.Option("--days", metavar="N", min=1, max=3660, help="UTC days, with today.")] = 1,
    everyone: Annotated[bool, typer.Option("--all", help="Count every user's calls. For admins.")] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """Show what model calls have cost, and what is left of each budget."""
    from terret.cli.usage import show_usage

    execute(show_usage(by, days, everyone or by is By.USER, limit, as_json))
