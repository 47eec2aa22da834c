"""`terret claims`."""

import os

from terret.cli.connection import connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import local_time, print_json, print_list
from terret.cli.text import one_line
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import claims_pb2 as pb


async def workspace_id(client: Client, workspace: str | None) -> str:
    return (await find_workspace(client, workspace)).workspace_id if workspace else ""


def only(found: list[str], path: str, command: str) -> str:
    """The id of the one claim or conflict that has this path."""
    if len(found) != 1:
        fault = f"{len(found)} {command} have the path {path}. Give an id" if found else f"No {command} for {path}"
        raise TerretError(Kind.INVALID, f"{fault}: see `terret {command} list`.")
    return found[0]


async def _id_of(client: Client, given: str) -> str:
    if is_id(given):
        return given
    listed = [each async for page in client.pages(pb.ListClaimsRequest()) for each in page.claims]
    return only([each.claim_id for each in listed if each.path == os.path.normpath(given)], given, "claims")


def _row(claim: pb.FileClaim) -> list[str]:
    place = os.path.basename(claim.workspace) + " (in a clone)" * bool(claim.clone_id)
    until = local_time(claim.expires_at) if claim.HasField("expires_at") else "it ends"
    return [claim.claim_id, place, claim.path, f"{claim.label} ({claim.holder})", until, ", ".join(claim.waiting)]


async def list_claims(workspace: str | None, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListClaimsRequest(workspace_id=await workspace_id(client, workspace), limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListClaimsResponse)
    header = ["ID", "WORKSPACE", "PATH", "HELD BY", "UNTIL", "WAITING"]
    print_list(page.claims, header, [*map(_row, page.claims)], "No file is claimed.", page.next_cursor, as_json)


async def release(given: str, as_json: bool) -> None:
    async with connect() as client:
        claim = await client.call(pb.ReleaseClaimRequest(claim_id=await _id_of(client, given)), pb.FileClaim)
    if as_json:
        print_json(claim)
    else:
        print(one_line(f"Released {claim.path}, which {claim.label} held."))


async def transfer(given: str, to: str, as_json: bool) -> None:
    async with connect() as client:
        claim = await client.call(pb.TransferClaimRequest(claim_id=await _id_of(client, given), to=to), pb.FileClaim)
    if as_json:
        print_json(claim)
    else:
        until = f" until {local_time(claim.expires_at)}" if claim.HasField("expires_at") else ""
        print(one_line(f"{claim.path} is now held by {claim.label}{until}."))
