"""Takes files into the library. They are stored first, so a killed service or a closed laptop loses none."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, page_size
from terret.foundation.documents import (
    MAX_FILES_A_REQUEST,
    UNKNOWN_FORMAT,
    Format,
    format_of_name,
    in_folders,
)
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import looks
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.standing import MAY_WORK
from terret.research.intake.leases import WAIT_SECONDS, Leases
from terret.research.intake.reader import Reader
from terret.research.library.library import Library
from terret.research.library.model import Incoming, digest
from terret.research.library.texts import as_incoming
from terret.research.privacy import is_private
from terret.v1 import intake_pb2 as pb
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_FILE

MAX_WAITING_BYTES = 1 << 30
MAX_PATH_CHARACTERS = 4096
_AT_ONCE = 3
# A file that needs a parser is a turn's whole work, so that a slow one holds up no other.
_TURN = 100
_MAX_ATTEMPTS = 10
_SETTINGS_SECONDS = 10
_CHANGES = {
    "added": pb.UPLOAD_CHANGE_ADDED,
    "replaced": pb.UPLOAD_CHANGE_UPDATED,
    "unchanged": pb.UPLOAD_CHANGE_UNCHANGED,
    "merged": pb.UPLOAD_CHANGE_DUPLICATE,
}
# One owner's slow files take at most two workers.
_CLAIM = f"""
    WITH free AS (
        SELECT name, weight, sent_at FROM uploads
        WHERE data IS NOT NULL AND held_until <= now() AND {MAY_WORK} AND (weight < {_TURN} OR owner NOT IN (
            SELECT owner FROM uploads WHERE data IS NOT NULL AND held_until > now() AND weight = {_TURN}
            GROUP BY owner HAVING count(*) >= {_AT_ONCE - 1}))
        ORDER BY sent_at LIMIT {_TURN} FOR UPDATE SKIP LOCKED
    ), turn AS (SELECT name, sum(weight) OVER (ORDER BY sent_at, name) AS total FROM free)
    UPDATE uploads SET holder = $1, held_until = now() + $2, attempts = attempts + 1
    WHERE name = ANY (ARRAY(SELECT name FROM turn WHERE total <= {_TURN})) RETURNING *
"""
_NEXT_DUE = f"SELECT min(held_until) FROM uploads WHERE data IS NOT NULL AND {MAY_WORK}"
_RESULTS = """
    SELECT u.name, u.sha256, u.path, u.origin, u.change, u.reason, coalesce(o.document_id, '') AS document_id,
           u.local_only OR d.local_only IS TRUE AS local_only
    FROM uploads u LEFT JOIN origins o ON o.name = u.kept_as LEFT JOIN documents d ON d.id = o.document_id
