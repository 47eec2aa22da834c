"""`terret shared`, `terret skills take`, and `share` and `unshare` for each kind of thing."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()
skills_app = typer.Typer()

Users = Annotated[list[str] | None, typer.Argument(metavar="[USER]...", show_default=False)]
Team = Annotated[bool, typer.Option("--team", help="Everyone who has an account.")]


def add_commands(group: typer.Typer, kind: str) -> None:
    """`kind` is a SharedKind's name."""

    @group.command(help=f"Let others read a {kind}. With no users and no --team, show who can.")
    def share(
        thing: str = typer.Argument(metavar=kind.upper()),
        users: Users = None,
        team: Team = False,
        as_json: Json = False,
    ) -> None:
        from terret.cli import sharing

        execute(sharing.share(kind, thing, users or [], team, as_json))

    @group.command(help=f"Stop sharing a {kind}. With no users and no --team, stop for all.")
    def unshare(
        thing: str = typer.Argument(metavar=kind.upper()),
        users: Users = None,
        team: Team = False,
        as_json: Json = False,
    ) -> None:
        from terret.cli import sharing

        execute(sharing.unshare(kind, thing, users or [], team, as_json))


@app.command()
def shared(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORDS]", help="Search titles and owners.")] = None,
    by_me: Annotated[bool, typer.Option("--by-me", help="What you have shared, instead.")] = False,
    kind: Annotated[str, typer.Option("--kind", metavar="KIND", help="Such as session or skill.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List what others have shared with you."""
    from terret.cli import sharing

    fields = {"search": " ".join(words or []), "by_me": by_me, "kind": kind.lower(), "limit": limit, "cursor": cursor}
    execute(sharing.list_shared(fields, as_json))


@skills_app.command()
def take(
    skill: Annotated[str, typer.Argument(metavar="SKILL", help="Its name or id, as `terret shared` lists it.")],
    version: Annotated[str, typer.Option("--version", metavar="DIGEST", help="Only if it is still this one.")] = "",
    replace: Annotated[bool, typer.Option("--replace", help="In place of your skill of that name.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not show it and ask.")] = False,
    as_json: Json = False,
) -> None:
    """Copy a skill that is shared with you into your library."""
    from terret.cli import sharing

    execute(sharing.take(skill, version, replace, yes, as_json))
