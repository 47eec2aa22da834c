"""Sends a MEMORY.md, with the topic files that it links to."""

import asyncio
from pathlib import Path

from terret.cli.connection import connect
from terret.cli.listing import print_json, print_table, remark
from terret.cli.memory import Place, kind_of, where
from terret.cli.private_files import is_local_only
from terret.cli.text import one_line, shorten, well_formed
from terret.cli.text_files import read_text
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.errors import Kind, TerretError
from terret.foundation.memory_links import MAX_CHARACTERS, MAX_TOPICS, linked_paths
from terret.v1 import memory_pb2 as pb


async def import_file(file: Path, place: Place, local_only: bool, preview: bool, as_json: bool) -> None:
    request, problems = await asyncio.to_thread(_request, file)
    request.local_only, request.preview = local_only or is_local_only(file), preview
    async with connect() as client:
        request.workspace_id = await place.workspace_id(client)
        done = await client.call(request, pb.ImportMemoriesResponse)
    if as_json:
        print_json(done)
        return
    if done.added:
        print_table(["KIND", "TEXT"], ([kind_of(each), shorten(one_line(each.text), 140)] for each in done.added))
    counts = [f"{'Would add' if preview else 'Added'} {len(done.added):,}"]
    counts[0] += f" for {one_line(where(done.added[0]))}" if done.added else ""
    counts += [f"{done.superseding:,} in place of older ones"] * bool(done.superseding)
    counts += [f"{done.known:,} stored before"] * bool(done.known)
    print(f"{'; '.join(counts)}.")
    for text in done.skipped:
        remark(f"Left out {one_line(text)}")
    for path in done.missing:
        remark(one_line(f"Left out a linked file. {problems.get(path, path)}"))


def _request(file: Path) -> tuple[pb.ImportMemoriesRequest, dict[str, str]]:
    """Also says why each topic file that is not sent cannot be."""
    file = file / "MEMORY.md" if file.is_dir() else file
    request, problems = pb.ImportMemoriesRequest(name=well_formed(file.name), text=_read(file)), {}
    folder = file.resolve().parent
    for path in linked_paths(request.text)[: MAX_TOPICS + 1]:
        try:
            # A repository's file must not be able to pull in one from elsewhere.
            if not (topic := (folder / path).resolve()).is_relative_to(folder):
                raise TerretError(Kind.INVALID, f"{path} leads out of {folder}.")
            if not topic.is_file():
                raise TerretError(Kind.NOT_FOUND, f"There is no file {path}.")
            request.topics.add(path=path, text=_read(topic))
        except (TerretError, OSError, RuntimeError) as error:
            problems[path] = str(error)
    return request, problems


def _read(file: Path) -> str:
    text = read_text(file, MAX_REQUEST_BYTES).replace("\r\n", "\n")
    if len(text) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"{file} has over {MAX_CHARACTERS:,} characters. Split it up.")
    return text
