"""Changes as a person reads them."""

import os
import stat
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from terret.agent_runtime.tools.diffing import unified_diff
from terret.agent_runtime.undo.states import Change
from terret.agent_runtime.undo.store import Damaged, Store
from terret.agent_runtime.workspace.text import decode, printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import TerretError
from terret.v1 import undo_pb2 as pb

MAX_SHOWN_BYTES = 4 << 20
_PAGE_CHARACTERS = 4 << 20
_PAGE_SECONDS = 4
_TYPES = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


def file_change(change: Change) -> pb.FileChange:
    kind = pb.CHANGE_KIND_MODIFIED if change.after else pb.CHANGE_KIND_DELETED
    return pb.FileChange(path=change.name, kind=kind if change.before else pb.CHANGE_KIND_CREATED)


def secret_test(workspace: Workspace, store: Store, changes: Sequence[Change]) -> Callable[[Change], bool]:
    """Says of one of these changes whether its content must not be shown."""
    # By content, so that a secret file that was copied or renamed stays hidden.
    hidden = {
        state.digest
        for change in changes
        if secrets.may_be_secret(os.path.basename(change.path)) and _is_secret(workspace, store, change)
        for state in (change.before, change.after)
        if state and state.digest and store.size(state.digest) > 0
    }

    def test(change: Change) -> bool:
        copied = any(state.digest in hidden for state in (change.before, change.after) if state)
        return copied or _is_secret(workspace, store, change)

    return test


def page(workspace: Workspace, store: Store, changes: Sequence[Change], offset: int, only_stat: bool) -> pb.Diff:
    give_up, size, shown = time.monotonic() + _PAGE_SECONDS, 0, pb.Diff()
    is_secret = secret_test(workspace, store, changes)
    for index in range(offset, len(changes)):
        if index > offset and (size > _PAGE_CHARACTERS or time.monotonic() > give_up):
            shown.next_offset = index
            break
        change, file = changes[index], file_change(changes[index])
        diff, note = _content_change(store, change, is_secret)
        lines = diff.split("\n")[2:]
        file.added_lines, file.removed_lines = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        file.diff = "" if only_stat else diff
        file.note = ", ".join(filter(None, [_mode_change(change), note]))
        size += len(file.diff) + len(file.path)
        shown.files.append(file)
    return shown


def _mode_change(change: Change) -> str:
    old, new = (state and _TYPES[stat.S_IFMT(state.mode)] for state in (change.before, change.after))
    if not (change.before and change.after) or old == new == "link":
        return "link" if "link" in (old, new) else ""
    if old != new:
        return f"{old} to {new}"
    modes = [stat.S_IMODE(state.mode) for state in (change.before, change.after)]
    return "mode {:o} to {:o}".format(*modes) if modes[0] != modes[1] else ""


def _is_secret(workspace: Workspace, store: Store, change: Change) -> bool:
    """Both versions are judged, since the file itself may be gone."""
    if workspace.is_secret(f"{workspace.root}/{change.path}") or secrets.has_secret_name(os.path.basename(change.path)):
        return True
    with suppress(TerretError):
        if workspace.locate(f"./{change.path}").secret:
            return True
    digests = (state.digest for state in (change.before, change.after) if state and state.digest)
    try:
        return secrets.may_be_secret(os.path.basename(change.path)) and any(
            secrets.holds_credential(store.get(digest)) for digest in digests
        )
    except Damaged:
        return True


def _content_change(store: Store, change: Change, is_secret: Callable[[Change], bool]) -> tuple[str, str]:
    """The diff, or a note that says why there is none."""
    old, new = (state.digest if state else "" for state in (change.before, change.after))
    if old == new:
        return "", ""
    if is_secret(change):
        return "", "may hold secrets, so it is not shown"
    if any(store.size(digest) > MAX_SHOWN_BYTES for digest in (old, new) if digest):
        return "", f"over {MAX_SHOWN_BYTES >> 20} MiB, so it is not shown"
    try:
        before, after = (decode(store.get(digest), change.path).text if digest else None for digest in (old, new))
    except TerretError:
        return "", "binary"
    except Damaged as error:
        return "", str(error.strerror)
    if (before or "") == (after or ""):
        return "", "only its encoding changed" if old and new else "empty"
    name = printable(change.path).replace("\n", "\\n")
    diff = unified_diff(name, before, after or "", limit=sys.maxsize)
    return diff if new else diff.replace(f"\n+++ b/{name}\n", "\n+++ /dev/null\n", 1), ""
