"""A folder's entries, and a file's content, a page at a time."""

import os
from collections.abc import Callable
from contextlib import suppress

from terret.agent_runtime.undo import ignores
from terret.agent_runtime.workspace import disk, repository
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.secrets import peek, within
from terret.v1 import files_pb2 as pb

TEXT_BYTES = 256 << 10
RAW_BYTES = 8 << 20


def refuse_secret(location: Location) -> None:
    if location.secret:
        raise TerretError(Kind.FORBIDDEN, f"{location.path} may hold secrets, so it is not shown.")


def folder_page(workspace: Workspace, location: Location, cursor: str, size: int) -> pb.FolderListing:
    """The cursor is the last entry's place in the order, so a page is right even if entries have come or gone."""
    refuse_secret(location)
    after = cursor.split("/")
    placed = sorted(
        (place, name, is_folder)
        for name, is_folder in disk.list_folder(location)
        if (place := [str(int(not is_folder)), printable(name).lower(), printable(name)]) > after
        and not (repository.is_dot_git(name) or workspace.is_hidden(f"{location.real}/{name}"))
    )
    is_ignored = _ignored_in(workspace, location.real)
    page = pb.FolderListing(next_cursor=cursor_after(placed, size, lambda last: "/".join(last[0])))
    for _, name, is_folder in placed[:size]:
        real = f"{location.real}/{name}"
        entry = page.entries.add(name=printable(name), folder=is_folder, link=os.path.islink(real))
        entry.ignored, entry.secret = is_ignored(name, is_folder), workspace.is_secret(real)
        if entry.link:
            with suppress(TerretError):
                target = workspace.locate(real)
                entry.folder, entry.secret = os.path.isdir(target.real), target.secret
    return page


def _ignored_in(workspace: Workspace, real: str) -> Callable[[str, bool], bool]:
    """By the rules that snapshots go by, which are read from the files."""
    found = repository.enclosing(real)
    if not (found and within(found.top, str(workspace.root))):
        found = workspace.find_repository()
    folder = found.top if found else str(workspace.root)
    start, tracked = len(folder) + 1, ignores.tracked(found) if found else frozenset()
    rules, inside = ignores.Rules(ignores.top_rules(found), "", _rules_in(folder)), False
    for name in real[len(folder) :].split("/")[1:]:
        inside = inside or rules.ignores(name, True)
        folder = f"{folder}/{name}"
        rules = ignores.Rules(rules, name, _rules_in(folder))
    return lambda name, is_folder: (
        (inside or rules.ignores(name, is_folder)) and f"{real}/{name}"[start:] not in tracked
    )


def _rules_in(folder: str) -> bytes:
    path = f"{folder}/.gitignore"
    return b"" if os.path.islink(path) else peek(path, ignores.MAX_RULES_BYTES)


def file_part(location: Location, request: pb.ReadFileRequest) -> pb.FilePart:
    refuse_secret(location)
    if not 0 <= request.offset < 1 << 62:
        raise TerretError(Kind.INVALID, "offset must be 0, or the next_offset of the part before.")
    data, status = disk.read_part(location, request.offset, RAW_BYTES if request.raw else TEXT_BYTES)
    part = pb.FilePart(size=status.st_size, version=f"{status.st_ino:x}-{status.st_ctime_ns:x}-{status.st_size:x}")
    if request.version not in ("", part.version):
        raise TerretError(Kind.CONFLICT, f"{location.path} changed while it was being read. Start again.")
    if data and request.offset + len(data) < status.st_size:
        data = data if request.raw else data[: data.rfind(b"\n") + 1 or _last_character(data)]
        part.next_offset = request.offset + len(data)
    if request.raw:
        part.data = data
        return part
    try:
        part.text = printable(decode(data, location.path).text)
    except TerretError:
        part.binary = True
    return part


def _last_character(data: bytes) -> int:
    """Where it starts in UTF-8, since it may go on past the end."""
    return next((at for at in range(len(data) - 1, len(data) - 5, -1) if data[at] & 0xC0 != 0x80), len(data))
