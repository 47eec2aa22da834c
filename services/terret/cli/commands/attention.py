"""`terret attention`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()


@app.command()
def attention(
    waiting: Annotated[bool, typer.Option("--waiting", help="Only what still waits, held back or not.")] = False,
    why: Annotated[bool, typer.Option("--why", help="Show each route's inputs and reason.")] = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """Show how each request and question reached you, and why."""
    from terret.cli import attention

    execute(attention.list_attention(waiting, why, limit, cursor, as_json))
