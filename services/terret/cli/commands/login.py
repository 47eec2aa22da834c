"""`terret login`, `logout` and `whoami`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()


@app.command()
def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as https://terret.example.com.")],
    browser: Annotated[bool, typer.Option("--browser", help="Confirm in a browser, and ask for no token.")] = False,
    ca_file: Annotated[str, typer.Option("--ca-file", metavar="FILE", help="A private CA's PEM certificate.")] = "",
    allow_http: Annotated[
        bool, typer.Option("--allow-http", help="Send the token without TLS, as on an encrypted network.")
    ] = False,
) -> None:
    """Use a team's server from now on. The token is asked for, read from standard input, or got in the browser."""
    from terret.cli.login import log_in

    execute(log_in(url, browser, ca_file, allow_http))


@app.command()
def logout() -> None:
    """Forget the team's server, and go back to the local stack."""
    from terret.cli.login import log_out

    execute(log_out())


@app.command()
def whoami(as_json: Json = False) -> None:
    """Show which server commands go to, and who you are there."""
    from terret.cli.login import who_am_i

    execute(who_am_i(as_json))
