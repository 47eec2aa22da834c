"""The files that git would not ignore, and a fuzzy search among them."""

import asyncio
import heapq
import re
from dataclasses import dataclass

from terret.agent_runtime.tools.search import is_visible, listed_paths, ripgrep
from terret.agent_runtime.undo.ignores import BYPRODUCTS
from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.v1.files_pb2 import FoundFiles

MAX_QUERY_CHARACTERS = 300
# The letters of one search share a listing.
_FRESH_SECONDS = 3


async def project_files(workspace: Workspace) -> tuple[list[str], bool]:
    """Real paths, and whether there were too many to list."""
    options = ["--files", *(f"--glob=!{name}/" for name in BYPRODUCTS)]
    done = await ripgrep(workspace, options, workspace.locate("."), include_ignored=False)
    paths = await asyncio.to_thread(lambda: [path for path in listed_paths(done) if is_visible(workspace, path)])
    return paths, bool(done.output.lost)


@dataclass(frozen=True)
class Listing:
    # Each path, in lower case and as it is.
    paths: list[tuple[str, str]]
    cut: bool

    def search(self, query: str, limit: int) -> FoundFiles:
        words, left = list(dict.fromkeys(query.lower().removeprefix("./").split())), self.paths
        patterns = [_in_order(word) for word in words]
        for pattern in patterns:
            left = [pair for pair in left if pattern.match(pair[0])]

        def rank(pair: tuple[str, str]) -> tuple[int, int, str]:
            path = pair[0]
            distance = sum(_distance(word, pattern, path) for word, pattern in zip(words, patterns, strict=True))
            return distance, len(path) if words else path.count("/"), path

        best = [path for _, path in heapq.nsmallest(limit, left, key=rank)]
        note = f"Only {len(self.paths):,} of the workspace's files were searched." if self.cut else ""
        return FoundFiles(paths=best, more=len(left) - len(best), note=note)


def _in_order(word: str) -> re.Pattern[str]:
    """It never goes back, so its time is linear in the path's length."""
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, word)))


def _distance(word: str, pattern: re.Pattern[str], path: str) -> int:
    """The name counts for more than its folders, and letters together for more than letters apart."""
    name = path[path.rfind("/") + 1 :]
    if word in (path, name, name.partition(".")[0]):
        return 0
    if word in name:
        return 1 if name.startswith(word) else 2
    if word in path:
        return 3
    return 4 if pattern.match(name) else 5


class Finder:
    def __init__(self) -> None:
        self._listings: dict[object, asyncio.Task[Listing]] = {}

    async def find(self, workspace: Workspace, query: str, limit: int) -> FoundFiles:
        if len(query) > MAX_QUERY_CHARACTERS:
            raise TerretError(Kind.INVALID, f"A query is at most {MAX_QUERY_CHARACTERS} characters.")
        key = workspace.root, workspace.homes, *current_limits().unreadable
        if key not in self._listings:
            self._listings[key] = asyncio.create_task(self._list(workspace, key))
        # Typing another letter cancels the request, but not the listing.
        listing = await asyncio.shield(self._listings[key])
        return await asyncio.to_thread(listing.search, query, limit)

    async def _list(self, workspace: Workspace, key: object) -> Listing:
        kept_for = 0
        try:
            paths, cut = await project_files(workspace)
            listing = await asyncio.to_thread(_without_secrets, workspace, paths, cut)
            kept_for = _FRESH_SECONDS
            return listing
        finally:
            asyncio.get_running_loop().call_later(kept_for, self._listings.pop, key)


def _without_secrets(workspace: Workspace, paths: list[str], cut: bool) -> Listing:
    # Only a secret's name, or a dot folder on the way, calls for a closer look.
    doubtful = set(secrets.worth_checking({path.rpartition("/")[2] for path in paths}))
    start, in_home = len(str(workspace.root)), any(secrets.within(h, str(workspace.root)) for h in workspace.homes)
    shown = [
        workspace.relative(path)
        for path in paths
        if not ((in_home or "/." in path[start:] or path.rpartition("/")[2] in doubtful) and workspace.is_secret(path))
    ]
    return Listing([(path.lower(), path) for path in shown], cut)
