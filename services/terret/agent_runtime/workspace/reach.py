"""What a sandboxed program may touch, and the words in which a person is asked for it."""

import os
import stat
from dataclasses import dataclass

from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace, is_system_folder
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within, within_any


@dataclass(frozen=True)
class Reach:
    """By default: the workspace, read-only, and nothing else."""

    writable: bool = False
    network: bool = False
    git_write: bool = False
    # As `resolve_opening` gave them.
    read_paths: tuple[str, ...] = ()
    write_paths: tuple[str, ...] = ()
    # Skills' folders, read-only: each one's path in the sandbox, and its real one.
    bundles: tuple[tuple[str, str], ...] = ()

    @property
    def connected(self) -> bool:
        """It can talk to something outside the sandbox."""
        return self.network or any(map(_is_channel, self.read_paths + self.write_paths))


def resolve_opening(workspace: Workspace, path: str, *, write: bool) -> str:
    """The real path that a request for more access stands for, or "" if the sandbox has it anyway."""
    real = os.path.realpath(workspace.absolute(path))
    if workspace.guest and not within(real, str(workspace.root)):
        raise TerretError(Kind.FORBIDDEN, f"{path} is outside the workspace. A shared server opens nothing there.")
    if within_any(real, secrets.terret_folders()) and not workspace.exempts(real):
        raise TerretError(Kind.FORBIDDEN, f"{path} is among Terret's own files, which cannot be opened.")
    if write and any(map(repository.is_git_dir, repository.ancestors(real))):
        raise TerretError(Kind.INVALID, f"{path} is git's own data. Use git_write to change it.")
    if within(real, str(workspace.root)) and not (_is_secret(workspace, real) or _is_channel(real)):
        return ""
    if is_system_folder(real):
        raise TerretError(Kind.FORBIDDEN, f"{path} is a system folder. Ask for a narrower path.")
    if not os.path.exists(real):
        raise TerretError(Kind.NOT_FOUND, f"{path} does not exist. Ask for a file or folder that does.")
    if workspace.local_only and _is_channel(real):
        raise TerretError(Kind.FORBIDDEN, f"This session is local-only, so the socket {path} cannot be opened.")
    return real


def _is_channel(real: str) -> bool:
    return os.path.exists(real) and stat.S_IFMT(os.stat(real).st_mode) in (stat.S_IFSOCK, stat.S_IFIFO)


def _is_secret(workspace: Workspace, real: str) -> bool:
    if within(real, str(workspace.root)) and workspace.is_secret(real):
        return True
    return workspace.is_hidden(real) or secrets.in_secret_folder(real) or secrets.is_secret_file(real)


def describe(workspace: Workspace, reach: Reach) -> list[str]:
    """All that `reach` opens beyond the usual sandbox."""
    opens = ["the network, and servers on this machine"] if reach.network else []
    if reach.git_write:
        opens.append("changing .git (commits, branches and the index)")
        found = workspace.find_repository()
        if found and found.top != str(workspace.root):
            opens.append(f"changing the rest of the repository, {printable(found.top)}")
    for verb, paths in (("reading", reach.read_paths), ("changing", reach.write_paths)):
        for real in paths:
            if _is_channel(real):
                opens.append(f"talking to the program behind {workspace.relative(real)}")
            else:
                note = ", which holds secrets" if _is_secret(workspace, real) else ""
                opens.append(f"{verb} {workspace.relative(real)}{note}")
    return opens
