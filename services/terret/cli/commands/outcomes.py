"""The commands that give the router outcomes to learn from."""

import typer

app = typer.Typer()
models_app = typer.Typer()
