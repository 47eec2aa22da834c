"""`terret users`."""

from collections.abc import Mapping

from terret.cli.confirming import confirmed
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import one_line
from terret.cli.tokens import from_options, print_secret
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.v1 import users_pb2 as pb
from terret.v1.identity_pb2 import GetIdentityRequest, Identity
from terret.v1.options_pb2 import ROLE_ADMIN, Role
from terret.v1.tokens_pb2 import NewToken

_NOBODY = "No user matches."


async def list_users(query: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        if (await client.call(GetIdentityRequest(), Identity)).role < ROLE_ADMIN:
            asked = pb.ListTeammatesRequest(query=query, limit=limit, cursor=cursor)
            team = await client.call(asked, pb.ListTeammatesResponse)
            rows = [[each.user, enum_name(Role, each.role), each.display_name] for each in team.teammates]
            print_list(team.teammates, ["NAME", "ROLE", "DISPLAY NAME"], rows, _NOBODY, team.next_cursor, as_json)
            return
        page = await client.call(pb.ListUsersRequest(query=query, limit=limit, cursor=cursor), pb.ListUsersResponse)
    header = ["NAME", "ROLE", "STATUS", "SIGN-IN", "LAST SEEN", "DISPLAY NAME", "EMAIL"]
    print_list(page.users, header, [*map(_row, page.users)], _NOBODY, page.next_cursor, as_json)


def _row(user: pb.User) -> list[str]:
    standing = enum_name(Role, user.role), enum_name(pb.UserStatus, user.status).replace("_", " ")
    way_in, seen = "OIDC" if user.oidc_subject else "token", local_time(user.last_seen_at) or "never"
    return [user.user, *standing, way_in, seen, user.display_name, user.email]


async def add(options: Mapping[str, object], as_json: bool) -> None:
    async with connect() as client:
        added = await client.call(from_options(pb.AddUserRequest, options), pb.AddUserResponse)
    if as_json:
        print_json(added)
    else:
        remark(f"Added {added.user.user} as {enum_name(Role, added.user.role)}.")
        print_secret(added.token, added.token_expires_at)
        _say_how_to_sign_in(client, added.user.user)


async def issue_token(name: str, days: float | None, forever: bool, as_json: bool) -> None:
    async with connect() as client:
        made = await client.call(pb.IssueTokenRequest(user=name, days=days, forever=forever), NewToken)
    if as_json:
        print_json(made)
    else:
        print_secret(made.token, made.details.expires_at)
        _say_how_to_sign_in(client, name)
        remark(f"Their other tokens still work. `terret tokens list --user {name}` shows them.")


def _say_how_to_sign_in(client: Client, name: str) -> None:
    remark(f"Hand it to {name}, who pastes it at {client.url} or into `terret login {client.url}`.")


async def update(options: Mapping[str, object], as_json: bool) -> None:
    async with connect() as client:
        user = await client.call(from_options(pb.UpdateUserRequest, options), pb.User)
    _report(user, f"is {enum_name(Role, user.role)}." if "role" in options else "is changed.", as_json)


async def disable(name: str, yes: bool, as_json: bool) -> int:
    if not (yes or await confirmed(f"End all tokens and runs of {one_line(name)}?", "Ending a user's tokens and runs")):
        return 1
    async with connect() as client:
        user = await client.call(pb.DisableUserRequest(user=name), pb.User)
    _report(user, "is disabled, and signed out everywhere.", as_json)
    return 0


async def enable(name: str, as_json: bool) -> None:
    async with connect() as client:
        user = await client.call(pb.EnableUserRequest(user=name), pb.User)
    advice = f" `terret users token {user.user}` gives them a new token." * (user.status == pb.USER_STATUS_NO_TOKEN)
    _report(user, f"is enabled.{advice}", as_json)


def _report(user: pb.User, news: str, as_json: bool) -> None:
    if as_json:
        print_json(user)
    else:
        print(one_line(f"{user.user} {news}"))
    if user.untold:
        remark(f"Not confirmed yet by {', '.join(user.untold)}. The gateway goes on telling until it is.")
