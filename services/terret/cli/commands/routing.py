"""`terret route` and `terret models scoreboard`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute
from terret.cli.options import PreferenceName
from terret.foundation.errors import Kind, TerretError

app = typer.Typer()
models_app = typer.Typer()


@app.command()
def route(
    prompt: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="Or pipe it in.")] = None,
    prefer: Annotated[
        PreferenceName | None,
        typer.Option("--prefer", metavar="WHAT", case_sensitive=False, help="cheapest, balanced or best."),
    ] = None,
    model: Annotated[
        str, typer.Option("--model", "-m", metavar="NAME", help="`auto` ranks even where routing.model is set.")
    ] = "",
    local_only: Annotated[bool, typer.Option("--local-only", help="Only local models.")] = False,
    wants_json: Annotated[bool, typer.Option("--wants-json", help="As a request for a JSON reply, not a run.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every candidate and rejection.")] = False,
    as_json: Json = False,
) -> None:
    """Show which model a prompt would go to, and why."""
    from terret.cli import routing
    from terret.cli.piped import read_piped

    text = " ".join(prompt or []).strip() or (read_piped(wait=True) or "").strip()
    if not text:
        raise TerretError(Kind.INVALID, 'Give a prompt, as in `terret route "Explain this project"`, or pipe one in.')
    execute(routing.route(text, prefer or "", model, local_only, wants_json, everything, as_json))


@models_app.command()
def scoreboard(
    days: Annotated[int, typer.Option("--days", metavar="N", min=1, max=366, help="How far back to look.")] = 30,
    as_json: Json = False,
) -> None:
    """Show each model's success, latency and cost, by category."""
    from terret.cli import routing

    execute(routing.scoreboard(days, as_json))
