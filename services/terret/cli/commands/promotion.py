"""The commands that decide on a candidate."""

import typer

app = typer.Typer()
