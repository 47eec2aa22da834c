"""The commands about users and tokens."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

users_app = typer.Typer(
    name="users", no_args_is_help=True, help="List teammates. Admins add, change and disable users."
)
tokens_app = typer.Typer(name="tokens", no_args_is_help=True)


class Role(StrEnum):
    VIEWER = "viewer"
    MEMBER = "member"
    APPROVER = "approver"
    ADMIN = "admin"


Name = Annotated[str, typer.Argument(metavar="NAME")]
Days = Annotated[float | None, typer.Option("--days", metavar="N", help="How long the token lasts. Default: 90.")]
Forever = Annotated[bool, typer.Option("--forever", help="The token never expires.")]
DisplayName = Annotated[str | None, typer.Option("--display-name", metavar="TEXT", help="Shown beside the name.")]
Email = Annotated[str | None, typer.Option("--email", metavar="ADDRESS", help="Shown to admins.")]


@users_app.command("list")
def list_users(
    query: Annotated[str, typer.Argument(metavar="[TEXT]", help="A part of a name.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List users by name. An admin also sees how each signs in, and those who are disabled."""
    from terret.cli import users

    execute(users.list_users(query, limit, cursor, as_json))


@users_app.command()
def add(
    name: Name,
    role: Annotated[Role, typer.Option(case_sensitive=False)] = Role.MEMBER,
    display_name: DisplayName = None,
    email: Email = None,
    days: Days = None,
    forever: Forever = False,
    as_json: Json = False,
) -> None:
    """Add a user, and print the token to hand over."""
    from terret.cli import users

    fields = {"user": name, "role": role, "display_name": display_name, "email": email}
    execute(users.add(fields | {"days": days, "forever": forever}, as_json))


@users_app.command("role")
def set_role(name: Name, role: Annotated[Role, typer.Argument(case_sensitive=False)], as_json: Json = False) -> None:
    """Change a user's role. Becoming a viewer ends their runs."""
    from terret.cli import users

    execute(users.update({"user": name, "role": role}, as_json))


@users_app.command()
def edit(
    name: Name,
    display_name: DisplayName = None,
    email: Email = None,
    oidc_subject: Annotated[
        str | None, typer.Option(metavar="SUB", help="Who they are at the OIDC provider. '' unlinks them.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Change a user's details."""
    from terret.cli import users

    fields = {"display_name": display_name, "email": email, "oidc_subject": oidc_subject}
    if all(value is None for value in fields.values()):
        raise typer.BadParameter("Give --display-name, --email or --oidc-subject.")
    execute(users.update({"user": name, **fields}, as_json))


@users_app.command()
def disable(
    name: Name, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False, as_json: Json = False
) -> None:
    """End a user's tokens, browsers and work. What they have made is kept."""
    from terret.cli import users

    execute(users.disable(name, yes, as_json))


@users_app.command()
def enable(name: Name, as_json: Json = False) -> None:
    """Let a disabled user sign in again."""
    from terret.cli import users

    execute(users.enable(name, as_json))


@users_app.command()
def token(name: Name, days: Days = None, forever: Forever = False, as_json: Json = False) -> None:
    """Print a new token for a user, to hand over."""
    from terret.cli import users

    execute(users.issue_token(name, days, forever, as_json))


@tokens_app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What it is for.")],
    role: Annotated[Role | None, typer.Option(case_sensitive=False, help="The highest in which it acts.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It changes nothing and calls no model.")] = False,
    agent: Annotated[
        bool, typer.Option("--agent", help="It cannot approve, raise a mode, change settings or see local-only work.")
    ] = False,
    openai_only: Annotated[bool, typer.Option("--openai-only", help="It works only on the OpenAI routes.")] = False,
    days: Days = None,
    forever: Forever = False,
    as_json: Json = False,
) -> None:
    """Create a token, and print it this once."""
    from terret.cli import tokens

    fields = {"name": name, "role": role, "read_only": read_only, "agent": agent, "openai_only": openai_only}
    execute(tokens.create(fields | {"days": days, "forever": forever}, as_json))


@tokens_app.command("list")
def list_tokens(
    user: Annotated[str, typer.Option(metavar="NAME", help="Another user's, for an admin.")] = "",
    ended: Annotated[bool, typer.Option("--all", help="Also those that have expired or were revoked.")] = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List your tokens, newest first."""
    from terret.cli import tokens

    execute(tokens.list_tokens(user, ended, limit, cursor, as_json))


@tokens_app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID")],
    keep_made: Annotated[bool, typer.Option("--keep-made", help="Leave the tokens that it made.")] = False,
    as_json: Json = False,
) -> None:
    """End a token, with its streams, the browsers that it signed in and the tokens that it made."""
    from terret.cli import tokens

    execute(tokens.revoke(token_id, keep_made, as_json))
