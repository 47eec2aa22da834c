"""Works out the sandbox for one program: which folders it has, and what in them is masked or read-only."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.workspace import repository, toolchain
from terret.agent_runtime.workspace.layout import MAX_MOUNTS, Layout
from terret.agent_runtime.workspace.limits import Limits, current_limits
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.repository import Repository
from terret.agent_runtime.workspace.survey import Survey, survey_before
from terret.agent_runtime.workspace.workspace import Original, Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rules_file import RULES_FILE
from terret.foundation.secrets import within, within_any

# A comment in most formats, so that a program which loads the file finds it empty.
MASK = "# Terret masks this file, which may hold secrets. To use it, name it in the shell tool's read_paths.\n"
WITHHELD = "# Terret masks this file, which the user's rules keep from being read.\n"


@dataclass(frozen=True)
class Enclosure:
    layout: Layout
    survey: Survey
    # The folders that the program can change.
    writable: list[str]
    repositories: list[Repository]
    outposts: list[str]
    masked: list[str]


def enclose(workspace: Workspace, reach: Reach, scratch: Path, tools: bool, stopped: Callable[[], bool]) -> Enclosure:
    """`scratch` is a folder for the files that stand in for others. `tools` adds the user's toolchain."""
    limits = current_limits()
    trees = _within_limits(workspace, _trees(workspace, reach), limits)
    survey = survey_before(workspace, trees, stopped, limits)
    # A link with a secret's name must not get a system program masked.
    survey.masked_files = {path for path in survey.masked_files if within_any(path, trees)}
    layout = Layout()
    home = os.path.realpath(workspace.home)
    if home != "/" and not within_any(home, trees) and (os.path.isdir(home) or not layout.shows(home)):
        layout.empty(home)
    for tree, writable in trees.items():
        layout.bind(tree, writable=writable)
    _freeze(workspace, layout, survey)
    layout.place(str(scratch), "/run/terret")
    if reach.network and os.path.exists("/etc/resolv.conf"):
        layout.bind("/etc/resolv.conf")

    own = workspace.find_repository()
    repositories = [found for found in dict.fromkeys([own, *survey.repositories()]) if found]
    repositories = [found for found in repositories if layout.shows(found.git_dir) and layout.shows(found.common_dir)]
    outposts = [] if reach.git_write else [path for found in repositories for path in repository.outposts(found)]
    outposts = [path for path in outposts if not within(str(workspace.root), path)]
    if own in repositories:
        layout.add_missing(_files_above(workspace, own))
    if not reach.git_write:
        _protect_git(layout, survey, outposts)
    opened = ({*reach.read_paths, *reach.write_paths} & trees.keys()) - survey.withheld
    masked = _mask_folders(workspace, layout, survey, opened)
    credentials = _add_toolchain(workspace, layout, survey, reach.network) if tools else []
    masked += _mask_folders(workspace, layout, Survey(), opened)
    masked += _mask_files(layout, survey, credentials, opened, scratch)
    masked += _withhold_files(layout, survey, scratch)
    if tools:
        _withhold_history(layout, survey, repositories)
    for folder, real in reach.bundles:
        layout.place(real, folder)
    workspace.remembered["masked"] = masked
    layout.link(toolchain.links_along(workspace.home))
    for path in (*trees, *workspace.homes):
        if layout.shows(path):
            layout.pin(f"{path}/.")
    if original := workspace.original:
        _stand_in(layout, str(workspace.root), original, trees)
    layout.untrusted = workspace.untrusted
    return Enclosure(layout, survey, [tree for tree in trees if trees[tree]], repositories, outposts, masked)


def _stand_in(layout: Layout, root: str, original: Original, trees: dict[str, bool]) -> None:
    """Scripts, virtual environments and the session's history name the original's path, so the copy is there too."""
    layout.mirror(root, original.root, [tree for tree in trees if within(tree, original.root)])
    objects = f"{root}/.git/objects"
    if layout.shows(objects) and _is_plain(objects) and _is_plain(original.git_objects):
        layout.place(original.git_objects, original.alternate or objects)


def _is_plain(path: str) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == path


def _trees(workspace: Workspace, reach: Reach) -> dict[str, bool]:
    """The user's own files and folders in the sandbox, each with whether it is writable."""
    root = str(workspace.root)
    trees = dict.fromkeys(reach.read_paths, False) | {root: reach.writable}
    if original := workspace.original:
        places = ((f"{original.root}/{path}", f"{root}/{path}") for path in original.borrowed)
        trees |= {theirs: False for theirs, ours in places if _is_plain(theirs) and _is_plain(ours)}
    found = workspace.find_repository()
    if found and repository.is_genuine(found) and not workspace.is_hidden(found.common_dir):
        if reach.git_write:
            # A checkout or a hook needs all of the work tree.
            trees[found.top] = True
        if not within(found.common_dir, found.top if reach.git_write else root):
            trees[found.common_dir] = reach.git_write
    return trees | dict.fromkeys(reach.write_paths, True)


def _within_limits(workspace: Workspace, trees: dict[str, bool], limits: Limits) -> dict[str, bool]:
    """Asking for a path by name does not get past a rule."""
    return {
        tree: writable and not limits.freezes(workspace, tree, folder=os.path.isdir(tree))
        for tree, writable in trees.items()
        if not limits.hides(workspace, tree, folder=os.path.isdir(tree))
    }


