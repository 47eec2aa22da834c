"""The arguments that several commands take, and the way that each runs."""

from collections.abc import Coroutine
from typing import Annotated, Any

import typer

from terret.foundation.errors import Kind, TerretError

Workspace = Annotated[
    str | None,
    typer.Option("--workspace", "-w", metavar="DIR", help="A folder, or a workspace's name. Default: this folder."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print one event a line, and never prompt.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=500, help="How many to list.")]
Cursor = Annotated[str, typer.Option("--cursor", metavar="CURSOR", help="Go on from an earlier list.")]
Shared = Annotated[bool, typer.Option("--shared", help="Those that others have shared with you, instead.")]
RunId = Annotated[str, typer.Argument(metavar="RUN")]
SessionId = Annotated[str, typer.Argument(metavar="SESSION")]


def not_empty(context: typer.Context, option: typer.CallbackParam, value: str) -> str:
    """An unset variable in a script must not turn the command on something else."""
    source = context.get_parameter_source(option.name or "")
    if not value and source and source.name == "COMMANDLINE":
        raise TerretError(Kind.INVALID, f"{option.opts[0]} is empty. Give an id, or leave it out.")
    return value


def execute(work: Coroutine[Any, Any, int | None]) -> None:
    import asyncio

    if status := asyncio.run(work):
        raise typer.Exit(status)
