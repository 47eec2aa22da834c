"""Writes a clone's files. No program runs for it, and no link is followed.

The clone has its own index, refs and new objects, and shares the workspace's history read-only. Git has no history in
the clone of a folder below a repository's top, nor in a nested repository. Caches are left out.
"""

import asyncio
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from terret.agent_runtime.clones import contents
from terret.agent_runtime.clones.contents import BULKY, INSTALLED, Contents
from terret.agent_runtime.clones.folders import as_cloned
from terret.agent_runtime.clones.place import relinked
from terret.agent_runtime.undo import origins
from terret.agent_runtime.undo.reading import TOO_LARGE
from terret.agent_runtime.undo.states import State, is_folder
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace import disk, repository
from terret.agent_runtime.workspace.text import digest, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets

MAX_BORROWED = 100


class Made(NamedTuple):
    base: str
    borrowed: list[str]
    git_objects: str
    refs: str


def git_of(workspace: Workspace) -> tuple[dict[str, bytes], str]:
    """The files of a git directory with no hooks, remotes or objects, and the folder that has the objects."""
    found = origins.own_repository(workspace)
    if not found or found != workspace.find_repository():
        return {}, ""
    files = dict(origins.git_files(found))
    for line in repository.read_config(f"{found.common_dir}/config"):
        if line.key in ("user.name", "user.email"):
            files["config"] += os.fsencode(f"[user]\n{line.text.rstrip()}\n")
    return files, printable(f"{found.common_dir}/objects")


def refs_of(root: Path) -> str:
    """Changes with every commit, branch and stash."""
    git = root / ".git"
    if git.is_symlink():
        return "a link"
    names = [os.path.join(folder, name) for top in ("refs", "reftable") for folder, name in _walk(git / top)]
    found = (disk.read_unlinked(name, 1 << 20) for name in sorted([*names, f"{git}/HEAD"]))
    return digest(b"\0".join(found))


def _walk(top: Path) -> list[tuple[str, str]]:
    return [] if top.is_symlink() else [(folder, name) for folder, _, names in os.walk(top) for name in names]


def write(
    clone_id: str,
    workspace: Workspace,
    store: Store,
    found: Contents,
    git: tuple[dict[str, bytes], str],
    stopped: Callable[[], bool],
) -> Made:
    root, original = as_cloned(clone_id, str(workspace.root), (), "")
    root.parent.parent.parent.mkdir(0o700, exist_ok=True)
    root.mkdir(parents=True)
    # An agent must be able to write in a folder to fill it.
    base = {path: State(state.mode | 0o700) if is_folder(state) else state for path, state in found.files.items()}
    for path, state in sorted(relinked(store, base, workspace.root, root).items()):
        if stopped():
            raise asyncio.CancelledError
        _write(f"{root}/{path}", state.mode, store.get(state.digest) if state.digest else b"")
    borrowed: list[str] = []
    for path, why in sorted(found.unread.items(), key=lambda item: item[1] != INSTALLED):
        parent, name = os.path.split(path)
        lendable = (
            why in (INSTALLED, BULKY, TOO_LARGE) and printable(path) == path and not secrets.has_secret_name(name)
        )
        if lendable and len(borrowed) < MAX_BORROWED and (not parent or is_folder(base.get(parent))):
            # The sandbox mounts the workspace's own here.
            _write(f"{root}/{path}", stat.S_IFDIR | 0o755 if (workspace.root / path).is_dir() else 0o644, b"")
            borrowed.append(path)
    files, objects = git
    if objects:
        os.symlink(objects, original.alternate)
        (root / ".git/refs").mkdir(parents=True)
        for name, data in (files | {"objects/info/alternates": os.fsencode(f"{original.alternate}\n")}).items():
            (file := root / ".git" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
    return Made(contents.put(store, base), borrowed, objects, refs_of(root))


def _write(place: str, mode: int, data: bytes) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(data, place)
    elif stat.S_ISDIR(mode):
        os.mkdir(place)
        os.chmod(place, stat.S_IMODE(mode))
    else:
        with open(place, "xb") as file:
            file.write(data)
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
