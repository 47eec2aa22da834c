"""`terret atlas`. Each part's commands are in a file of their own."""

import typer

app = typer.Typer(no_args_is_help=True, help="Measure the models, see what that changes, and publish it.")
