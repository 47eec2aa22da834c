"""Reads and writes a team's messages, bulletin and shared context."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.message import Message

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.message_news import heading
from terret.cli.text import one_line, plain, shorten
from terret.client import Client
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import messages_pb2 as pb
from terret.v1.message_parts_pb2 import TeamMessageStatus

# Past any limit, so that the server names the one that holds.
_MAX_PIPED_BYTES = 1_000_000


class Team(NamedTuple):
    workspace: str | None
    run_id: str

    async def fields(self, client: Client, by_id: str = "") -> dict[str, Any]:
        """An id says where it belongs, so it can be given from any folder."""
        from terret.cli.conversation import find_workspace

        if not self.workspace and (self.run_id or is_id(by_id)):
            return {"run_id": self.run_id}
        return {"run_id": self.run_id, "workspace_id": (await find_workspace(client, self.workspace)).workspace_id}


def text_of(words: list[str]) -> str:
    piped = words == ["-"]
    text = sys.stdin.buffer.read(_MAX_PIPED_BYTES).decode("utf-8-sig", "replace") if piped else " ".join(words)
    if not text.strip():
        raise TerretError(Kind.INVALID, "The text is empty.")
    return text.replace("\r\n", "\n").strip("\n")


def _print_texts(items: Sequence[Message], texts: list[tuple[str, str]], none: str, cursor: str, as_json: bool) -> None:
    """Each text is indented, so that none can pass for a heading."""
    if as_json:
        print_json(items)
    elif not texts:
        remark(none)
    else:
        for head, text in reversed(texts):
            print(one_line(head), *(f"    {line}".rstrip() for line in plain(text).splitlines()), sep="\n")
    if cursor:
        remark(f"There are older ones. Add --cursor {cursor} for them.")


async def list_messages(team: Team, agent: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListTeamMessagesRequest(
            **await team.fields(client, agent), agent=agent, limit=limit, cursor=cursor
        )
        page = await client.call(request, pb.ListTeamMessagesResponse)
    texts = []
    for each in page.messages:
        status = codec.enum_name(TeamMessageStatus, each.status) + ", local-only" * each.local_only
        texts.append((f"{local_time(each.created_at)} · {heading(each)} · {status} · {each.message_id}", each.text))
    _print_texts(page.messages, texts, "There are no messages.", page.next_cursor, as_json)


async def list_agents(team: Team, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListTeamAgentsRequest(**await team.fields(client), limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListTeamAgentsResponse)
    rows = [
        [a.agent_id, a.name, a.state + ", local-only" * a.local_only, shorten(one_line(a.work), 60)]
        for a in page.agents
    ]
    print_list(page.agents, ["ID", "NAME", "STATE", "WORK"], rows, "No agent is at work.", page.next_cursor, as_json)


async def send(team: Team, to: str, text: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.SendTeamMessageRequest(**await team.fields(client, to), text=text)
        setattr(request, "reply_to" if is_id(to) and to.startswith("msg_") else "to", to)
        sent = await client.call(request, pb.SendTeamMessageResponse)
    if as_json:
        print_json(sent.messages)
    else:
        for each in sent.messages:
            print(f"Sent to {one_line(each.recipient)}, as {each.message_id}.")


async def list_posts(team: Team, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListBulletinRequest(**await team.fields(client), limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListBulletinResponse)
    texts = [
        (f"{local_time(p.created_at)} · {p.author}{' · local-only' * p.local_only} · {p.post_id}", p.text)
        for p in page.posts
    ]
    _print_texts(page.posts, texts, "The bulletin is empty.", page.next_cursor, as_json)


async def post(team: Team, text: str, local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        request = pb.PostToBulletinRequest(**await team.fields(client), text=text, local_only=local_only)
        posted = await client.call(request, pb.BulletinPost)
    if as_json:
        print_json(posted)
    else:
        who = "Local-only agents" if posted.local_only else "Agents"
        print(f"Posted as {posted.post_id}. {who} get it at their next step, or as they start.")


async def remove_post(post_id: str) -> None:
    async with connect() as client:
        await client.call(pb.RemoveBulletinPostRequest(post_id=post_id), pb.RemoveBulletinPostResponse)
    print(f"Removed {one_line(post_id)}.")


async def list_context(team: Team, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListTeamContextRequest(**await team.fields(client), limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListTeamContextResponse)
    rows = [
        [e.key + " (local-only)" * e.local_only, str(e.version), e.author, shorten(one_line(e.value), 80)]
        for e in page.entries
    ]
    print_list(page.entries, ["KEY", "VERSION", "BY", "VALUE"], rows, "No key is set.", page.next_cursor, as_json)


async def _entry(client: Client, fields: dict[str, Any], key: str) -> pb.TeamContextEntry:
    page = await client.call(pb.ListTeamContextRequest(**fields, key=key), pb.ListTeamContextResponse)
    if not (key and page.entries):
        raise TerretError(Kind.NOT_FOUND, f"There is no key {key[:100]!r}. See `terret context list`.")
    return page.entries[0]


async def get(team: Team, key: str, as_json: bool) -> None:
    async with connect() as client:
        entry = await _entry(client, await team.fields(client), key)
    if as_json:
        print_json(entry)
    else:
        print(plain(entry.value))
        remark(f"Version {entry.version}, by {one_line(entry.author)}.")


async def set_value(team: Team, key: str, value: str, version: int, local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        request = pb.SetTeamContextRequest(
            **await team.fields(client), key=key, value=value, version=version, local_only=local_only
        )
        try:
            entry = await client.call(request, pb.TeamContextEntry)
        except TerretError as error:
            if error.kind is not Kind.CONFLICT:
                raise
            raise TerretError(error.kind, f"{error.message} To replace that, give its --version.") from None
    if as_json:
        print_json(entry)
    else:
        print(f"{one_line(key)} is at version {entry.version}.")


async def remove_key(team: Team, key: str) -> None:
    async with connect() as client:
        fields = await team.fields(client)
        entry = await _entry(client, fields, key)
        await client.call(pb.SetTeamContextRequest(**fields, key=key, version=entry.version), pb.TeamContextEntry)
    print(f"Removed {one_line(key)}.")
