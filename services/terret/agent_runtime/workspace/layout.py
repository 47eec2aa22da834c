"""The sandbox's file system: an empty one, to which only what is listed here is added."""

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from terret.agent_runtime.workspace.repository import ancestors
from terret.agent_runtime.workspace.toolchain import SYSTEM, links_along
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within, within_any

# bubblewrap takes 9,000 arguments, and needs longer for each mount the more there are.
MAX_MOUNTS = 2000
_ETC = (
    *(
        "alternatives",
        "ld.so.cache",
        "passwd",
        "group",
        "nsswitch.conf",
        "hosts",
        "localtime",
        "timezone",
        "os-release",
    ),
    *("protocols", "services", "mime.types", "fonts", "java*", "maven/m2.conf", "maven/logging", "R", "php", "texmf"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
)


class Layout:
    def __init__(self) -> None:
        # By the path in the sandbox: bubblewrap's option, and its source if it has one.
        self._mounts: dict[str, tuple[str, ...]] = dict(_system())
        self._sealed = ["/"]
        self._mirror: tuple[str, str, Sequence[str]] | None = None
        # Folders in which a command may swap a path for a link while this sandbox is being set up. See `outer`.
        self.untrusted: Sequence[str] = ()
        if _is_root():
            self._sealed.append("/proc")

    def _option_at(self, path: str) -> tuple[str, bool]:
        """The nearest mount at or above `path`, and whether it shows the machine's own files there."""
        for folder in ancestors(path):
            if mount := self._mounts.get(folder):
                return mount[0], mount[1:] == (folder,)
        return "", False

    def shows(self, path: str) -> bool:
        return self._option_at(path)[1]

    def lets_change(self, path: str) -> bool:
        return self._option_at(path) == ("--bind", True)

    def bind(self, path: str, *, writable: bool = False) -> None:
        self._mounts[path] = ("--bind" if writable else "--ro-bind", path)

    def place(self, source: str, path: str, *, writable: bool = False) -> None:
        self._mounts[path] = ("--bind" if writable else "--ro-bind", source)

    def empty(self, path: str, *, writable: bool = True) -> None:
        """An empty folder of the sandbox's own."""
        self._mounts[path] = ("--tmpfs",)
        if not writable:
            self._sealed.append(path)

    def add_missing(self, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            if not self.shows(path):
                self.bind(path)

    def link(self, links: Mapping[str, str]) -> None:
        for path, text in links.items():
            if not self.shows(path) and path not in self._mounts:
                self._mounts[path] = ("--symlink", text)

    def pin(self, path: str) -> None:
        """Keeps the folders above `path` from being renamed, which would move it from under next time's mask."""
        for folder in ancestors(os.path.dirname(path)):
            if self.lets_change(folder):
                self.bind(folder, writable=True)

    def mirror(self, copy: str, original: str, borrowed: Sequence[str]) -> None:
        """Shows the same at both paths: the copy, but for the `borrowed` paths of the original, each with its masks."""
        self._mirror = copy, original, borrowed

    def _twins(self, path: str) -> list[str]:
        if not self._mirror:
            return [path]
        copy, original, borrowed = self._mirror
        if within(path, copy):
            return [path, original + path[len(copy) :]]
        if within_any(path, borrowed):
            return [path, copy + path[len(original) :]]
        return [] if within(path, original) else [path]

    def covered(self) -> list[str]:
        """The machine's own files and folders that a mount masks or makes read-only."""
        return [p for p, mount in self._mounts.items() if mount != ("--bind", p) and self.shows(os.path.dirname(p))]

    def in_memory(self) -> list[str]:
        """The folders of the sandbox's own that can be written to."""
        return [p for p, mount in self._mounts.items() if mount[0] in ("--tmpfs", "--dev") and p not in self._sealed]

    def outer(self) -> "Layout":
        """A sandbox to set this one up in, which has only its sources.

        bubblewrap follows a link that has just taken a source's place. In here, that leads nowhere new.
        """
        outer = Layout()
        outer._sealed = []
        if _is_root():
            # bubblewrap would cover parts of a new /proc, and the kernel then lets no sandbox inside have its own.
            outer.bind("/proc", writable=True)
        for option, source in sorted(mount for mount in self._mounts.values() if mount[0].endswith("-bind")):
            source = next((folder for folder in self.untrusted if within(source, folder)), source)
            if not (outer.lets_change if option == "--bind" else outer.shows)(source):
                outer.bind(source, writable=option == "--bind")
        return outer

    def arguments(self) -> list[str]:
        if len(self._mounts) > MAX_MOUNTS:
            raise TerretError(
                Kind.TOO_LARGE,
                f"The workspace has over {MAX_MOUNTS:,} secret files and repositories, too many to protect. "
                "Use a narrower one.",
            )
        # Sorting puts each folder before what is mounted in it.
        placed = {twin: mount for path, mount in self._mounts.items() for twin in self._twins(path)}
        mounts = [word for path in sorted(placed) for word in (*placed[path], path)]
        sealed = [path for path in self._sealed if self._mounts.get(path, ("--tmpfs",))[0] in ("--tmpfs", "--proc")]
        return mounts + [word for path in sealed for twin in self._twins(path) for word in ("--remount-ro", twin)]


def _is_root() -> bool:
    """Root may write the kernel's settings with no capabilities, even where a namespace gives it another id."""
    return os.geteuid() == 0 or os.access("/proc/sys/kernel/core_pattern", os.W_OK)


@cache
def _system() -> dict[str, tuple[str, ...]]:
    mounts: dict[str, tuple[str, ...]] = {"/proc": ("--proc",), "/dev": ("--dev",)}
    mounts |= dict.fromkeys(("/tmp", "/var/tmp", "/run"), ("--tmpfs",))
    for path in (*SYSTEM, *(found for name in _ETC for found in glob.glob(f"/etc/{name}"))):
        if os.path.islink(path) and os.path.realpath(path).startswith("/usr/") and len(links_along(path)) == 1:
            mounts[path] = ("--symlink", os.readlink(path))
        elif os.path.exists(path):
            mounts[path] = ("--ro-bind", path)
    return mounts
