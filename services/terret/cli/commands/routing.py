"""`terret route` and `terret models scoreboard`."""

import typer

app = typer.Typer()
models_app = typer.Typer()
