"""Skills' files: kept on the worker by digest, and shown to a session's tools while the skill is active.

A version is fetched on first use, and each fetch removes any that have been unused for a week. A file that starts with
`#!` is executable. A background command keeps the folders that it started with.
"""

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from terret.agent_runtime.advisers import ask
from terret.agent_runtime.skills.audience import audience
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within
from terret.v1.skill_disclosure_pb2 import FetchBundleRequest, FetchBundleResponse
from terret.v1.skill_parts_pb2 import SkillFile, SkillRef

_IN_SANDBOX = "/run/skills"
_UNUSED_SECONDS = 7 * 24 * 3600


def _stored(skill: SkillRef) -> Path:
    """Among Terret's own files, which no tool can reach in any other way."""
    return paths.home().resolve() / "bundles" / skill.digest


def folder_for(skill: SkillRef, sandboxed: bool) -> str:
    """Where the model is told that the files are. With no sandbox, nothing can be mounted."""
    if not sandboxed:
        return str(_stored(skill))
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", skill.name)[:64]
    if name != skill.name:
        name += f".{hashlib.sha256(skill.name.encode()).hexdigest()[:8]}"
    return f"{_IN_SANDBOX}/{name}"


@dataclass(frozen=True)
class Bundle(Workspace):
    """One skill's files as a workspace of their own, for the tools that read."""

    folder: str = ""

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        return ()

    def find_repository(self) -> None:
        return None

    def absolute(self, path: str) -> str:
        given = os.path.normpath(super().absolute(path))
        return f"{self.root}{given.removeprefix(self.folder)}" if within(given, self.folder) else given

    def relative(self, real: str) -> str:
        return f"{self.folder}{real.removeprefix(str(self.root))}" if within(real, str(self.root)) else real


async def bundle_holding(turn: Turn, path: str) -> Bundle | None:
    """The active skill's files that this path is among, if it is."""
    path, workspace = os.path.normpath(path), turn.workspace
    for active in turn.view.skills.active.values():
        if active.folder and within(path, active.folder):
            root = await _fetched(turn, active.content.skill)
            return Bundle(
                root, workspace.environment, workspace.local_only, "", workspace.deadline, folder=active.folder
            )
    if within(path, _IN_SANDBOX) and not within(path, str(workspace.root)):
        folders = ", ".join(active.folder for active in turn.view.skills.active.values() if active.folder)
        raise TerretError(Kind.NOT_FOUND, f"Only active skills' files can be read. Their folders: {folders or 'none'}.")
    return None


async def mounts_for(turn: Turn, command: str) -> dict[str, str]:
    """The real place of each active skill's folder. A command that names none does without those that cannot be had."""
    mounts = {}
    for name, active in list(turn.view.skills.active.items()):
        if not active.folder:
            continue
        trouble = f"The files of the skill {name} cannot be fetched, so commands run without them."
        needed = active.folder in command
        if trouble in turn.view.run.notices and not needed and not _stored(active.content.skill).is_dir():
            continue
        try:
            mounts[active.folder] = str(await _fetched(turn, active.content.skill))
        except TerretError:
            if needed:
                raise
            await turn.writer.append(notice(trouble))
    return mounts


async def _fetched(turn: Turn, skill: SkillRef) -> Path:
    folder = _stored(skill)
    try:
        os.utime(folder)
    except FileNotFoundError:
        request = FetchBundleRequest(audience=audience(turn), skill=skill)
        try:
            bundle = await ask(turn, request, FetchBundleResponse, needed=True)
        except TerretError as error:
            raise TerretError(error.kind, f"The files of {skill.name} cannot be fetched. {error.message}") from None
        await asyncio.to_thread(_store, bundle.files, folder)
    return folder


def _store(files: Iterable[SkillFile], folder: Path) -> None:
    """The folder appears whole or not at all, whichever worker is first."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    for other in folder.parent.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other.rename(other.with_suffix(".old")), ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "files")
        draft.mkdir()
        for file in files:
            path = draft / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.data)
            # Archives and Windows lose the mode.
            path.chmod(0o555 if file.executable or file.data.startswith(b"#!") else 0o444)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
