"""`terret background`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, SessionId, execute

app = typer.Typer(name="background", no_args_is_help=True)

_LARGEST_ID = 2**31 - 1


@app.command("list")
def list_commands(session_id: SessionId, as_json: Json = False) -> None:
    """List those that run, and the latest that have ended."""
    from terret.cli import background

    execute(background.list_commands(session_id, as_json))


@app.command()
def output(
    session_id: SessionId, command_id: Annotated[int, typer.Argument(metavar="ID", min=1, max=_LARGEST_ID)]
) -> None:
    """Print what one has written so far."""
    from terret.cli import background

    execute(background.print_output(session_id, command_id))


@app.command()
def stop(
    session_id: SessionId,
    command_id: Annotated[int | None, typer.Argument(metavar="[ID]", min=1, max=_LARGEST_ID)] = None,
    as_json: Json = False,
) -> None:
    """Stop one, or all."""
    from terret.cli import background

    execute(background.stop(session_id, command_id or 0, as_json))
