"""Commands for backups. They work on a home and its database, and not through the gateway."""

import signal
from typing import Annotated

import typer

from terret.cli import stack

app = typer.Typer()


def _tidy_up_when_stopped() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@app.command()
def backup(file: Annotated[str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")]) -> None:
    """Save all of this Terret's data in one file, while runs go on."""
    from terret.launcher.backup.making import back_up
    from terret.launcher.progress import say

    _tidy_up_when_stopped()
    made = stack._run(back_up(file))
    say(
        f"Saved {made.rows:,} rows and {made.files:,} files{'' if file == '-' else f' in {file}'}. "
        "Keep the backup private: it holds every conversation, key and secret.\n"
        "It does not hold models, or the folders on this machine that are used as workspaces."
    )


def restore_backup(file: str) -> None:
    from terret.launcher.backup.places import container_database
    from terret.launcher.backup.restoring import restore

    _tidy_up_when_stopped()
    manifest = stack._run(restore(file))
    start = "Start the services." if container_database() else "`terret up` starts it."
    print(f"Terret is restored to {manifest.created_at:%Y-%m-%d %H:%M} UTC. {start}")
