"""Lists, makes and revises editions of the Atlas."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from google.protobuf.message import Message

from terret.cli.connection import connect
from terret.cli.findings import print_gate
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.cli.text import count, shorten
from terret.cli.text_files import read_text
from terret.foundation import codec
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.errors import Kind, TerretError
from terret.v1 import editions_pb2 as pb
from terret.v1.atlas_gate_parts_pb2 import GateResult


def text_or_file(value: str | None) -> str | None:
    if not value or not value.startswith("@"):
        return value
    return read_text(Path(value[1:]), MAX_REQUEST_BYTES).replace("\r\n", "\n")


def records(values: Sequence[str] | None, *names: str) -> list[dict[str, str]] | None:
    """Each value has its fields between semicolons."""
    if values is None:
        return None
    return [dict(zip(names, map(str.strip, each.split(";", len(names) - 1)), strict=False)) for each in values if each]


async def list_all(kind: str, limit: int, cursor: str, as_json: bool) -> None:
    request = pb.ListEditionsRequest(kind=codec.enum_number(pb.EditionKind, kind), limit=limit, cursor=cursor)
    async with connect() as client:
        page = await client.call(request, pb.ListEditionsResponse)
    rows = [
        [
            *(each.edition_id, _kind(each), local_time(each.created_at), str(each.model_count), str(each.claim_count)),
            *(each.digest[:12], shorten(each.front.title, 50)),
        ]
        for each in page.editions
    ]
    header = ["EDITION", "KIND", "MADE", "MODELS", "CLAIMS", "DIGEST", "TITLE"]
    print_list(page.editions, header, rows, "No editions. `terret atlas make` makes one.", page.next_cursor, as_json)


async def show(edition_id: str, as_json: bool) -> None:
    edition = await _ask(pb.GetEditionRequest(edition_id=edition_id), as_json)
    if as_json or edition.kind == pb.EDITION_KIND_SNAPSHOT:
        return
    async with connect() as client:
        gate = await client.call(pb.WeighEditionRequest(edition_id=edition.edition_id), GateResult)
    print()
    print_gate(gate)


async def make(kind: str, models: Sequence[str], title: str, like: str, as_json: bool) -> None:
    request = codec.decode(pb.MakeEditionRequest, {"kind": str(kind), "models": models, "title": title, "like": like})
    made = await _ask(request, as_json)
    if not as_json:
        remark(f"\nTo read it: terret atlas export {made.edition_id} atlas.html")


async def edit(edition_id: str, front: Mapping[str, object], as_json: bool) -> None:
    if not front:
        raise TerretError(Kind.INVALID, "Say what to change, such as --title or --author.")
    await _ask(
        codec.decode(pb.EditEditionRequest, {"edition_id": edition_id, "front": front, "clear": [*front]}), as_json
    )


async def add_reply(
    edition_id: str, provider: str, author: str, text: str, url: str, disputes: bool, as_json: bool
) -> None:
    request = pb.AddEditionReplyRequest(
        edition_id=edition_id, provider=provider, author=author, text=text, url=url, disputes=disputes
    )
    await _ask(request, as_json)


async def remove_reply(edition_id: str, reply_id: str, as_json: bool) -> None:
    await _ask(pb.RemoveEditionReplyRequest(edition_id=edition_id, reply_id=reply_id), as_json)


def _kind(edition: pb.AtlasEdition) -> str:
    return f"{codec.enum_name(pb.EditionKind, edition.kind)} {edition.period}".strip()


async def _ask(request: Message, as_json: bool) -> pb.AtlasEdition:
    async with connect() as client:
        edition = await client.call(request, pb.AtlasEdition)
    if as_json:
        print_json(edition)
        return edition
    front = edition.front
    thin = f", and {count(edition.thin_count, 'result')} with no claim" * bool(edition.thin_count)
    print_fields(
        {
            "Edition": f"{edition.edition_id} ({_kind(edition)}, revision {edition.revision})",
            "Title": front.title,
            "Digest": edition.digest,
            "Made": local_time(edition.created_at),
            "Holds": f"{count(edition.claim_count, 'claim')} of {count(edition.model_count, 'model')}{thin}",
            "Authors": ["; ".join(filter(None, (each.name, each.affiliation, each.orcid))) for each in front.authors],
            "Licence": front.license,
            "Cites": [f"[{number}] {each.title} {each.source}" for number, each in enumerate(front.citations, 1)],
            "Replies": [f"{each.reply_id}  {each.provider}: {shorten(each.text, 60)}" for each in edition.replies],
        }
    )
    return edition
