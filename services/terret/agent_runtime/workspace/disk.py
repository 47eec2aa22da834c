"""Reads and writes by resolved path, following no link: one that appears after a path was checked leads nowhere."""

import asyncio
import errno
import fcntl
import os
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.workspace.text import digest
from terret.foundation.errors import Kind, TerretError

MAX_FILE_BYTES = 32 << 20
_LOCK_SECONDS = 10
# Where there is O_PATH, a folder on the way need not be listable.
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Location:
    """A checked place in a workspace, where there may be no file yet."""

    # Absolute, with every link resolved.
    real: str
    # Relative to the workspace and fit to show.
    path: str
    secret: bool

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path) or "."


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise TerretError(Kind.NOT_FOUND, f"{path} does not exist.") from None
    except PermissionError:
        raise TerretError(Kind.FORBIDDEN, f"{path}: permission denied.") from None
    except OSError as error:
        causes = {errno.ENOTDIR: "a part of the path is not a folder", errno.ELOOP: "a link that cannot be followed"}
        raise TerretError(Kind.INVALID, f"{path}: {causes.get(error.errno or 0, error.strerror)}.") from None


def inherit_owner(name: str, folder: int) -> None:
    """What root makes in someone's folder is theirs, or they could not change it."""
    if os.geteuid() == 0 and (status := os.fstat(folder)).st_uid:
        with suppress(OSError):
            os.chown(name, status.st_uid, status.st_gid, dir_fd=folder, follow_symlinks=False)


@contextmanager
def open_folder(real: str, *, create: bool = False) -> Iterator[int]:
    folder = os.open("/", _PASS_THROUGH)
    try:
        for name in filter(None, real.split("/")):
            try:
                inner = os.open(name, _PASS_THROUGH, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    inherit_owner(name, folder)
                inner = os.open(name, _PASS_THROUGH, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


@contextmanager
def _open_listable(real: str, *, create: bool = False) -> Iterator[int]:
    with open_folder(real, create=create) as passage:
        folder = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=passage)
    try:
        yield folder
    finally:
        os.close(folder)


def _check_regular(status: os.stat_result, path: str, *, any_size: bool = False) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise TerretError(Kind.INVALID, f"{path} is a folder, not a file.")
    if not stat.S_ISREG(status.st_mode):
        raise TerretError(Kind.INVALID, f"{path} is not a regular file, but a pipe, socket, device or looping link.")
    if status.st_size > MAX_FILE_BYTES and not any_size:
        raise TerretError(
            Kind.TOO_LARGE,
            f"{path} has {status.st_size:,} bytes, and file tools take at most {MAX_FILE_BYTES >> 20} MiB. "
            "Use grep or a shell command.",
        )


def _read(folder: int, name: str, path: str) -> tuple[bytes, os.stat_result]:
    # Checked before opening too, since opening a device or a pipe is felt at its other end.
    _check_regular(os.stat(name, dir_fd=folder, follow_symlinks=False), path)
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        _check_regular(status, path)
        return file.readall(), status


def read(location: Location) -> bytes:
    parent, name = os.path.split(location.real)
    with _explained(location.path), open_folder(parent) as folder:
        return _read(folder, name, location.path)[0]


def read_part(location: Location, offset: int, size: int) -> tuple[bytes, os.stat_result]:
    """Of a file of any size."""
    parent, name = os.path.split(location.real)
    with _explained(location.path), open_folder(parent) as folder:
        _check_regular(os.stat(name, dir_fd=folder, follow_symlinks=False), location.path, any_size=True)
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            return os.pread(file.fileno(), size, offset), os.fstat(file.fileno())


def read_unlinked(real: str, size: int = -1) -> bytes:
    """Like `secrets.peek`, but gives nothing where any part of the path is a link."""
    parent, name = os.path.split(real)
    with suppress(OSError), open_folder(parent) as folder:
        if stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                return file.read(size) or b""
    return b""


def list_folder(location: Location) -> list[tuple[str, bool]]:
    """Each entry's name, and whether it is a folder."""
    with _explained(location.path), _open_listable(location.real) as folder, os.scandir(folder) as entries:
        return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)


def stale(path: str) -> TerretError:
    return TerretError(Kind.CONFLICT, f"{path} has changed since it was read. Read it again, then redo the change.")


def write(location: Location, data: bytes, expected: str, allowed: Callable[[], None] = lambda: None) -> None:
    """Replaces the file if its digest is still `expected`, which is "" where there was no file.

    The new content is a new file that takes the name, so a reader sees all of it or none, and other hard links to the
    old file keep what they had. `allowed` is called last, and may raise.
    """
    parent, name = os.path.split(location.real)
    with _explained(location.path), _open_listable(parent, create=True) as folder:
        _lock(folder, location.path)
        try:
            before, status = _read(folder, name, location.path)
        except FileNotFoundError:
            before, status = b"", None
        if (digest(before) if status else "") != expected:
            raise stale(location.path)
        if status and not status.st_mode & 0o222:
            raise TerretError(Kind.FORBIDDEN, f"{location.path} is read-only. Make it writable with chmod first.")
        draft = f".terret-{uuid.uuid4().hex}"
        mode = 0o600 if status or location.secret else 0o666
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                if status:
                    with suppress(OSError):  # Only root may give a file away.
                        os.fchown(file.fileno(), status.st_uid, status.st_gid)
                    os.fchmod(file.fileno(), status.st_mode & 0o777)
                else:
                    inherit_owner(draft, folder)
                os.fsync(file.fileno())
            allowed()
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _lock(folder: int, path: str) -> None:
    """Holds every other worker out of the folder until it is closed."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    raise TerretError(Kind.CONFLICT, f"Another program keeps the folder of {path} locked. Try again later.")


async def remove_tree(folder: Path) -> None:
    """These programs follow no link, and cope with any depth and any permissions that a command has left."""
    if not folder.exists():
        return
    for command in ("chmod", "-R", "u+rwX"), ("rm", "-rf"):
        process = await asyncio.create_subprocess_exec(*command, "--", folder, stderr=asyncio.subprocess.DEVNULL)
        await process.wait()
    if folder.exists():
        raise OSError(f"{folder} cannot be removed")
