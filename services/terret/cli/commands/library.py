"""The commands that search the library, and look after it."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()


class Kind(StrEnum):
    FILE = "file"
    FEED_ITEM = "feed_item"
    PAPER = "paper"
    PAGE = "page"


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="QUERY...", help="A few words, a question or a claim.")],
    limit: Limit = 10,
    full: Annotated[bool, typer.Option("--full", help="Print whole passages.")] = False,
    as_json: Json = False,
) -> None:
    """Find passages in your library, best first."""
    from terret.cli import library

    execute(library.search(" ".join(words), limit, full, as_json))


@app.command("list")
def list_documents(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]...", help="Of the title, authors or path.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="Only those of this kind.")] = None,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List your library's documents, newest first."""
    from terret.cli import library

    execute(library.list_documents(" ".join(words or ()), kind or "", limit, cursor, as_json))


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="DOCUMENT", help="Its id, path, DOI or arXiv id, or a text's id.")],
    text: Annotated[bool, typer.Option("--text", help="Print its text instead.")] = False,
    as_json: Json = False,
) -> None:
    """Show what is known of a document, and where it came from."""
    from terret.cli import library

    execute(library.show(name, text, as_json))


@app.command()
def keep(text_id: Annotated[str, typer.Argument(metavar="TEXT", help="The id of a source's text.")]) -> None:
    """Add a paper or a page that a session read to your library."""
    from terret.cli import library

    execute(library.keep(text_id))


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="DOCUMENT...", help="Ids, paths, DOIs or arXiv ids.")],
    origin: Annotated[str, typer.Option(metavar="ID", help="Only this one of the places that it came from.")] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove documents from your library. Your files stay."""
    from terret.cli import library

    execute(library.remove(names, origin, yes))
