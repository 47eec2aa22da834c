"""A run's origin: the snapshot from before its first command, with git's refs, from which a trial starts."""

import os
import stat
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from terret.agent_runtime.undo.store import Entry, Folder, Store
from terret.agent_runtime.workspace import disk, repository
from terret.agent_runtime.workspace.workspace import Workspace

_MAX_GIT_FILES = 5000
_MAX_GIT_FILE_BYTES = 64 << 20
# The settings without which git would misread the files. Others may name programs, places or credentials.
_SETTINGS = (
    *("core.repositoryformatversion", "core.filemode", "core.symlinks", "core.ignorecase", "core.autocrlf", "core.eol"),
    *("extensions.objectformat", "extensions.refstorage"),
)


class Origin(NamedTuple):
    tree: str
    # The digest of each file of a git directory that has no objects of its own.
    git: dict[str, str]


def own_repository(workspace: Workspace) -> repository.Repository | None:
    """The one whose top the workspace is, if the sandbox would show it."""
    found = repository.repository_at(str(workspace.root))
    return found if found and repository.is_genuine(found) and not workspace.is_hidden(found.common_dir) else None


def put(workspace: Workspace, store: Store, tree: str) -> str:
    """It is stored as a listing, so that a sweep keeps all that it names."""
    entries = {"": Entry(stat.S_IFDIR, tree, 0, False, False)}
    if found := own_repository(workspace):
        for name, data in islice(git_files(found), _MAX_GIT_FILES):
            entries[name] = Entry(stat.S_IFREG, store.put(data), 0, False, False)
    return store.put_folder(Folder(entries, 0, False, ""))


def get(store: Store, name: str) -> Origin:
    digests = {path: entry.digest for path, entry in store.get_folder(name).entries.items()}
    return Origin(digests.pop(""), digests)


def git_files(found: repository.Repository) -> Iterator[tuple[str, bytes]]:
    settings = [line for line in repository.read_config(f"{found.common_dir}/config") if line.key in _SETTINGS]
    yield "config", os.fsencode("".join(f"{line.header}\n{line.text.rstrip()}\n" for line in settings))
    own = [name for name in os.listdir(found.git_dir) if name in ("HEAD", "index") or name.startswith("sharedindex.")]
    paths = {name: f"{found.git_dir}/{name}" for name in own}
    paths |= {name: f"{found.common_dir}/{name}" for name in ("packed-refs", "shallow", "info/exclude")}
    for top in "reftable", "refs/heads", "refs/tags", "refs/remotes":
        for folder, _, names in os.walk(f"{found.common_dir}/{top}"):
            paths |= {f"{folder[len(found.common_dir) + 1 :]}/{name}": f"{folder}/{name}" for name in names}
    for name, path in paths.items():
        # A link could lead to any file of the user's.
        if data := disk.read_unlinked(path, _MAX_GIT_FILE_BYTES):
            yield name, data
