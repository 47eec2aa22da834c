"""The commands that publish an edition of the Atlas."""

from pathlib import Path
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()

Edition = Annotated[str, typer.Argument(metavar="EDITION", help="A candidate's id.")]


@app.command()
def publish(
    edition: Edition,
    to: Annotated[
        list[str] | None, typer.Option(metavar="CHANNEL", help="Repeat for more. Default: all in atlas.channels.")
    ] = None,
    post: Annotated[str, typer.Option(metavar="TEXT", help="Your words for Mastodon, Bluesky and Discord.")] = "",
    send: Annotated[bool, typer.Option("--send", help="Ask two approvers, and deliver once they agree.")] = False,
    digest: Annotated[str, typer.Option("--digest", metavar="DIGEST", help="Refuse any other revision.")] = "",
    as_json: Json = False,
) -> None:
    """Show what would be sent where, and what is missing. Only --send does more."""
    from terret.cli import publishing

    execute(publishing.publish(edition, to or [], post, send, digest, as_json))


@app.command()
def deliveries(
    edition: Annotated[str, typer.Argument(metavar="[EDITION]", show_default=False)] = "",
    limit: Limit = 30,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List what has been sent, and what waits."""
    from terret.cli import publishing

    execute(publishing.deliveries(edition, limit, cursor, as_json))


@app.command()
def settle(
    delivery: Annotated[str, typer.Argument(metavar="DELIVERY")],
    arrived: Annotated[bool, typer.Option("--arrived/--not-arrived", help="What you found at its destination.")],
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where it arrived.")] = "",
    as_json: Json = False,
) -> None:
    """Say whether an unknown or failed delivery arrived. If not, it is sent again."""
    from terret.cli import publishing

    execute(publishing.settle(delivery, arrived, url, as_json))


@app.command()
def packages(
    edition: Edition,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="It gets a new folder for each venue.")],
    venue: Annotated[
        list[str] | None, typer.Option("--venue", metavar="VENUE", help="Repeat for more. Default: all eight.")
    ] = None,
) -> None:
    """Write packages for arXiv, OpenReview, X, LinkedIn, Reddit, Hacker News, ResearchGate and YouTube."""
    from terret.cli import publishing

    execute(publishing.packages(edition, folder, venue or []))
