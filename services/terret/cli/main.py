"""The entry point. Commands import what they need when they run, so that `--help` stays quick."""

import sys

import typer

from terret.cli import stack
from terret.foundation.errors import TerretError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(stack.app)


def main() -> None:
    try:
        app()
    except TerretError as error:
        sys.exit(f"terret: {error.message}")
