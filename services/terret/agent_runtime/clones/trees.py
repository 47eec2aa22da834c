"""Merges two listings of files that come from one base. Ours is the workspace's, and theirs the clone's."""

import stat
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import NamedTuple

from terret.agent_runtime.clones import lines
from terret.agent_runtime.clones.contents import Contents, Files, covering, differences
from terret.agent_runtime.undo.ignores import with_parents
from terret.agent_runtime.undo.states import State, is_folder
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace.text import digest

# Ends the name of the workspace's version of a file that cannot have markers.
BESIDE = ".terret-workspace"
WITHHELD = b"The workspace has a file here that agents may not read.\n"
_EMPTY = digest(b"")


class Clash(NamedTuple):
    reason: str
    base: State | None
    ours: State | None
    theirs: State | None
    # The file with conflict markers, where it can have them.
    marked: State | None = None


@dataclass
class Merged:
    # What the workspace is to hold. Where there is a clash, it keeps its own.
    files: Files
    clashes: dict[str, Clash] = field(default_factory=dict)
    # The clone's changes that stay in it, with the reason.
    left: dict[str, str] = field(default_factory=dict)


def _is_file(state: State | None) -> bool:
    return state is not None and stat.S_ISREG(state.mode)


def merge_file(
    store: Store, base: State | None, ours: State | None, theirs: State | None, favour: lines.Side | None = None
) -> State | Clash | None:
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours

    def clash(reason: str) -> State | Clash | None:
        return (ours if favour == "ours" else theirs) if favour else Clash(reason, base, ours, theirs)

    if not (ours and theirs):
        if is_folder(base) and is_folder(ours or theirs):
            return None
        gone, changed = ("clone", "workspace") if ours else ("workspace", "clone")
        return clash(f"deleted in the {gone}, and changed in the {changed}")
    if stat.S_IFMT(ours.mode) != stat.S_IFMT(theirs.mode):
        return clash("a file, a folder or a link on one side, and not on the other")
    # Each permission bit goes the way of the side that changed it.
    was = base.mode if base and stat.S_IFMT(base.mode) == stat.S_IFMT(ours.mode) else ours.mode
    mode, old = was ^ ((was ^ ours.mode) | (was ^ theirs.mode)), base.digest if base else ""
    if old in (ours.digest, theirs.digest) or ours.digest == theirs.digest:
        return State(mode, theirs.digest if ours.digest == old else ours.digest)
    if not _is_file(ours):
        return clash("a link that both sides changed")
    texts = [store.get(old) if _is_file(base) else b"", store.get(ours.digest), store.get(theirs.digest)]
    if any(b"\0" in text for text in texts):
        return clash("a binary file that both sides changed")
    data, marked = lines.merge(texts[0], texts[1], texts[2], favour)
    state = State(mode, store.put(data))
    reason = "both sides changed the same lines" if base else "both sides created it"
    return Clash(reason, base, ours, theirs, state) if marked else state


def renames(base: Files, side: Files) -> dict[str, str]:
    """Files that were moved and not edited, where that is beyond doubt."""
    gone, new = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for path, before, after in differences(base, side):
        if (state := before or after) and _is_file(state) and not (before and after) and state.digest != _EMPTY:
            (gone if before else new)[state.digest].append(path)
    return {paths[0]: new[name][0] for name, paths in gone.items() if len(paths) == len(new[name]) == 1}


def _follow_renames(base: Files, mover: Files, other: Files, refused: Container[str] = ()) -> None:
    """Moves a file in the base and on the other side too, so that an edit made there lands at the new name."""
    for old, new in renames(base, mover).items():
        room = new not in other and all(is_folder(other[path]) for path in with_parents([new]) & other.keys())
        if room and new not in refused and _is_file(other.get(old)) and other[old] != base[old]:
            base[new], other[new] = base.pop(old), other.pop(old)


