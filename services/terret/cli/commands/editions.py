"""`terret atlas editions`, `make`, `edit`, `export`, `reply` and `verify`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()


class Kind(StrEnum):
    SNAPSHOT = "snapshot"
    DRAFT = "draft"
    CANDIDATE = "candidate"


Edition = Annotated[str, typer.Argument(metavar="EDITION", help="Its id, or `latest`.")]
Title = Annotated[str | None, typer.Option("--title", metavar="TEXT", help="Its title.")]


@app.command()
def editions(
    edition_id: Annotated[str, typer.Argument(metavar="EDITION", help="Show this one, or `latest`.")] = "",
    kind: Annotated[Kind | None, typer.Option("--kind", help="Only those of this kind.")] = None,
    limit: Limit = 20,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the Atlas's editions, or show one with what the gate makes of it."""
    from terret.cli import editions

    execute(editions.show(edition_id, as_json) if edition_id else editions.list_all(kind or "", limit, cursor, as_json))


@app.command()
def make(
    kind: Annotated[Kind, typer.Argument(help="Only a candidate can be published.")] = Kind.DRAFT,
    models: Annotated[list[str] | None, typer.Option("--model", "-m", metavar="MODEL", help="Only these.")] = None,
    title: Title = None,
    like: Annotated[str, typer.Option("--like", metavar="EDITION", help="Copy this one's text and replies.")] = "",
    as_json: Json = False,
) -> None:
    """Make an edition from today's evidence. Nothing is published."""
    from terret.cli import editions

    execute(editions.make(kind, models or [], title or "", like, as_json))


@app.command()
def edit(
    edition_id: Edition,
    title: Title = None,
    summary: Annotated[str | None, typer.Option("--summary", metavar="TEXT", help="Markdown, or @FILE.")] = None,
    generated: Annotated[
        bool | None, typer.Option("--generated/--not-generated", help="Whether a model wrote some of the summary.")
    ] = None,
    authors: Annotated[
        list[str] | None, typer.Option("--author", metavar="'NAME; AFFILIATION; ORCID'", help="Once for each author.")
    ] = None,
    citations: Annotated[
        list[str] | None,
        typer.Option("--cite", metavar="'SOURCE; TITLE'", help="Once for each work. It must be in your library."),
    ] = None,
    licence: Annotated[str | None, typer.Option("--license", "--licence", metavar="ID", help="As CC-BY-4.0.")] = None,
    disclosure: Annotated[
        str | None, typer.Option("--disclosure", metavar="TEXT", help="What AI did in the work, or @FILE.")
    ] = None,
    venues: Annotated[list[str] | None, typer.Option("--venue", metavar="NAME", help="Where it is to appear.")] = None,
    as_json: Json = False,
) -> None:
    """Change an edition's front matter. An empty value removes it. The new digest voids any approvals."""
    from terret.cli import editions

    given = {
        "title": title,
        "summary": editions.text_or_file(summary),
        "summary_generated": generated,
        "authors": editions.records(authors, "name", "affiliation", "orcid"),
        "citations": editions.records(citations, "source", "title"),
        "license": licence,
        "disclosure": editions.text_or_file(disclosure),
        "venues": None if venues is None else [*filter(None, venues)],
    }
    execute(editions.edit(edition_id, {name: value for name, value in given.items() if value is not None}, as_json))


@app.command()
def export(
    edition_id: Edition,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A folder, or a file that ends in .zip, .html or .pdf.")],
    force: Annotated[bool, typer.Option("--force", help="Replace files that are there.")] = False,
) -> None:
    """Save an edition's files."""
    from terret.cli import edition_files

    execute(edition_files.export(edition_id, path, force))


@app.command()
def reply(
    edition_id: Edition,
    provider: Annotated[str, typer.Argument(metavar="PROVIDER")] = "",
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Their words, or @FILE.")] = "",
    author: Annotated[str, typer.Option("--from", metavar="WHO", help="Who answered for the provider.")] = "",
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where the reply can be read.")] = "",
    disputes: Annotated[bool, typer.Option("--disputes", help="They say that a result is wrong.")] = False,
    remove: Annotated[str, typer.Option("--remove", metavar="ID", help="Take this reply out instead.")] = "",
    as_json: Json = False,
) -> None:
    """Record a provider's reply, to be printed in the edition."""
    from terret.cli import editions

    if bool(remove) == bool(provider):
        raise typer.BadParameter("Give a provider, their words and --from, or else --remove.")
    if remove:
        execute(editions.remove_reply(edition_id, remove, as_json))
    else:
        words = editions.text_or_file(text) or ""
        execute(editions.add_reply(edition_id, provider, author, words, url, disputes, as_json))


@app.command()
def verify(
    target: Annotated[
        str, typer.Argument(metavar="EDITION|PATH", help="An exported folder or zip needs no server.")
    ] = "latest",
    digest: Annotated[str, typer.Option("--digest", metavar="HEX", help="The digest that it must have.")] = "",
    as_json: Json = False,
) -> None:
    """Compute an edition again: its digests, each figure, and its text. Exit status 1 says that it does not hold."""
    from terret.cli import edition_files

    execute(edition_files.verify(target, digest, as_json))
