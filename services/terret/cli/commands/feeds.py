"""The commands that follow feeds, and say what is wanted from them."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

feeds = typer.Typer(no_args_is_help=True, help="Follow RSS, Atom and arXiv feeds.")
topics = typer.Typer(help="Show or change the topics against which feeds' items are ranked.")

AnyFeed = Annotated[str, typer.Argument(metavar="[FEED]", help="Its id, address or title.", show_default=False)]
Topics = Annotated[list[str], typer.Argument(metavar="TOPIC...", help="Each a phrase or a sentence, in quotes.")]


@feeds.command("add")
def add_feed(
    url: Annotated[str, typer.Argument(metavar="URL", help="Or arxiv:CATEGORY, or arxiv:QUERY.")],
    every: Annotated[
        int, typer.Option(metavar="MINUTES", help="Default: 60, and 1440 for arXiv.", show_default=False)
    ] = 0,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Keep every item, whatever its score.")] = False,
    as_json: Json = False,
) -> None:
    """Follow a feed, and poll it now."""
    from terret.cli import library_feeds

    execute(library_feeds.add(url, every, keep_all, as_json))


@feeds.command("list")
def list_feeds(as_json: Json = False) -> None:
    """List your feeds, and say which are broken."""
    from terret.cli import library_feeds

    execute(library_feeds.list_feeds(as_json))


@feeds.command("remove")
def remove_feed(
    feed: Annotated[str, typer.Argument(metavar="FEED", help="Its id, address or title.")],
) -> None:
    """Stop following a feed. What it added to the library stays."""
    from terret.cli import library_feeds

    execute(library_feeds.remove(feed))


@feeds.command()
def poll(feed: AnyFeed = "", as_json: Json = False) -> None:
    """Poll one feed, or all, now."""
    from terret.cli import library_feeds

    execute(library_feeds.poll(feed, as_json))


@feeds.command()
def items(
    feed: AnyFeed = "",
    passed_over: Annotated[bool, typer.Option("--passed-over", help="Only those under the threshold.")] = False,
    limit: Limit = 30,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List feeds' items, best score first."""
    from terret.cli import library_feeds

    execute(library_feeds.items(feed, passed_over, limit, cursor, as_json))


@feeds.command()
def keep(item_ids: Annotated[list[str], typer.Argument(metavar="ITEM...")]) -> None:
    """Put items into the library, whatever their scores."""
    from terret.cli import library_feeds

    execute(library_feeds.keep(item_ids))


@topics.callback(invoke_without_command=True)
def show_topics(context: typer.Context, as_json: Json = False) -> None:
    if not context.invoked_subcommand:
        from terret.cli import library_feeds

        execute(library_feeds.topics((), (), None, as_json))


@topics.command("add")
def add_topics(added: Topics, as_json: Json = False) -> None:
    """Add topics. Items that were passed over are ranked again."""
    from terret.cli import library_feeds

    execute(library_feeds.topics(added, (), None, as_json))


@topics.command("remove")
def remove_topics(removed: Topics, as_json: Json = False) -> None:
    """Remove topics."""
    from terret.cli import library_feeds

    execute(library_feeds.topics((), removed, None, as_json))


@topics.command()
def threshold(
    score: Annotated[float, typer.Argument(metavar="SCORE", help="From 0 to 1.")], as_json: Json = False
) -> None:
    """Set the score from which an item joins the library."""
    from terret.cli import library_feeds

    execute(library_feeds.topics((), (), score, as_json))
