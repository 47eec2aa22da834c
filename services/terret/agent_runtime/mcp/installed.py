"""What else a workspace could make a server run, beyond the programs that its command names.

That matters for a server with the network or a secret, since it has what the model's own commands do not.

Such a server's trust also covers `node_modules` and Python environments, which modules lie beside its script, and all
the code in its folder where it runs the project itself. A plugin, a path in the entry's `env` and a package that is
linked from the workspace are not covered.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from terret.agent_runtime.mcp.config import Server
from terret.agent_runtime.trust import CODE
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.secrets import within, within_any

# Unless they are given a file, these run the project itself.
_RUNNERS = ("uv", "poetry", "npm", "pnpm", "yarn", "bun", "deno", "make", "cargo", "go")
# These change as programs run, and a server is not loaded from them.
_CACHES = ("__pycache__", ".cache", ".vite", ".vite-temp", ".lock", ".git")
_MODULES = (".py", ".pyc", ".so")


def holds_packages(folder: str) -> bool:
    marks = (f"{folder}/{name}" for name in ("pyvenv.cfg", "conda-meta"))
    return os.path.basename(folder) == "node_modules" or any(map(os.path.lexists, marks))


def stamp(workspace: Workspace, servers: Sequence[Server], programs: Iterable[str]) -> str:
    """Packages are too large to read at each call, so they count by their change times, which cannot be set back."""
    root, facts = str(workspace.root), set[str]()
    starts = [os.path.normpath(workspace.own_name(os.path.join(root, server.cwd))) for server in servers]
    beside = {os.path.dirname(f"{root}/{path}"): path for path in sorted(programs, key=lambda p: p.endswith(".py"))}
    packages = {
        path
        for folder in {above for each in (root, *starts, *beside) for above in _up_to(root, each)}
        for name in _names(folder)
        if holds_packages(_source(workspace, path := f"{folder}/{name}"))
    }
    for folder in packages:
        for path, status in _files(_source(workspace, folder)):
            facts.add(f"{folder[len(root) :]}{path} {status.st_size} {status.st_ctime_ns}")
    # Python looks in these first, so a new module there takes the place of any other.
    searched = {folder for folder, path in beside.items() if path.endswith(".py") and not within_any(folder, packages)}
    for server, start in zip(servers, starts, strict=True):
        if not within(start, root):
            continue
        if {"-m", "-c"} & set(server.argv):
            searched.add(start)
        if _runs_project(server, packages):
            facts |= {f"{path[len(root) :]} {_digest(path)}" for path in _code_in(start)}
    facts |= {path[len(root) :] for folder in searched for path in _modules_in(folder)}
    return hashlib.sha256(os.fsencode("\0".join(sorted(facts)))).hexdigest()


def _runs_project(server: Server, packages: Iterable[str]) -> bool:
    name = os.path.basename(server.argv[0])
    # A command in an environment may lead to the project, which is usually installed there as a link.
    entry_point = not name.startswith("python") and any(os.path.lexists(f"{each}/bin/{name}") for each in packages)
    return (name in _RUNNERS or entry_point) and not any(map(CODE.search, server.argv))


def _source(workspace: Workspace, path: str) -> str:
    """A clone's commands see the original's packages."""
    original, relative = workspace.original, path[len(str(workspace.root)) + 1 :]
    lent = original and any(within(relative, each) for each in original.borrowed)
    return f"{original.root}/{relative}" if original and lent else path


def _up_to(root: str, folder: str) -> Iterator[str]:
    while within(folder, root):
        yield folder
        folder = os.path.dirname(folder)


def _names(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _files(top: str) -> Iterator[tuple[str, os.stat_result]]:
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if name not in _CACHES]
        for name in (*names, *(name for name in inner if os.path.islink(f"{folder}/{name}"))):
            with suppress(OSError):
                if name not in _CACHES:
                    yield f"{folder[len(top) :]}/{name}", os.lstat(f"{folder}/{name}")


def _code_in(top: str) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if name not in _CACHES and not holds_packages(f"{folder}/{name}")]
        yield from (f"{folder}/{name}" for name in names if CODE.search(name) or name.endswith(".rs"))


def _digest(path: str) -> str:
    with suppress(OSError):
        if os.path.islink(path):
            return os.readlink(path)
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() if os.path.isfile(path) else ""
    return ""


def _modules_in(folder: str) -> Iterator[str]:
    for name in _names(folder):
        path = f"{folder}/{name}"
        if name.endswith(_MODULES) or any(os.path.lexists(f"{path}/__init__{end}") for end in _MODULES):
            yield path