def _freeze(workspace: Workspace, layout: Layout, survey: Survey) -> None:
    """Comes before all other pins, since a pin inside a read-only folder would make part of it writable."""
    rules = f"{workspace.root}/{RULES_FILE}"
    frozen = survey.frozen | (
        {os.path.dirname(rules)} if os.path.isfile(rules) and os.path.realpath(rules) == rules else set()
    )
    frozen = set(filter(layout.lets_change, frozen))
    if len(frozen) + len(survey.withheld) > MAX_MOUNTS // 2:
        raise TerretError(
            Kind.TOO_LARGE,
            f"The user's path rules match over {MAX_MOUNTS // 2:,} separate files, too many to close to a program. "
            "The user can name their folders in the rules instead.",
        )
    for path in sorted(frozen | survey.withheld):
        layout.pin(path)
        if path in frozen and layout.lets_change(path):
            layout.bind(path)


def _withhold_files(layout: Layout, survey: Survey, scratch: Path) -> list[str]:
    files = [path for path in survey.withheld - survey.masked_folders.keys() if layout.shows(os.path.dirname(path))]
    if files:
        (scratch / "withheld").write_text(WITHHELD)
    for path in files:
        layout.place(str(scratch / "withheld"), path)
    return files


def _withhold_history(layout: Layout, survey: Survey, repositories: list[Repository]) -> None:
    """Git's objects hold a copy of each tracked file, which any program could unpack."""
    for found in repositories:
        paths = [path for path in survey.withheld if within(path, found.top)]
        if paths and layout.shows(objects := f"{found.common_dir}/objects") and _may_track(found, paths):
            layout.empty(objects, writable=False)


def _may_track(found: Repository, paths: list[str]) -> bool:
    """An index holds each path whole, unless it is compressed (version 4) or split."""
    index = secrets.peek(f"{found.git_dir}/index", -1)
    if index[7:8] == b"\x04" or (b"link\0" in index and any(Path(found.git_dir).glob("sharedindex.*"))):
        return True
    names = (os.fsencode(path[len(found.top) + 1 :]) + (b"/" if os.path.isdir(path) else b"\0") for path in paths)
    return any(name in index for name in names)


def _files_above(workspace: Workspace, own: Repository) -> list[str]:
    """What git needs from the folders between the top of the work tree and the workspace."""
    folders = [folder for folder in repository.ancestors(str(workspace.root.parent)) if within(folder, own.top)]
    files = (f"{folder}/{name}" for folder in folders for name in (".git", ".gitignore", ".gitattributes"))
    return [file for file in files if os.path.isfile(file) and not os.path.islink(file)]


def _protect_git(layout: Layout, survey: Survey, outposts: list[str]) -> None:
    for path in sorted([*survey.git_dirs, *survey.git_pointers, *outposts]):
        if layout.lets_change(path) and os.path.exists(path) and not os.path.islink(path):
            if path in outposts:
                layout.pin(path)
            layout.bind(path)


def _mask_folders(workspace: Workspace, layout: Layout, survey: Survey, opened: set[str]) -> list[str]:
    masked = []
    for folder in sorted({*survey.masked_folders, *workspace.hidden} - opened):
        if layout.shows(folder) and os.path.isdir(folder):
            if folder in workspace.hidden:
                layout.pin(folder)
            # Programs expect to write to ~/.cache and its like.
            layout.empty(folder, writable=os.path.dirname(folder) in workspace.homes and folder not in workspace.hidden)
            masked.append(folder)
    return masked


def _add_toolchain(workspace: Workspace, layout: Layout, survey: Survey, network: bool) -> list[str]:
    """Gives the credential files that came with it."""
    if (key := ("toolchain", network)) not in workspace.remembered:
        workspace.remembered[key] = toolchain.find_toolchain(workspace, network=network)
    users: toolchain.Toolchain = workspace.remembered[key]
    projects = toolchain.Toolchain(workspace)
    # What a guest's files name must not decide what else of the machine they see.
    for folder in [] if workspace.guest else survey.virtual_environments:
        projects.add_base_python(folder)
    paths = [path for path in users.paths | projects.paths if os.path.exists(path) and os.path.realpath(path) == path]
    layout.add_missing(paths)
    layout.link(users.links | projects.links)
    stores = (workspace.environment.get(name, "") for name in ("CARGO_HOME", "GEM_HOME"))
    return toolchain.credential_files([*paths, "/usr/local", *filter(os.path.isabs, stores)])


def _mask_files(layout: Layout, survey: Survey, credentials: list[str], opened: set[str], scratch: Path) -> list[str]:
    masked = [path for path in {*survey.masked_files, *credentials} - opened if layout.shows(path)]
    (scratch / "mask").write_text(MASK)
    for path in masked:
        layout.place(str(scratch / "mask"), path)
    configs = (f"{git_dir}/{name}" for git_dir in survey.git_dirs for name in repository.CONFIG_FILES)
    for number, file in enumerate(configs):
        cleaned = repository.without_credentials(file) if file not in opened else None
        if cleaned is not None and layout.shows(real := os.path.realpath(file)):
            (scratch / f"config-{number}").write_bytes(cleaned)
            layout.place(str(scratch / f"config-{number}"), real)
    return masked
