"""`terret check`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, Workspace, execute
from terret.foundation.errors import Kind, TerretError

app = typer.Typer()


@app.command()
def check(
    workspace: Workspace = None,
    command: Annotated[
        str | None, typer.Option("--set", metavar="COMMAND", help="Store this command, or remove it with ''.")
    ] = None,
    timeout: Annotated[
        int | None, typer.Option("--timeout", metavar="SECONDS", min=1, max=3600, help="Store this time limit.")
    ] = None,
    after_runs: Annotated[
        bool | None, typer.Option("--after-runs/--no-after-runs", help="Run it after each run that changes files.")
    ] = None,
    last: Annotated[bool, typer.Option("--last", help="Show the latest check, and start none.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the check that is at work.")] = False,
    unsandboxed: Annotated[bool, typer.Option("--unsandboxed", help="Run it even if there is no sandbox.")] = False,
    as_json: Json = False,
) -> None:
    """Run the workspace's own check command, such as its tests."""
    from terret.cli import checks

    storing = (command, timeout, after_runs) != (None, None, None)
    if storing + last + stop > 1:
        raise TerretError(Kind.INVALID, "Store settings, or give --last, or give --stop: one at a time.")
    if storing:
        execute(checks.store(workspace, command, timeout, after_runs, as_json))
    elif stop:
        execute(checks.stop(workspace, as_json))
    elif last:
        execute(checks.show_last(workspace, as_json))
    else:
        execute(checks.run(workspace, unsandboxed, as_json))
