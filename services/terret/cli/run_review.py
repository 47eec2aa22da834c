"""`terret runs sent`, `files`, `save`, `patch` and `log`."""

import sys
from collections.abc import Sequence
from typing import TypeVar

from terret.cli.connection import connect, stored_events
from terret.cli.listing import print_json, print_list, remark
from terret.cli.text import count, plain
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import run_review_pb2 as pb
from terret.v1.models_pb2 import ChatMessage, Speaker
from terret.v1.undo_pb2 import ChangeKind

Piece = TypeVar("Piece", pb.ReadArtifactResponse, pb.ReadPatchResponse)


async def print_sent(run_id: str, step: int, only_new: bool, as_json: bool) -> None:
    async with connect() as client:
        sent = await client.call(pb.GetSentRequest(run_id=run_id, step=step), pb.Sent)
    if as_json:
        print_json(sent)
        return
    kind = ", for a summary" * sent.summary + ", with no reply" * sent.unanswered
    print(plain(f"Step {sent.step} of {sent.steps}: {sent.model}{kind}"))
    if sent.tools_as_text:
        print("The router turned the tools, calls and results into plain text for this model.")
    for given in sent.inputs:
        if not (only_new and sent.same_system):
            _part("System prompt", given.system)
        if not (only_new and sent.same_tools):
            for tool in given.tools:
                _part(f"Tool {tool.name}", f"{tool.description}\n{tool.parameters}")
            for message in given.examples:
                _message("Example", message)
        for place, message in enumerate(given.messages):
            if place >= sent.same_messages:
                _message(f"Message {place + 1}, new", message)
            elif not only_new:
                _message(f"Message {place + 1}", message)


def _part(title: str, text: str) -> None:
    print(plain(f"\n── {title} ──\n{text}"))


def _message(title: str, message: ChatMessage) -> None:
    result = f" {message.tool_name} ({message.call_id}{', failed' * message.failed})" if message.call_id else ""
    lines = [
        message.reasoning and f"[Reasoning] {message.reasoning}",
        message.text,
        *(f"[Call {call.call_id}] {call.name} {call.arguments}" for call in message.tool_calls),
        *(f"[Image {image.stored.image_id}] {image.stored.name}" for image in message.images),
    ]
    _part(f"{title}: {enum_name(Speaker, message.speaker)}{result}", "\n".join(filter(None, lines)))


async def list_files(run_id: str, as_json: bool) -> None:
    async with connect() as client:
        listed = [page async for page in client.pages(pb.ListArtifactsRequest(run_id=run_id))]
    files = [file for page in listed for file in page.artifacts]
    rows = [
        [
            file.path,
            enum_name(ChangeKind, file.kind),
            f"none: {file.withheld}" if file.withheld else count(file.size_bytes, "byte"),
        ]
        for file in files
    ]
    print_list(files, ["PATH", "CHANGE", "CONTENT"], rows, "The run has no files to save.", "", as_json)
    _tell_left_out(listed[0].left_out)


def _tell_left_out(items: Sequence[str]) -> None:
    for item in items:
        remark(f"Left out: {item}")


async def _pieces(request: pb.ReadArtifactRequest | pb.ReadPatchRequest, kind: type[Piece]) -> list[Piece]:
    async with connect() as client:
        pieces = [await client.call(request, kind)]
        while pieces[-1].next_offset:
            request.offset = pieces[-1].next_offset
            pieces.append(await client.call(request, kind))
    if len({piece.version for piece in pieces}) > 1:
        raise TerretError(Kind.CONFLICT, "The run changed it while it was being read. Try again.")
    return pieces


def _print_exactly(data: bytes) -> None:
    """Except to a terminal, which would obey the control characters."""
    sys.stdout.buffer.write(plain(data.decode(errors="replace")).encode() if sys.stdout.isatty() else data)


def write_new(name: str, data: bytes) -> None:
    try:
        with open(name, "xb") as file:
            file.write(data)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{name} was not written: {error.strerror}.") from None


async def save_file(run_id: str, path: str, name: str) -> None:
    pieces = await _pieces(pb.ReadArtifactRequest(run_id=run_id, path=path), pb.ReadArtifactResponse)
    data = b"".join(piece.data for piece in pieces)
    if name == "-":
        _print_exactly(data)
    else:
        write_new(name, data)


async def print_patch(run_id: str) -> None:
    pieces = await _pieces(pb.ReadPatchRequest(run_id=run_id), pb.ReadPatchResponse)
    _print_exactly(b"".join(piece.data for piece in pieces))
    _tell_left_out([item for piece in pieces for item in piece.left_out])
    if not pieces[0].data:
        remark("The run changed no file.")


async def print_log(run_id: str) -> None:
    async with connect() as client:
        async for event in stored_events(client, run_id):
            print_json(event)
