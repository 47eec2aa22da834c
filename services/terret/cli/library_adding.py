"""`terret research add`: sends the files that the library lacks, and waits until they can be searched."""

import asyncio
import hashlib
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import Message

from terret.cli.connection import start_and_connect, team_url
from terret.cli.library import until_searchable
from terret.cli.library_files import Choice, Chosen, choose
from terret.cli.listing import print_json, remark
from terret.cli.private_files import local_only_folders
from terret.cli.text import count, one_line, well_formed
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.documents import MAX_FILE_BYTES, TOO_LARGE, in_folders
from terret.foundation.errors import TerretError
from terret.launcher.progress import progress
from terret.v1 import intake_pb2 as pb
from terret.v1.library_pb2 import ListDocumentsRequest

# Up to this many are each named.
_FEW = 10
_BATCH_FILES = 100
_BATCH_BYTES = 2 << 20
# Enough that the server always has work at hand.
_BATCHES_AT_ONCE = 4
# The client itself sends each request again for some seconds.
_RETRIES = 6

T = TypeVar("T")
Batch = list[tuple[Chosen, bytes]]


async def add(place: str, local_only: bool, use_ignores: bool, as_json: bool) -> int:
    choice = choose(place, use_ignores)
    # A team's server does not know this machine's settings.
    private = local_only_folders() if team_url() else []
    choice.files = [
        replace(one, local_only=True) if local_only or in_folders(str(one.file), private) else one
        for one in choice.files
    ]
    results: list[pb.FileResult] = []
    gone: list[str] = []
    if choice.files:
        async with await start_and_connect() as client:
            client.remarks = True
            try:
                await _send_all(client, choice, results)
                await _patiently(lambda: until_searchable(client))
                if os.path.isdir(os.path.expanduser(place)):
                    gone = await _patiently(lambda: _gone(client, choice.origin))
            except (asyncio.CancelledError, TerretError):
                remark("Stopped. What was sent is kept, and the same command goes on from there.")
                raise
    results += (
        pb.FileResult(path=well_formed(path), change=pb.UPLOAD_CHANGE_FAILED, reason=reason)
        for path, reason in choice.failed.items()
    )
    results.sort(key=lambda one: one.path)
    if as_json:
        skipped = [
            {"path": well_formed(path), "reason": why} for why, paths in choice.skipped.items() for path in paths
        ]
        print_json({"files": results, "skipped": skipped, "gone": gone})
    else:
        _report(results, choice.skipped)
        if gone:
            print(one_line(f"Gone from the folder, but in the library until `terret research remove`: {_few(gone)}"))
    return int(not results or any(one.change == pb.UPLOAD_CHANGE_FAILED for one in results))


async def _gone(client: Client, folder: Path) -> list[str]:
    """What came from this folder earlier, and is no longer in it."""
    origin = well_formed(str(folder))
    paths = [
        each.source_id
        async for page in client.pages(ListDocumentsRequest(origin=origin))
        for document in page.documents
        for each in document.origins
        if each.origin == origin
    ]
    return sorted(path for path in paths if not os.path.exists(folder / path))


