"""A workspace, as one run sees it: which paths are in it, and which of them are secret, hidden or git's own."""

import asyncio
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from terret.agent_runtime.workspace import disk, repository
from terret.agent_runtime.workspace.deadline import Deadline
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.text import decode, digest, printable
from terret.foundation import paths, secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within, within_any

_MAX_PATH_BYTES = 4000
# Up to this size, reading a file costs less than handing it to a thread.
_SMALL_FILE_BYTES = 256 << 10
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_SYSTEM_FOLDERS = ("/", "/bin", "/boot", "/etc", "/lib", "/run", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/var")


@dataclass(frozen=True)
class TextFile:
    path: str
    text: str
    digest: str


@dataclass(frozen=True)
class Original:
    """The workspace that a trial's copy or a clone stands for. To the run, its path is another name of the copy."""

    root: str
    # The paths in it that commands see in place of the copy's, read-only, such as a virtual environment.
    borrowed: tuple[str, ...] = ()
    git_objects: str = ""
    # Only for a clone, whose git has objects of its own and finds the original's at this path.
    alternate: str = ""

    def moved(self, path: str, copy: str) -> str:
        return copy + path[len(self.root) :] if within(path, self.root) else path


@dataclass(frozen=True)
class Workspace:
    # As `check_root` gave it.
    root: Path
    # The allow-listed variables of the shell that started the run.
    environment: Mapping[str, str]
    local_only: bool
    session_id: str = ""
    deadline: Deadline = field(default_factory=lambda: Deadline(math.inf))
    original: Original | None = None
    # The user's name, unless the machine is theirs. A guest reaches nothing on it but the workspace and the system.
    guest: str = ""
    # Others use the server too, so nothing may run without a sandbox.
    shared: bool = False
    # What the sandbox has worked out for this run and need not work out again.
    remembered: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    # The files that surveys have found behind links with a secret's name.
    linked_secrets: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @cached_property
    def home(self) -> str:
        given = self.environment.get("HOME", "")
        return os.path.normpath(given if os.path.isabs(given) else os.path.expanduser("~"))

    @cached_property
    def homes(self) -> frozenset[str]:
        """The home of the user who started the run, and that of the user whom Terret runs as."""
        return frozenset(map(os.path.realpath, (self.home, os.path.expanduser("~"))))

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """Folders that no tool sees, even inside the workspace."""
        keys = (os.path.realpath(f"{home}/{name}") for home in self.homes for name in secrets.SECRET_FOLDERS)
        return (*secrets.terret_folders(), *sorted(keys))

    @cached_property
    def _hidden_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{folder.lower()}/" for folder in self.hidden)

    @cached_property
    def made_by_terret(self) -> bool:
        """A trial's copy, a clone and a managed workspace lie among Terret's own files."""
        return self.original is not None or self.root.parent.parent == paths.workspace_root()

    @cached_property
    def origin(self) -> "Workspace":
        """The workspace whose rules and configuration hold here. For a clone, that is the one it was made from."""
        if self.original and self.original.alternate:
            return replace(self, root=Path(self.original.root), original=None)
        return self

    @property
    def untrusted(self) -> list[str]:
        """For `Layout.untrusted`."""
        return [str(self.root), *([self.original.root] if self.original else [])] if self.guest else []

    def exempts(self, real: str) -> bool:
        return self.made_by_terret and within(real, str(self.root))

    def own_name(self, path: str) -> str:
        """For a copy, the place in it that a path of its original stands for."""
        return self.original.moved(path, str(self.root)) if self.original else path

    def is_hidden(self, real: str) -> bool:
        if self.exempts(real):
            return False
        # Some file systems ignore letter case.
        return f"{real.lower()}/".startswith(self._hidden_prefixes)

    def is_secret(self, real: str) -> bool:
        """`real` is an absolute path in the workspace."""
        if real in self.linked_secrets:
            return True
        folder = str(self.root)
        for name in real[len(folder) :].split("/")[1:]:
            if name.lower() in secrets.SECRET_FOLDERS or (folder in self.homes and secrets.is_private_in_home(name)):
                return True
            folder = f"{folder}/{name}"
        parent, name = os.path.split(real)
        if name.lower() in repository.CONFIG_FILES and repository.is_git_dir(parent):
            return secrets.holds_credential(secrets.peek(real))
        return secrets.is_secret_file(real) and not os.path.isdir(real)

    def find_repository(self) -> repository.Repository | None:
        """The one that the workspace is, or is a folder of. A repository of the user's dot files is no project's."""
        root = str(self.root)
        if self.made_by_terret or self.guest:
            # A repository around it, or one that its `.git` points at, may hold another's work.
            found = repository.repository_at(root)
            return found if found and within(found.git_dir, root) and within(found.common_dir, root) else None
        found = repository.enclosing(root)
        return None if found and found.top in self.homes and found.top != root else found

    def relative(self, real: str) -> str:
        return printable(real[len(str(self.root)) + 1 :] or ".") if within(real, str(self.root)) else printable(real)

    def absolute(self, path: str) -> str:
        """A path as the model gave it, made absolute but not resolved."""
        if not path or "\0" in path or len(path.encode(errors="replace")) > _MAX_PATH_BYTES:
            raise TerretError(Kind.INVALID, f"A path must have 1 to {_MAX_PATH_BYTES} bytes, and no NUL among them.")
        return self.own_name(self.home + path[1:] if within(path, "~") else os.path.join(self.root, path))

    def locate(self, path: str) -> Location:
        """Refuses a path that leads out of the workspace or to something hidden."""
        given = self.absolute(path)
        real = os.path.realpath(given)
        if not within(real, str(self.root)):
            raise TerretError(
                Kind.FORBIDDEN, f"{path} is outside the workspace, {self.root}. File tools work only inside it."
            )
        if self.is_hidden(real):
            raise TerretError(Kind.FORBIDDEN, f"{path} is hidden: it is among Terret's own files or the user's keys.")
        named = os.path.normpath(given)
        secret = self.is_secret(real) or (named != real and within(named, str(self.root)) and self.is_secret(named))
        return Location(real, self.relative(real), secret or self._has_secret_link(real))

    def _has_secret_link(self, real: str) -> bool:
        """Looks in the file's own folder and those above it, which is where a link such as .env usually is."""
        if not os.path.isfile(real):
            return False
        for folder in repository.ancestors(os.path.dirname(real)):
            if not within(folder, str(self.root)):
                break
            with suppress(OSError):
                links = filter(os.path.islink, (f"{folder}/{name}" for name in secrets.doubtful_names(folder)))
                if any(os.path.realpath(link) == real and secrets.is_secret_file(link) for link in links):
                    return True
        return False

    def named_paths(self, path: str, location: Location) -> list[str]:
        """For rules to match: a path as it was given and as it resolves."""
        named = os.path.normpath(self.absolute(path))
        return sorted({location.path, self.relative(named) if within(named, str(self.root)) else location.path})

    def check_changeable(self, path: str, location: Location, data: bytes) -> None:
        """Refuses a write that would change a repository or make one, since git runs what a repository names."""
        root, real = str(self.root), location.real
        names = [*path.removeprefix(root).split("/"), *real[len(root) :].split("/")]
        refused = any(map(repository.is_dot_git, names)) or (names[-1].upper() == "HEAD" and repository.is_head(data))
        for inner in repository.ancestors(real):
            folder, name = os.path.split(inner)
            completes = name.lower() in ("objects", "refs", "commondir") and repository.has_head(folder)
            found = repository.repository_at(folder)
            outposts = [path for path in repository.outposts(found) if not within(root, path)] if found else []
            refused = refused or completes or repository.is_git_dir(folder) or within_any(real, outposts)
        if refused:
            raise TerretError(
                Kind.FORBIDDEN,
                f"{path} is part of git's own data, settings or hooks, which file tools cannot change. "
                "Use a git command in the shell, with git_write.",
            )

    async def read_bytes(self, location: Location) -> bytes:
        try:
            small = os.lstat(location.real).st_size <= _SMALL_FILE_BYTES
        except OSError:
            small = True
        return disk.read(location) if small else await asyncio.to_thread(disk.read, location)

    async def read_text(self, path: str, *, secret: bool = False) -> TextFile:
        """`secret` says that a person has allowed this file to be read even if it holds secrets."""
        location = self.locate(path)
        if location.secret and not secret:
            raise TerretError(Kind.FORBIDDEN, f"{path} usually holds secrets, so reading it needs approval.")
        data = await self.read_bytes(location)
        return TextFile(location.path, printable(decode(data, location.path).text), digest(data))


def check_present(root: Path) -> None:
    if os.path.realpath(root) != str(root) or not root.is_dir():
        raise TerretError(Kind.NOT_FOUND, f"The workspace, {root}, has been moved or deleted.")


def is_system_folder(real: str) -> bool:
    return real in _SYSTEM_FOLDERS or within_any(real, _KERNEL_FOLDERS)


async def check_root(path: str) -> Path:
    """Resolves a folder that is to be a workspace, or says why it cannot be one."""
    if "\0" in path or not os.path.isabs(path):
        raise TerretError(Kind.INVALID, f"A workspace is named by its absolute path, which {path!r} is not.")
    real = os.path.realpath(path)
    if not os.path.isdir(real):
        kind, fault = (Kind.INVALID, "is not a folder") if os.path.exists(real) else (Kind.NOT_FOUND, "does not exist")
        raise TerretError(kind, f"{path} {fault}. Choose a project's folder as the workspace.")
    if is_system_folder(real):
        reason = "it is a system folder"
    elif within(real, str(paths.workspace_root())):
        reason = "it is among the workspaces that Terret manages, which go by their names"
    elif Workspace(Path(real), {}, local_only=False).is_hidden(real):
        reason = "it holds Terret's own files or the user's keys"
    elif any(repository.is_git_dir(folder) for folder in repository.ancestors(real)):
        reason = "it is git's own data"
    elif printable(real) != real:
        reason = "its name is not valid UTF-8"
    elif not os.access(real, os.R_OK | os.X_OK):
        reason = "Terret's user may not read it"
    else:
        return Path(real)
    raise TerretError(Kind.INVALID, f"{path} cannot be a workspace: {reason}. Choose a project's folder.")
