"""Commands for backups. They work on a home and its database, and not through the gateway."""

import signal
from collections.abc import Coroutine
from typing import Annotated, Any, TypeVar

import typer

from terret.foundation.errors import Kind, TerretError

T = TypeVar("T")

app = typer.Typer()


def _run(work: Coroutine[Any, Any, T], failure: str) -> T:
    import asyncio

    # So that being stopped, too, leaves no draft behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return asyncio.run(work)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise TerretError(Kind.UNAVAILABLE, f"{failure} {where}{error.strerror or error}.") from None


@app.command()
def backup(file: Annotated[str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")]) -> None:
    """Save all of this Terret's data in one file, while runs go on."""
    from terret.cli.local_stack import say_if_elsewhere
    from terret.launcher.backup.making import back_up
    from terret.launcher.progress import say

    say_if_elsewhere()
    made = _run(back_up(file), "No backup was made.")
    say(
        f"Saved {made.rows:,} rows and {made.files:,} files{'' if file == '-' else f' in {file}'}. "
        "Keep the backup private: it holds every conversation, key and secret.\n"
        "It does not hold models, or the folders on this machine that are used as workspaces."
    )


def restore_backup(file: str) -> None:
    from terret.launcher.backup.places import container_database
    from terret.launcher.backup.restoring import restore

    manifest = _run(restore(file), "The backup is not restored.")
    start = "Start the services." if container_database() else "`terret up` starts it."
    print(f"Terret is restored to {manifest.created_at:%Y-%m-%d %H:%M} UTC. {start}")
    print("Tokens, users and shares that were ended since then work again. End them before you let people in.")
