"""Which files a task touches, and whether two tasks share any."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from terret.agent_runtime.claims.paths import normal
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within

MAX_DECLARED = 200
_MAX_WORDS = 500
_WORD = re.compile(r"[\w.+/-]{1,300}")
_HAS_EXTENSION = re.compile(r"\w\.\w+$")


def declared(paths: Sequence[str], root: str) -> list[str]:
    if len(paths) > MAX_DECLARED:
        raise TerretError(Kind.TOO_LARGE, f"A task declares at most {MAX_DECLARED} files. Name their folders instead.")
    found = set()
    for given in paths:
        if not given.strip():
            raise TerretError(Kind.INVALID, "The path of one of its files is empty.")
        path = normal(Path(root), given.strip()) or "."
        if "*" in path:
            raise TerretError(Kind.INVALID, f"{given[:200]} is a pattern. Name files, or the folder that holds them.")
        found.add(path)
    return sorted(found)


def named_in(prompt: str, root: str) -> list[str]:
    """Files that exist, and new ones in a folder that does. A folder would have most tasks wait for each other."""
    words = dict.fromkeys(word.rstrip(".") for word in _WORD.findall(prompt))
    found = set()
    for word in islice((word for word in words if "/" in word or "." in word or word.endswith("file")), _MAX_WORDS):
        real = os.path.realpath(os.path.join(root, word))
        is_new = "/" in word and _HAS_EXTENSION.search(word) and not os.path.exists(real)
        if within(real, root) and (os.path.isfile(real) or (is_new and os.path.isdir(os.path.dirname(real)))):
            found.add(os.path.relpath(real, root))
    return sorted(found)


def _folders(path: str) -> Iterator[str]:
    while path not in (".", "/"):
        yield (path := posixpath.dirname(path) or ".")


class Taken:
    """The paths of one workspace that tasks have, or are next in line for."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        # The folders above them.
        self._above: dict[str, str] = {}

    def add(self, holder: str, paths: Iterable[str]) -> None:
        for path in paths:
            self._paths.setdefault(path, holder)
            for folder in _folders(path):
                self._above.setdefault(folder, holder)

    def clash(self, paths: Iterable[str]) -> tuple[str, str] | None:
        """One of these paths that is, holds or lies in a taken one, and who has that."""
        for path in paths:
            holders = self._above.get(path), *(self._paths.get(each) for each in (path, *_folders(path)))
            if holder := next(filter(None, holders), None):
                return path, holder
        return None
