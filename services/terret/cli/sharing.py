"""Shares things, takes them back, and lists what is shared."""

import sys

from terret.cli.confirming import confirmed
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.cli.text import one_line, plain, shorten
from terret.client import Client
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import sharing_pb2 as pb
from terret.v1.skills_pb2 import GetSkillRequest, Skill, SkillDetail


async def share(kind: str, thing: str, users: list[str], team: bool, as_json: bool) -> None:
    async with connect() as client:
        fields = await _about(client, kind, thing)
        if users or team:
            request = codec.decode(pb.ShareRequest, fields | {"users": _names(users), "team": team})
            shares = await client.call(request, pb.Shares)
        else:
            shares = await client.call(codec.decode(pb.GetSharesRequest, fields), pb.Shares)
    _print_shares(kind, shares, as_json)


async def unshare(kind: str, thing: str, users: list[str], team: bool, as_json: bool) -> None:
    async with connect() as client:
        whom = {"users": _names(users), "team": team, "all": not (users or team)}
        shares = await client.call(codec.decode(pb.UnshareRequest, await _about(client, kind, thing) | whom), pb.Shares)
    _print_shares(kind, shares, as_json)


def _names(users: list[str]) -> list[str]:
    return [name for given in users for name in given.replace(",", " ").split() or [given]]


async def _about(client: Client, kind: str, thing: str) -> dict[str, object]:
    """A workspace or a skill can also be given by its name."""
    if kind == "workspace" and not is_id(thing):
        from terret.cli.conversation import find_workspace

        thing = (await find_workspace(client, thing)).workspace_id
    elif kind == "skill" and not is_id(thing):
        from terret.cli.skill_sync import sync_all

        request = GetSkillRequest(skill=thing, workspace_id=await sync_all(client, None))
        thing = (await client.call(request, SkillDetail)).skill.skill_id
    return {f"{kind}_id": thing}


def _who(readers: pb.Readers) -> str:
    return ", ".join([*(["the whole team"] if readers.team else []), *readers.users])


def _print_shares(kind: str, shares: pb.Shares, as_json: bool) -> None:
    if as_json:
        print_json(shares)
        return
    direct, inherited = _who(shares.readers), _who(shares.inherited)
    if direct:
        print(one_line(f"This {kind} can be read by: {direct}"))
    if inherited:
        print(one_line(f"Its whole session can be read by: {inherited}"))
    if not (direct or inherited):
        print(f"Only you can read this {kind}.")
    elif shares.local_only:
        remark("It is local-only: people can read it, and their agents' tokens cannot.")


async def list_shared(fields: dict[str, object], as_json: bool) -> None:
    request = codec.decode(pb.ListSharedRequest, fields)
    async with connect() as client:
        page = await client.call(request, pb.ListSharedResponse)
    rows = [
        [
            each.id,
            codec.enum_name(pb.SharedKind, each.kind),
            local_time(each.shared_at),
            shorten(_who(each.readers), 40) if request.by_me else each.owner,
            shorten(one_line(each.title), 60) + (" (local only)" if each.local_only else ""),
        ]
        for each in page.shared
    ]
    none = "You have shared nothing." if request.by_me else "Nothing is shared with you."
    header = ["ID", "KIND", "SHARED", "WITH" if request.by_me else "OWNER", "TITLE"]
    none = "Nothing matches." if request.search or request.kind else none
    print_list(page.shared, header, rows, none, page.next_cursor, as_json)


async def take(name: str, version: str, replace: bool, yes: bool, as_json: bool) -> int:
    async with connect() as client:
        request = GetSkillRequest(skill=await _shared_skill(client, name), version=version)
        detail = await client.call(request, SkillDetail)
        skill, content = detail.skill, detail.content
        if not skill.shared_by:
            raise TerretError(Kind.CONFLICT, f"{skill.name} is in your library already.")
        if not yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise TerretError(
                    Kind.INVALID, f"Read it first with `terret skills show {skill.skill_id}`, and then add --yes."
                )
            about = {"Name": skill.name, "From": skill.shared_by, "Description": content.description}
            print_fields(about | {"Tools": " ".join(content.allowed_tools), "Files": content.files})
            print(f"\n{plain(content.body)}\n")
            if not await confirmed("Take a copy, which your models will follow?", "Taking"):
                remark("Nothing was taken.")
                return 1
        copy = await client.call(
            pb.TakeSkillRequest(skill_id=skill.skill_id, digest=skill.digest, replace=replace), Skill
        )
    if as_json:
        print_json(copy)
    else:
        print(one_line(f"Took {copy.name} from {skill.shared_by}. Your copy stays as it is when theirs changes."))
    return 0


async def _shared_skill(client: Client, name: str) -> str:
    if is_id(name):
        return name
    listed = client.pages(pb.ListSharedRequest(kind=pb.SHARED_KIND_SKILL))
    found = [each async for page in listed for each in page.shared if each.title.lower() == name.lower()]
    if not found:
        raise TerretError(Kind.NOT_FOUND, f"No skill {name[:200]} is shared with you. See `terret shared`.")
    if found[1:]:
        choices = "".join(f"\n  {each.id}  from {each.owner}" for each in found)
        raise TerretError(Kind.INVALID, f"Several users share a skill named {name}. Give one of these ids:{choices}")
    return found[0].id
