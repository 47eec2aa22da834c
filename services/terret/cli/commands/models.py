"""`terret models`."""

from typing import Annotated

import typer

from terret.cli import stack
from terret.cli.commands.common import Json, execute

app = typer.Typer(no_args_is_help=True, help="List models, or get one to run on this machine.")


@app.command("list")
def list_models(
    local_only: Annotated[bool, typer.Option("--local-only", help="Ask no cloud provider.")] = False,
    as_json: Json = False,
) -> None:
    """List the models that runs can use."""
    from terret.cli import models

    execute(models.list_models(local_only, as_json))


app.command()(stack.pull)