async def _send_all(client: Client, choice: Choice, results: list[pb.FileResult]) -> None:
    total, batches = len(choice.files), _batches(choice)
    bar = progress(f"Adding {count(total, 'file')}", "{:,} of {:,}".format)
    worth_a_bar = total > _FEW or any(one.file.suffix.lower() == ".pdf" for one in choice.files)
    with bar if worth_a_bar else nullcontext(lambda _done, _total: None) as advance:

        def finished(done: list[pb.FileResult]) -> None:
            results.extend(done)
            advance(len(results), total)

        async def work() -> None:
            for batch in batches:
                await _send(client, well_formed(str(choice.origin)), batch, finished)

        workers = [asyncio.create_task(work()) for _ in range(_BATCHES_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()


def _batches(choice: Choice) -> Iterator[Batch]:
    """Each fits in a request, and has one label."""
    batch: Batch = []
    size = 0
    for one in sorted(choice.files, key=lambda one: one.local_only):
        if (data := _read(one, choice.failed)) is None:
            continue
        full = len(batch) == _BATCH_FILES or size + len(data) > _BATCH_BYTES
        if batch and (full or one.local_only != batch[0][0].local_only):
            yield batch
            batch, size = [], 0
        batch.append((one, data))
        size += len(data)
    if batch:
        yield batch


def _read(one: Chosen, failed: dict[str, str]) -> bytes | None:
    try:
        if one.path != well_formed(one.path):
            failed[one.path] = "Its name is not UTF-8. Rename it."
        elif os.path.getsize(one.file) > MAX_FILE_BYTES:
            failed[one.path] = TOO_LARGE
        else:
            return one.file.read_bytes()
    except OSError as error:
        failed[one.path] = f"{error.strerror}."
    return None


async def _send(client: Client, origin: str, batch: Batch, finished: Callable[[list[pb.FileResult]], None]) -> None:
    local_only, data = batch[0][0].local_only, {one.path: content for one, content in batch}
    digests = [pb.FileDigest(path=path, sha256=hashlib.sha256(each).hexdigest()) for path, each in data.items()]
    known = await _ask(client, pb.CheckFilesRequest(origin=origin, files=digests, local_only=local_only))
    upload = pb.AddFilesRequest(origin=origin, local_only=local_only)
    results = []
    for one in known:
        if one.change in (pb.UPLOAD_CHANGE_MISSING, pb.UPLOAD_CHANGE_FAILED):
            upload.files.add(path=one.path, data=data[one.path])
        else:
            one.change = one.change if one.change == pb.UPLOAD_CHANGE_WAITING else pb.UPLOAD_CHANGE_UNCHANGED
            results.append(one)
    if upload.files:
        results += await _ask(client, upload)
    while True:
        for one in results:
            if one.change == pb.UPLOAD_CHANGE_MISSING:
                one.change, one.reason = pb.UPLOAD_CHANGE_FAILED, "It was removed while it was being added."
        finished([one for one in results if one.change != pb.UPLOAD_CHANGE_WAITING])
        if not (waiting := [pb.FileDigest(path=one.path) for one in results if one.change == pb.UPLOAD_CHANGE_WAITING]):
            return
        results = await _ask(client, pb.CheckFilesRequest(origin=origin, files=waiting, wait=True))


async def _ask(client: Client, request: Message) -> list[pb.FileResult]:
    return list((await _patiently(lambda: client.call(request, pb.FileResults))).files)


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Outlasts a few restarts of the service."""
    for _ in range(_RETRIES):
        try:
            return await attempt()
        except TerretError as error:
            if not error.kind.retryable:
                raise
        await asyncio.sleep(1)
    return await attempt()


def _few(paths: list[str]) -> str:
    return ", ".join(paths[:_FEW]) + f", and {len(paths) - _FEW:,} more that --json lists" * (len(paths) > _FEW)


def _report(results: list[pb.FileResult], skipped: dict[str, list[str]]) -> None:
    for one in results:
        if len(results) <= _FEW or one.reason:
            change = enum_name(pb.UploadChange, one.change).capitalize()
            print(one_line(f"{change}: {one.path}{', local-only' * one.local_only}. {one.reason}"))
    for reason, paths in skipped.items():
        print(one_line(f"Skipped, {reason}: {_few(paths)}"))
    if not results:
        remark("Nothing was added: there is no Markdown, text, HTML or PDF file to add there.")
    elif len(results) > 1:
        changes = sorted(Counter(one.change for one in results).items())
        parts = [f"{number:,} {enum_name(pb.UploadChange, change)}" for change, number in changes]
        private = sum(one.local_only for one in results)
        print(f"{count(len(results), 'file')}: {', '.join(parts)}." + f" Local-only: {private:,}." * bool(private))
