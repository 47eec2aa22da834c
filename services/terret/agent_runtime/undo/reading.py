"""Reads a workspace by open folders, following no link."""

import ctypes
import os
import stat
import struct
from collections.abc import Callable
from pathlib import Path

from terret.agent_runtime.undo.states import State, kept_mode
from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.disk import MAX_FILE_BYTES, open_folder
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
TOO_LARGE = f"over {MAX_FILE_BYTES >> 20} MiB"
GITS = "git's own data"
# Python's stat gives no time of birth on Linux.
_statx = getattr(ctypes.CDLL(None), "statx", None)
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
# Of struct statx, the mask and the time of birth.
_BIRTH = struct.Struct("=I76xqI164x")


class LeftOut(Exception):
    """No snapshot can hold it. The argument says why."""


def off_limits(workspace: Workspace, parent: str, name: str, is_folder: bool) -> str:
    """Why neither a snapshot nor a restore goes there, or "". `parent` is absolute."""
    if repository.is_dot_git(name):
        return GITS
    private = is_folder and (
        name.lower() in secrets.SECRET_FOLDERS
        or (parent in workspace.homes and secrets.is_private_in_home(name))
        or workspace.is_hidden(f"{parent}/{name}")
    )
    return "a private folder" if private else ""


def content(folder: int, name: str, status: os.stat_result) -> bytes:
    """A file's bytes, or a link's target."""
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(name, dir_fd=folder))
    if not stat.S_ISREG(status.st_mode):
        raise LeftOut("a pipe, socket or device")
    if status.st_size > MAX_FILE_BYTES:
        raise LeftOut(TOO_LARGE)
    try:
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        raise LeftOut("unreadable") from None
    try:
        if not stat.S_ISREG(os.fstat(file).st_mode):
            raise LeftOut("a pipe, socket or device")
        pieces, size = [], 0
        while piece := os.read(file, max(status.st_size + 1, 1 << 16)):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_FILE_BYTES:
                raise LeftOut(TOO_LARGE)
        return b"".join(pieces)
    finally:
        os.close(file)


def look(root: Path, path: str, name_of: Callable[[bytes], str]) -> State | None:
    """What is at a path now. `name_of` gives a content's digest, and may store it."""
    parent, name = os.path.split(f"{root}/{path}")
    try:
        with open_folder(parent) as folder:
            status = os.lstat(name, dir_fd=folder)
            mode = kept_mode(status.st_mode)
            data = None if stat.S_ISDIR(mode) else content(folder, name, status)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise LeftOut("unreadable") from None
    return State(mode) if data is None else State(mode, name_of(data))


def born(path: str | Path) -> float:
    """When the file was made, which moving it does not change, or 0 where that is not known."""
    if not _statx:
        return getattr(os.lstat(path), "st_birthtime", 0) if os.path.lexists(path) else 0
    found = ctypes.create_string_buffer(_BIRTH.size)
    _statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found)
    mask, seconds, nanoseconds = _BIRTH.unpack(found.raw)
    return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME else 0
