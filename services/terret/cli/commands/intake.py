"""The commands that bring files and feeds into the library."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()


@app.command()
def add(
    place: Annotated[
        str,
        typer.Argument(
            metavar="PATH", help="A Markdown, text, HTML or PDF file, a folder, a DOI, an arXiv id or a URL."
        ),
    ],
    local_only: Annotated[bool, typer.Option("--local-only", help="Use them only in local-only sessions.")] = False,
    no_ignore: Annotated[bool, typer.Option("--no-ignore", help="Also add what .gitignore files name.")] = False,
    as_json: Json = False,
) -> None:
    """Add files to your library. Run it again to send what has changed."""
    from terret.cli import library_adding, papers

    if papers.is_outside(place):
        execute(papers.add(place, local_only, as_json))
    else:
        execute(library_adding.add(place, local_only, not no_ignore, as_json))
