"""`terret tokens`."""

from collections.abc import Mapping
from typing import TypeVar

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import one_line
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import tokens_pb2 as pb
from terret.v1.options_pb2 import Role

M = TypeVar("M", bound=Message)


def from_options(kind: type[M], options: Mapping[str, object]) -> M:
    return codec.decode(kind, {name: value for name, value in options.items() if value is not None})


def print_secret(token: str, expires_at: Timestamp) -> None:
    """Alone on standard output, for a script to take."""
    print(one_line(token))
    life = f"expires on {local_time(expires_at)}" if expires_at.seconds else "never expires"
    remark(f"This token is not shown again. It {life}.")


async def create(options: Mapping[str, object], as_json: bool) -> None:
    async with connect() as client:
        made = await client.call(from_options(pb.CreateTokenRequest, options), pb.NewToken)
    if as_json:
        print_json(made)
    else:
        print_secret(made.token, made.details.expires_at)
        remark(f"To end it: terret tokens revoke {made.details.token_id}")


async def list_tokens(user: str, ended: bool, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListTokensRequest(user=user, ended=ended, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListTokensResponse)
    rows = [
        [each.token_id, each.name, each.ending, _scope(each), _end(each), local_time(each.last_used_at) or "never"]
        for each in page.tokens
    ]
    header = ["ID", "NAME", "ENDS IN", "SCOPE", "EXPIRES", "LAST USED"]
    print_list(page.tokens, header, rows, "There are no tokens.", page.next_cursor, as_json)


async def revoke(token_id: str, keep_made: bool, as_json: bool) -> None:
    # A secret given by mistake must not end up in a URL, and so in a proxy's log.
    if not is_id(token_id):
        raise TerretError(Kind.INVALID, "Give the token's id, which starts with tok_. `terret tokens list` shows it.")
    async with connect() as client:
        token = await client.call(pb.RevokeTokenRequest(token_id=token_id, keep_made=keep_made), pb.Token)
    if as_json:
        print_json(token)
    else:
        print(one_line(f"{token.name} ({token.user}) is {codec.enum_name(pb.TokenStatus, token.status)}."))
        if token.also_revoked:
            print(one_line(f"So are those that it made: {', '.join(token.also_revoked)}."))


def _scope(token: pb.Token) -> str:
    limits = [name.replace("_", "-") for name in ("read_only", "agent", "openai_only") if getattr(token, name)]
    return ", ".join([f"at most {codec.enum_name(Role, token.role)}"] * bool(token.role) + limits) or "full"


def _end(token: pb.Token) -> str:
    if token.status != pb.TOKEN_STATUS_ACTIVE:
        return codec.enum_name(pb.TokenStatus, token.status)
    return local_time(token.expires_at) or "never"
