"""`terret skills search`."""

import typer

app = typer.Typer()
