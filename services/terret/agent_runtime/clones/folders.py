"""A clone's folder holds its files under `files`, and beside them what no agent may reach."""

import os
from collections.abc import Sequence
from pathlib import Path

from terret.agent_runtime.workspace.workspace import Original
from terret.foundation import paths


def clones_folder() -> Path:
    return Path(os.path.realpath(paths.home()), "clones")


def folder_of(clone_id: str) -> Path:
    return clones_folder() / clone_id


def as_cloned(clone_id: str, workspace: str, borrowed: Sequence[str], git_objects: str) -> tuple[Path, Original]:
    """The clone's root, and what it stands for."""
    folder = folder_of(clone_id)
    original = Original(workspace, tuple(borrowed), git_objects, alternate=str(folder / "objects"))
    return folder / "files" / os.path.basename(workspace), original


def note_written(clone_id: str, path: str) -> None:
    """What a file tool writes is meant, so it is merged like any other file even where git ignores it."""
    with (folder_of(clone_id) / "written").open("ab") as file:
        file.write(os.fsencode(path) + b"\0")


def written_in(clone_id: str) -> tuple[str, ...]:
    try:
        return tuple({*os.fsdecode((folder_of(clone_id) / "written").read_bytes()).split("\0")} - {""})
    except FileNotFoundError:
        return ()
