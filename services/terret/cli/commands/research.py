"""`terret research`. Each part's commands are in a file of their own."""

import typer

app = typer.Typer(no_args_is_help=True, help="Keep a library, search it, and get answers whose citations are checked.")
