"""`terret research papers`, `web` and `novelty`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, execute

app = typer.Typer()


@app.command()
def papers(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words to search for, or DOIs and arXiv ids.")],
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100, help="How many from each index.")] = 5,
    index: Annotated[
        list[str] | None,
        typer.Option("--index", metavar="NAME", help="Only openalex, crossref, semanticscholar or arxiv. Repeatable."),
    ] = None,
    title: Annotated[bool, typer.Option("--title", help="Look up the paper with this title.")] = False,
    references: Annotated[bool, typer.Option("--references", help="List what this DOI or arXiv id cites.")] = False,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """Search the scholarly indexes, or look papers up."""
    from terret.cli import papers

    execute(papers.papers(query, limit, index or [], cursor, title, references, as_json))


@app.command()
def web(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words to search for.")],
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=20, help="How many to list.")] = 10,
    as_json: Json = False,
) -> None:
    """Search the web, with the engine in the settings."""
    from terret.cli import papers

    execute(papers.web(query, limit, as_json))


@app.command()
def novelty(
    claim: Annotated[
        list[str] | None, typer.Argument(metavar="CLAIM", help="Or - to read standard input, or an earlier check's id.")
    ] = None,
    local_only: Annotated[bool, typer.Option("--local-only", help="Search the library alone.")] = False,
    earlier: Annotated[bool, typer.Option("--list", help="List earlier checks instead.")] = False,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """Find the nearest work to a claim or an abstract. Exits with 1 if the search is incomplete."""
    from terret.cli import novelty

    execute(novelty.list_all(cursor, as_json) if earlier else novelty.assess(claim or [], local_only, as_json))