"""


class Uploads:
    def __init__(self, library: Library, bus: Bus, reader: Reader) -> None:
        self._pool, self._library, self._bus, self._reader = library.pool, library, bus, reader
        self._leases = Leases(self._pool, "uploads", _CLAIM, _NEXT_DUE)

    def table(self) -> Handlers:
        return {
            pb.AddFilesRequest: self.add,
            pb.CheckFilesRequest: self.check,
            pb.ListUploadsRequest: self.list_uploads,
        }

    async def keep_up(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_settings())
            await self._leases.keep_up(self._take_in, _AT_ONCE)

    async def add(self, request: pb.AddFilesRequest, caller: Caller) -> pb.FileResults:
        owner, origin, files = caller.owner, request.origin, request.files
        _check_names(origin, [file.path for file in files])
        sums = await asyncio.to_thread(lambda: [hashlib.sha256(file.data).hexdigest() for file in files])
        wanted = [pb.FileDigest(path=file.path, sha256=each) for file, each in zip(files, sums, strict=True)]
        results = await self._results(owner, origin, wanted, request.local_only)
        rows = []
        for file, sha256, result in zip(files, sums, results, strict=True):
            if result.change in (pb.UPLOAD_CHANGE_MISSING, pb.UPLOAD_CHANGE_FAILED):
                label = request.local_only or _in_private_folder(origin, file.path)
                name = digest(owner, origin, file.path)
                rows.append((name, owner, origin, file.path, sha256, label, file.data, _weight(file)))
                result.change = pb.UPLOAD_CHANGE_WAITING
            elif result.change != pb.UPLOAD_CHANGE_WAITING:
                result.change = pb.UPLOAD_CHANGE_UNCHANGED
        if rows:
            await self._make_room(owner)
            await self._pool.executemany(
                f"""INSERT INTO uploads AS was (name, owner, origin, path, sha256, local_only, data, weight, change)
                    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {pb.UPLOAD_CHANGE_WAITING})
                    ON CONFLICT (name) DO UPDATE SET sha256 = $5, local_only = was.local_only OR $6, data = $7,
                        weight = $8, change = excluded.change, reason = '', attempts = 0, sent_at = now()""",
                sorted(rows),
            )
        return await self._awaited(owner, origin, results)

    async def check(self, request: pb.CheckFilesRequest, caller: Caller) -> pb.FileResults:
        _check_names(request.origin, [file.path for file in request.files])
        results = await self._results(caller.owner, request.origin, request.files, request.local_only)
        if request.wait:
            return await self._awaited(caller.owner, request.origin, results)
        return pb.FileResults(files=results)

    async def list_uploads(self, request: pb.ListUploadsRequest, caller: Caller) -> pb.ListUploadsResponse:
        listed = [pb.UPLOAD_CHANGE_WAITING, pb.UPLOAD_CHANGE_FAILED]
        if request.state and request.state not in listed:
            raise TerretError(Kind.INVALID, "state must be waiting or failed. The rest are among the documents.")
        size, chosen = page_size(request.limit), "WHERE u.owner = $1 AND change = ANY ($2)"
        arguments = caller.owner, [request.state] if request.state else listed
        query = f"{_RESULTS} {chosen} AND encode(u.name, 'hex') > $3 ORDER BY u.name LIMIT $4"
        rows = await self._pool.fetch(query, *arguments, request.cursor, size + 1)
        return pb.ListUploadsResponse(
            files=map(_result, rows[:size]),
            next_cursor=cursor_after(rows, size, lambda last: last["name"].hex()),
            total=await self._pool.fetchval(f"SELECT count(*) FROM uploads u {chosen}", *arguments),
        )

    async def _results(
        self, owner: str, origin: str, files: Sequence[pb.FileDigest], local_only: bool = False
    ) -> list[pb.FileResult]:
        names = [digest(owner, origin, file.path) for file in files]
        rows = {row["name"]: row for row in await self._pool.fetch(f"{_RESULTS} WHERE u.name = ANY ($1)", names)}
        results = []
        for name, file in zip(names, files, strict=True):
            row = rows.get(name)
            same = row and file.sha256.lower() in ("", row["sha256"])
            if row and same and (row["local_only"] or not (local_only or _in_private_folder(origin, file.path))):
                results.append(_result(row))
            else:
                results.append(pb.FileResult(path=file.path, origin=origin, change=pb.UPLOAD_CHANGE_MISSING))
        return results

    async def _awaited(self, owner: str, origin: str, results: list[pb.FileResult]) -> pb.FileResults:
        if waiting := [result for result in results if result.change == pb.UPLOAD_CHANGE_WAITING]:
            # The replica that held them may be gone.
            self._leases.wake.set()
            names = [digest(owner, origin, result.path) for result in waiting]
            query = "SELECT true FROM uploads WHERE name = ANY ($1) AND data IS NOT NULL LIMIT 1"
            async for _ in looks(WAIT_SECONDS):
                if not await self._pool.fetchval(query, names):
                    break
            now = await self._results(owner, origin, [pb.FileDigest(path=result.path) for result in waiting])
            for result, latest in zip(waiting, now, strict=True):
                result.CopyFrom(latest)
        return pb.FileResults(files=results)

    async def _make_room(self, owner: str) -> None:
        waiting = await self._pool.fetchval(
            f"""WITH old AS (
                    DELETE FROM uploads WHERE owner = $1 AND change = {pb.UPLOAD_CHANGE_FAILED} AND kept_as IS NULL
                    AND sent_at < now() - interval '7 days')
                SELECT sum(octet_length(data)) FROM uploads WHERE owner = $1 AND change = {pb.UPLOAD_CHANGE_WAITING}""",
            owner,
        )
        if (waiting or 0) > MAX_WAITING_BYTES:
            raise TerretError(Kind.RATE_LIMITED, "Over 1 GiB of your files wait to be read. Send more later.", 10)

    async def _take_in(self, rows: list[Record]) -> None:
        outcomes = [(row["name"], row["sent_at"], *await self._add(row)) for row in rows]
        # A file that was sent again meanwhile goes on waiting.
        await self._pool.executemany(
            """UPDATE uploads SET data = NULL, change = $3, reason = $4, local_only = local_only OR $5,
                   kept_as = (SELECT name FROM origins WHERE name = $1 FOR KEY SHARE)
               WHERE name = $1 AND sent_at = $2""",
            sorted(outcomes),
        )
        # One file can be added under several folders, and its old text must not live on under another.
        for stale in await self._pool.fetch(
            f"""SELECT old.owner, old.origin, old.path FROM uploads new JOIN uploads old
                    ON old.origin || '/' || old.path = new.origin || '/' || new.path AND old.owner = new.owner
                WHERE new.name = ANY ($1) AND new.change > {pb.UPLOAD_CHANGE_WAITING}
                  AND new.change <> {pb.UPLOAD_CHANGE_FAILED}
                  AND old.sha256 <> new.sha256 AND old.sent_at < new.sent_at""",
            [row["name"] for row in rows],
        ):
            await self._library.remove_source(*stale)
        for owner in {row["owner"] for row in rows}:
            await self._bus.tell_of_change(owner)

    async def _add(self, row: Record) -> tuple[pb.UploadChange, str, bool]:
        """Gives what became of the file, the reason, and whether it is local-only."""
        try:
            if row["attempts"] > _MAX_ATTEMPTS:
                raise TerretError(Kind.INVALID, f"Adding it was cut off {_MAX_ATTEMPTS} times. See the service's log.")
            if not (kind := format_of_name(row["path"])):
                raise TerretError(Kind.INVALID, UNKNOWN_FORMAT)
            reading = await self._reader.read(row["data"], kind)
            incoming = Incoming(DOCUMENT_KIND_FILE, row["path"], reading.text, reading.work, row["origin"])
            label = row["local_only"] or _in_private_folder(row["origin"], row["path"]) or await is_private(incoming)
            added = await self._library.add(row["owner"], incoming, label)
        except TerretError as error:
            if error.kind.retryable:
                raise
            return pb.UPLOAD_CHANGE_FAILED, error.message + " Its earlier text stays." * bool(row["kept_as"]), False
        # The same words in other bytes are no change, unless this is a second attempt at a new file.
        new = added.outcome == "unchanged" and not row["kept_as"]
        return pb.UPLOAD_CHANGE_ADDED if new else _CHANGES[added.outcome], reading.note, label

    async def _follow_settings(self) -> NoReturn:
        """Labels what came from a folder before it was made local-only."""
        applied: list[str] = []
        while True:
            if (folders := live_settings.current().privacy.workspaces) != applied:
                with suppress(*OUTAGES):
                    await self._label(folders)
                    applied = folders
            await asyncio.sleep(_SETTINGS_SECONDS)

    async def _label(self, folders: list[str]) -> None:
        query = "SELECT name, owner, origin, path FROM uploads WHERE NOT local_only AND origin <> ''"
        rows = await self._pool.fetch(query)
        inside = await asyncio.to_thread(lambda: [r for r in rows if in_folders(f"{r['origin']}/{r['path']}", folders)])
        for name, owner, origin, _ in inside:
            query = "SELECT t.* FROM origins o JOIN texts t ON t.id = o.text_id WHERE o.name = $1"
            if text := await self._pool.fetchrow(query, name):
                await self._library.add(owner, replace(as_incoming(text), origin=origin), True)
            await self._pool.execute("UPDATE uploads SET local_only = true WHERE name = $1", name)


def _check_names(origin: str, paths: list[str]) -> None:
    if not 0 < len(paths) <= MAX_FILES_A_REQUEST:
        raise TerretError(Kind.INVALID, f"Give from 1 to {MAX_FILES_A_REQUEST:,} files in one request.")
    if max(map(len, [origin, *paths])) > MAX_PATH_CHARACTERS:
        raise TerretError(Kind.INVALID, f"A path or origin is over {MAX_PATH_CHARACTERS:,} characters.")
    for path in paths:
        if {"", ".", ".."} & set(path.split("/")):
            raise TerretError(Kind.INVALID, f"{path[:200]!r} is not a file's path under a folder, such as notes/a.md.")
    if len(set(paths)) < len(paths):
        raise TerretError(Kind.INVALID, "Two of the files have the same path.")


def _in_private_folder(origin: str, path: str) -> bool:
    return in_folders(f"{origin}/{path}", live_settings.current().privacy.workspaces)


def _weight(file: pb.UploadedFile) -> int:
    is_parsed = format_of_name(file.path) in (Format.HTML, Format.PDF)
    return _TURN if is_parsed else min(2 + len(file.data) // 4000, _TURN)


def _result(row: Record) -> pb.FileResult:
    return pb.FileResult(**{field.name: row[field.name] for field in pb.FileResult.DESCRIPTOR.fields})
