"""`terret open`."""

from typing import Annotated

import typer

from terret.cli.commands.common import execute

app = typer.Typer()


@app.command("open")
def open_dashboard(
    what: Annotated[str, typer.Argument(metavar="[RUN|SESSION]", help="What to show first.")] = "",
    only_print: Annotated[bool, typer.Option("--print", help="Print the link, and open no browser.")] = False,
) -> None:
    """Open the dashboard in a browser, signed in."""
    from terret.cli.dashboard import open_in_browser

    execute(open_in_browser(what, only_print))
