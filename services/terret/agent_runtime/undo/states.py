"""What is at a path, and how that changed."""

import json
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from terret.agent_runtime.workspace.text import printable


class State(NamedTuple):
    # The type and the permission bits.
    mode: int
    # Of a file's content or a link's target. A folder has none.
    digest: str = ""


class Change(NamedTuple):
    """`path` is relative to the workspace, and None stands for nothing there."""

    path: str
    before: State | None
    after: State | None

    def inverted(self) -> "Change":
        return Change(self.path, self.after, self.before)

    @property
    def of_folder(self) -> bool:
        return all(is_folder(state) for state in (self.before, self.after) if state)

    @property
    def name(self) -> str:
        return printable(self.path) + "/" * self.of_folder


def is_folder(state: State | None) -> bool:
    return state is not None and stat.S_ISDIR(state.mode)


def kept_mode(mode: int) -> int:
    """A restored file may get another owner, so it never gets the set-id bits."""
    return mode if stat.S_ISDIR(mode) else mode & ~(stat.S_ISUID | stat.S_ISGID)


def worth_listing(changes: Sequence[Change]) -> list[Change]:
    """Leaves out the folders that only came or went with what is in them."""
    parents = {change.path.rpartition("/")[0] for change in changes}
    return [c for c in changes if not (c.of_folder and c.path in parents and None in (c.before, c.after))]


def pack(changes: Iterable[Change]) -> bytes:
    # The standard module keeps the lone surrogates that stand for a name's odd bytes.
    return json.dumps(list(changes), separators=(",", ":")).encode()


def unpack(data: bytes) -> list[Change]:
    return [Change(path, old and State(*old), new and State(*new)) for path, old, new in json.loads(data)]


def merged(changes: Iterable[Change]) -> list[Change]:
    """Joins each path's changes, which are in order, except across something else's change between two of them."""
    chains: dict[str, list[Change]] = {}
    for change in changes:
        chain = chains.setdefault(change.path, [])
        if chain and chain[-1].after == change.before:
            change = change._replace(before=chain.pop().before)
        if change.before != change.after:
            chain.append(change)
    return [change for path in sorted(chains) for change in chains[path]]
