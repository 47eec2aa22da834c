"""Commands for the local stack."""

import typer

app = typer.Typer()
