"""The entry point. commands/overview.py lists the commands, and each imports what it needs when it runs."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from terret.cli.commands.overview import Overview
from terret.cli.text import explain, plain, well_formed

app = typer.Typer(
    cls=Overview,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"terret {version('terret')}")
        raise typer.Exit


@app.callback()
def terret(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A model works on your task with tools, in a sandbox, and asks before anything risky. Begin with `terret chat`."""


def main() -> None:
    # Spares collections during imports and at the end, which are a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
        elif stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        try:
            app([well_formed(argument) for argument in sys.argv[1:]], prog_name="terret")
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("TERRET_DEBUG"):
            raise
        # Python would try again, as it exits, to write what could not be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"terret: {plain(explain(error))}")
