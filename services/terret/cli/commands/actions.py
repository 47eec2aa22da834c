"""`terret actions` and `terret call`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()


@app.command()
def actions(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[ACTION|WORDS]", help="An action to describe, or words to look for.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List all that the API can do, or describe one action."""
    from terret.cli.actions import show

    show(words or [], as_json)


# All that follows the action's name is read by the action's own parser.
@app.command(context_settings={"allow_interspersed_args": False})
def call(
    action: Annotated[str, typer.Argument(metavar="ACTION", help="Its name, from `terret actions`.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[FLAGS] [JSON]", help="`terret call ACTION --help` lists them.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before what cannot be taken back.")] = False,
) -> None:
    """Call any action of the API, and print its answer as JSON."""
    from terret.cli.actions import call_action

    execute(call_action(action, arguments or [], yes))
