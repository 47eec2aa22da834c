"""`terret skills`."""

import typer

app = typer.Typer(no_args_is_help=True, help="Add, find and manage skills.")
