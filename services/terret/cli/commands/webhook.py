"""`terret webhook`."""

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer(name="webhook", no_args_is_help=True)


@app.command()
def status(as_json: Json = False) -> None:
    """Show whether it is on, and what last went wrong. Exits with 1 if it is failing."""
    from terret.cli import webhook

    execute(webhook.status(as_json))


@app.command()
def test() -> None:
    """Send a signed test message."""
    from terret.cli import webhook

    execute(webhook.test())
