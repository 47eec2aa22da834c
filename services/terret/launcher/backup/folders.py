"""Copies folders into a backup and out of it. A workspace is untrusted and in use, so no link in one is followed.

A workspace's file that cannot be read, keeps changing or lies too deep is named in a warning. Sockets and pipes are
left out, and hard links become copies. The home needs room for a copy of the largest file.
"""

import asyncio
import errno
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tarfile import TarInfo

from terret.foundation import paths
from terret.launcher.backup.archive import BLOCK, HOME, WORKSPACES, Content, Writer

# These leave room for the new home's own path, within what the system takes.
MAX_DEPTH, MAX_PATH_BYTES = 200, 3000
_TRIES = 3
_IN_MEMORY_BYTES = 16 << 20
_OPEN = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
# It was removed or replaced after its folder was listed.
_GONE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EINVAL, errno.ENXIO)


@dataclass
class Copier:
    writer: Writer
    # Both take a member's name.
    leaves_out: Callable[[str], bool]
    follows_link: Callable[[str], bool]
    warn: Callable[[str], None]
    # The folders that are copied by themselves, or not at all, wherever they turn up.
    elsewhere: list[os.stat_result] = field(default_factory=list)
    files: int = 0

    async def copy(self, folder: Path, name: str) -> None:
        if folder.exists():
            await self._entry(None, str(folder.resolve()), name)

    async def _entry(self, parent: int | None, name: str, member: str) -> None:
        follow = self.follows_link(member)
        with ExitStack() as opened:
            try:
                status = os.stat(name, dir_fd=parent, follow_symlinks=follow)
                if stat.S_ISLNK(status.st_mode):
                    link = os.readlink(name, dir_fd=parent)
                elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                    descriptor = os.open(name, _OPEN | (0 if follow else os.O_NOFOLLOW), dir_fd=parent)
                    opened.callback(os.close, descriptor)
                    status = os.fstat(descriptor)
            except OSError as error:
                # One user's unreadable file must not cost everyone their backup. The home's own files are Terret's.
                if error.errno == errno.EACCES and member.startswith(f"{WORKSPACES}/"):
                    self.warn(f"{member} is left out: it cannot be read.")
                elif error.errno not in _GONE:
                    raise OSError(error.errno, error.strerror, member) from None
                return
            info = TarInfo(member)
            info.mode, info.mtime = status.st_mode & 0o777, status.st_mtime
            if stat.S_ISLNK(status.st_mode):
                info.type, info.linkname = tarfile.SYMTYPE, link
                self.writer.add(info)
            elif stat.S_ISREG(status.st_mode):
                await self._file(descriptor, info)
            elif stat.S_ISDIR(status.st_mode) and (parent is None or not self._is_elsewhere(status)):
                await self._folder(descriptor, info)

    def _is_elsewhere(self, status: os.stat_result) -> bool:
        return any(os.path.samestat(status, other) for other in self.elsewhere)

    async def _folder(self, descriptor: int, info: TarInfo) -> None:
        info.type = tarfile.DIRTYPE
        self.writer.add(info)
        # git writes objects before whatever refers to them, so they are read after it.
        for name in sorted(os.listdir(descriptor), key=lambda name: (name == "objects", name)):
            member = f"{info.name}/{name}"
            if member.count("/") > MAX_DEPTH or len(os.fsencode(member)) > MAX_PATH_BYTES:
                self.warn(f"{member[:200]}… is left out: it lies too deep.")
            elif not self.leaves_out(member):
                await self._entry(descriptor, name, member)

    async def _file(self, descriptor: int, info: TarInfo) -> None:
        """By way of a copy, since a member's size is written first and the file may be changing."""
        with (
            open(descriptor, "rb", closefd=False) as source,  # noqa: ASYNC230
            tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(paths.home())) as copy,
        ):
            for _ in range(_TRIES):
                before = os.fstat(descriptor)
                source.seek(0)
                copy.seek(0)
                while data := source.read(min(BLOCK, before.st_size - copy.tell())):
                    copy.write(data)
                after = os.fstat(descriptor)
                if (before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns):
                    break
            else:
                self.warn(f"{info.name} kept changing while it was copied.")
            info.size, info.mtime = copy.tell(), before.st_mtime
            copy.seek(0)
            self.writer.add(info, copy)
        self.files += 1
        # Lets Ctrl-C in.
        await asyncio.sleep(0)


class Unpacker:
    """Takes members in the archive's order. A folder gets its mode and time once it is full."""

    def __init__(self, places: dict[str, Path], moved: Callable[[str], str]) -> None:
        self._places, self._moved = places, moved
        self._open: list[tuple[Path, TarInfo]] = []

    def put(self, info: TarInfo, content: Content) -> None:
        part, _, inner = info.name.partition("/")
        path = self._places[part] / inner
        while self._open and not info.name.startswith(f"{self._open[-1][1].name}/"):
            _date(*self._open.pop())
        if not inner:
            path.mkdir(0o700, parents=True, exist_ok=True)
        elif info.isdir():
            # A volume, or a service's first start, may have left it there empty. No link in a backup lies this high.
            path.mkdir(0o700, exist_ok=(part == HOME and "/" not in inner) or not path.is_symlink())
            self._open.append((path, info))
        elif info.issym():
            path.symlink_to(self._moved(info.linkname))
        else:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                shutil.copyfileobj(content, file, BLOCK)
            _date(path, info)

    def close(self) -> None:
        while self._open:
            _date(*self._open.pop())


def _date(path: Path, info: TarInfo) -> None:
    # A mounted folder may belong to another user.
    with suppress(PermissionError):
        path.chmod(info.mode & 0o777)
        os.utime(path, (info.mtime, info.mtime))


def empty(path: Path) -> None:
    """Removes a file, or all that a folder holds, read-only folders too. The folder may be a mount, and stays."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        path.chmod(0o700)
    for inner in list(path.iterdir()):
        empty(inner)
        with suppress(FileNotFoundError):
            inner.rmdir()
