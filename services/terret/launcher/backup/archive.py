"""A backup's file: a gzipped tar that begins with a manifest and ends with checksums. Both directions stream.

Its members, in order, are manifest.json (the format's and Terret's versions, and each schema's migrations, columns and
sequences), config.toml, secrets.env, database/SCHEMA.TABLE.N (rows as COPY text, in pieces of about 4 MiB), home/,
workspaces/, and checksums.json (a SHA-256 for each part, over its members' names, modes and contents).
"""

import gzip
import hashlib
import io
import json
import os
import tarfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from tarfile import TarInfo
from typing import IO, Any

from pydantic import BaseModel, ValidationError

from terret.foundation.errors import Kind, TerretError

FORMAT = 1
MANIFEST, CHECKSUMS = "manifest.json", "checksums.json"
SETTINGS, SECRETS = "config.toml", "secrets.env"
DATABASE, HOME, WORKSPACES = "database", "home", "workspaces"
BLOCK = 1 << 20
_MAX_NOTE_BYTES = 16 << 20


class Schema(BaseModel):
    migrations: list[int]
    # Each table's columns, in the order of its rows' fields.
    tables: dict[str, list[str]]
    sequences: dict[str, int]


class Manifest(BaseModel):
    format: int = FORMAT
    id: str
    terret: str
    created_at: datetime
    # The ways of writing where the home and the managed workspaces were. The first is the real path.
    places: dict[str, list[str]]
    schemas: dict[str, Schema]


def damaged(how: str) -> TerretError:
    return TerretError(Kind.INVALID, f"This is not a whole, sound backup of Terret: {how}.")


def newer(manifest: dict[str, Any]) -> TerretError:
    made_by = str(manifest.get("terret"))[:40]
    return TerretError(Kind.CONFLICT, f"A newer Terret ({made_by}) made this backup. Upgrade Terret to restore it.")


class Content:
    """A member's bytes. Its part's checksum takes in its header, and all that is read."""

    def __init__(self, sums: dict[str, Any], info: TarInfo, source: IO[bytes] | None) -> None:
        self._source, self._sum = source, sums[info.name.partition("/")[0]]
        self._sum.update(os.fsencode(f"{info.name}\0{info.type!r} {info.mode} {info.size}\0{info.linkname}\0"))

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(size) if self._source else b""
        self._sum.update(data)
        return data

    def note(self) -> bytes:
        """The whole of one that is known to be short."""
        if len(data := self.read(_MAX_NOTE_BYTES + 1)) > _MAX_NOTE_BYTES:
            raise damaged("its manifest or settings are too long")
        return data


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self.sums: dict[str, Any] = defaultdict(hashlib.sha256)

    def add(self, info: TarInfo, source: IO[bytes] | None = None) -> None:
        self._tar.addfile(info, Content(self.sums, info, source))
        _forget_members(self._tar)

    def add_bytes(self, name: str, data: bytes) -> None:
        info = TarInfo(name)
        info.size, info.mode, info.mtime = len(data), 0o600, int(time.time())
        self.add(info, io.BytesIO(data))


def _forget_members(tar: Any) -> None:
    """tarfile would keep every header in memory."""
    tar.members.clear()


def _digests(sums: dict[str, Any]) -> dict[str, str]:
    return {part: each.hexdigest() for part, each in sums.items()}


@contextmanager
def writing(file: IO[bytes], manifest: Manifest) -> Iterator[Writer]:
    """After a failure it has no checksums, so that no restore takes it."""
    with gzip.GzipFile("", "wb", 1, file) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        writer = Writer(tar)
        writer.add_bytes(MANIFEST, manifest.model_dump_json(indent=1).encode())
        yield writer
        writer.add_bytes(CHECKSUMS, json.dumps(_digests(writer.sums), indent=1).encode())


Members = Iterator[tuple[TarInfo, Content]]


@contextmanager
def reading(file: IO[bytes]) -> Iterator[tuple[Manifest, Members]]:
    """What the members hold can be trusted only once the last has been taken."""
    file.seek(0)
    try:
        with gzip.GzipFile("", "rb", fileobj=file) as packed, tarfile.open(fileobj=packed, mode="r:") as tar:
            members = _members(tar, packed)
            info, content = next(members)
            if info.name != MANIFEST:
                raise damaged("it has no manifest")
            yield _manifest(content.note()), members
    except EOFError:
        raise damaged("it is cut short") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error):
        raise damaged("it is damaged, or is some other file") from None


def _manifest(text: bytes) -> Manifest:
    with suppress(ValueError, TypeError, KeyError, ValidationError, RecursionError):
        if (fields := json.loads(text))["format"] > FORMAT:
            raise newer(fields)
        return Manifest.model_validate(fields)
    raise damaged("its manifest cannot be read")


def _members(tar: tarfile.TarFile, packed: gzip.GzipFile) -> Members:
    sums: dict[str, Any] = defaultdict(hashlib.sha256)
    # The folders around the last member, each with the names that it has had so far.
    around: list[tuple[str, set[str]]] = [("", set())]
    while (info := tar.next()) and not (sums and info.name == CHECKSUMS):
        _forget_members(tar)
        _check_place(info, around)
        content = Content(sums, info, tar.extractfile(info) if info.isreg() else None)
        yield info, content
        while content.read(BLOCK):
            pass
    if not (info and info.isreg()):
        raise damaged("it is cut short")
    found = json.dumps(_digests(sums), indent=1).encode()
    if Content(sums, info, tar.extractfile(info)).note() != found or tar.next():
        raise damaged("its checksums do not match")
    # gzip makes its own check at the end.
    while packed.read(BLOCK):
        pass


def _check_place(info: TarInfo, around: list[tuple[str, set[str]]]) -> None:
    """A member lies in a folder that the backup has just made, under a new name. So none is written through a link."""
    folder, _, name = info.name.rpartition("/")
    while around and around[-1][0] != folder:
        around.pop()
    if not around or name in ("", ".", "..") or "\0" in name or name in around[-1][1] or info.name.startswith("/"):
        raise damaged(f"{info.name[:200]!r} would land outside its place")
    if not folder:
        allowed = info.isdir() if name in (DATABASE, HOME, WORKSPACES) else name in (MANIFEST, SETTINGS, SECRETS)
    else:
        allowed = info.type in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE)
    if not allowed:
        raise damaged(f"{info.name[:200]!r} is nothing that a backup holds")
    around[-1][1].add(name)
    if info.isdir():
        around.append((info.name, set()))