def merge(store: Store, base: Files, workspace: Contents, clone: Contents, refused: dict[str, str]) -> Merged:
    """`refused` has the paths that the clone may not change, with the reason."""
    base, ours, theirs = dict(base), dict(workspace.files), dict(clone.files)
    left, unseen = {}, set()
    for path, before, after in differences(base, theirs):
        if covering(clone.unread, path):
            why = ""
        elif path in refused:
            why = refused[path]
        elif place := covering(workspace.unread, path):
            why = f"in the workspace, {'it' if place == path else place} is {workspace.unread[place]}"
        else:
            continue
        if why and not is_folder(after or before):
            left[path] = why
        theirs.pop(path, None)
        theirs |= {path: before} if before else {}
    # A folder that was made only for what stays behind.
    for path in sorted((with_parents(left) & theirs.keys()) - base.keys() - ours.keys(), reverse=True):
        if is_folder(theirs[path]) and len(under(theirs, path, path)) == 1:
            del theirs[path]
    for path in base.keys() - ours.keys():
        if covering(workspace.unread, path):
            unseen.add(path)
            ours[path] = base[path]
    _follow_renames(base, ours, theirs, refused)
    _follow_renames(base, theirs, ours)

    merged = Merged(dict(ours), left=left)
    for path, before, after in differences(base, theirs):
        state = merge_file(store, before, ours.get(path), after)
        # Two builds do not make a third, and neither is worth stopping for.
        built = clone.ignored.get(path) and not is_folder(after) and state not in (after, ours.get(path))
        if built or (isinstance(state, Clash) and path in clone.ignored):
            left[path] = "ignored by git, and changed in the workspace too"
        elif isinstance(state, Clash):
            merged.clashes[path] = state
        elif state:
            merged.files[path] = state
        else:
            merged.files.pop(path, None)
    _mend_folders(merged, base, ours, theirs)
    merged.files = {path: state for path, state in merged.files.items() if path not in unseen}
    return merged


def _mend_folders(merged: Merged, base: Files, ours: Files, theirs: Files) -> None:
    """A folder that one side removed stays for what the other put in it, unless a file has taken its place."""
    swapped = {path for path, clash in merged.clashes.items() if is_folder(clash.ours) != is_folder(clash.theirs)}
    for path in [*merged.files, *merged.clashes]:
        while (path := path.rpartition("/")[0]) and not is_folder(merged.files.get(path)):
            if path in merged.files:
                swapped.add(path)
            else:
                merged.files[path] = next(filter(is_folder, (ours.get(path), theirs.get(path))), None) or base[path]
    if not swapped:
        return
    merged.files = {p: state for p, state in merged.files.items() if not covering(swapped, p)}
    merged.files |= {p: state for p, state in ours.items() if covering(swapped, p)}
    merged.clashes = {p: clash for p, clash in merged.clashes.items() if not covering(swapped, p)}
    for path in swapped:
        if not covering(swapped, path.rpartition("/")[0]):
            reason = "a folder on one side, and not on the other"
            merged.clashes[path] = Clash(reason, base.get(path), ours.get(path), theirs.get(path))


def under(files: Files, path: str, new_path: str) -> Files:
    """The file or the whole folder at `path`, as if it were at `new_path`."""
    return {new_path + p[len(path) :]: state for p, state in files.items() if p == path or p.startswith(f"{path}/")}


def for_clone(store: Store, merged: Merged, clone: Files, is_private: Callable[[str], bool]) -> Files:
    """What the clone is to hold: the merge, with its own side of each clash and the workspace's shown."""
    files = dict(merged.files)
    for path in merged.left:
        files.pop(path, None)
        files |= {path: clone[path]} if path in clone else {}
    for path, clash in merged.clashes.items():
        if clash.marked:
            files[path] = clash.marked
            continue
        gone = State(stat.S_IFREG | 0o644, store.put(b"The workspace has deleted this.\n"))
        beside = under(merged.files, path, path + BESIDE) or {path + BESIDE: gone}
        # Under another name, no rule or mask would hide it.
        for inner, state in under(merged.files, path, path).items():
            if _is_file(state) and is_private(inner):
                beside[path + BESIDE + inner[len(path) :]] = State(state.mode, store.put(WITHHELD))
        for inner in under(merged.files, path, path):
            del files[inner]
        files |= beside | (under(clone, path, path) if is_folder(clash.theirs) else {})
        files |= {path: clash.theirs} if clash.theirs else {}
    for path in merged.left.keys() & files.keys():
        while (path := path.rpartition("/")[0]) and path not in files:
            files[path] = clone[path]
    return files
