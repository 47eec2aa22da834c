"""The commands for skills that were mined from runs."""

import typer

app = typer.Typer()
