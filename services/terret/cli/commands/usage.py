"""`terret usage`."""

import typer

app = typer.Typer()
