"""Finds skills' folders on disk and reads them, for the command and for a workspace.

Within one tree, a name that repeats goes to the shallowest folder, and then to the first in alphabetical order. A skill
within a skill is one of its own, unless it is under one of `_RESOURCES`. Files that usually hold secrets, links that
lead out of the folder and installed packages are left out with a note, and `.git`, caches and editors' backups without
one.
"""

import hashlib
import os
import re
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST, MAX_BYTES, MAX_FILES, MAX_MANIFEST_BYTES, MAX_PATH_BYTES
from terret.foundation.skill_text import manifest_text
from terret.v1.skill_parts_pb2 import SkillFolder

MAX_DEPTH = 12
_BATCH_FOLDERS = 250
_BATCH_BYTES = 4 << 20
# What tools leave behind. It is no part of a skill, so leaving it out needs no word.
_LITTER = re.compile(r"\.git|\.hg|\.svn|__pycache__|__MACOSX|\.DS_Store|Thumbs\.db|\._.*|\..*\.sw[op]|\.#.*|.*~", re.I)
_INSTALLED = ("node_modules", ".venv")
# Under these, a SKILL.md is an example that its skill carries, and not a skill of its own.
_RESOURCES = ("scripts", "references", "assets", "templates", "examples")
_UNFIT = re.compile(r"[\x00-\x1f\\\ud800-\udfff]")
# A file that changed this recently may change again without its times showing it.
_SETTLING_NS = 2 * 10**9

# Takes a path with no link in it. May raise OSError or TerretError.
Read = Callable[[str], bytes]


class _File(NamedTuple):
    path: str
    real: str
    status: os.stat_result


@dataclass
class Found:
    """A skill's folder, looked over but not read."""

    source: str
    # SKILL.md comes first.
    files: list[_File] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str = ""

    def stamp(self) -> str:
        marks = [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for path, _, s in self.files]
        now = time.time_ns()
        unsettled = any(abs(now - file.status.st_ctime_ns) < _SETTLING_NS for file in self.files)
        return hashlib.sha256(repr((marks, self.notes, self.problem, now * unsettled)).encode()).hexdigest()[:24]

    def read(self, read: Read) -> SkillFolder:
        folder = SkillFolder(source=self.source, notes=self.notes, problem=self.problem, stamp=self.stamp())
        for file in [] if self.problem else self.files:
            try:
                folder.files.add(path=file.path, data=read(file.real), executable=bool(file.status.st_mode & 0o100))
            except (OSError, TerretError) as error:
                cause = error.message if isinstance(error, TerretError) else f"{error.strerror}."
                if file is self.files[0]:
                    folder.problem = f"{file.path} cannot be read: {cause}"
                    break
                folder.notes.append(f"{file.path} was left out: {cause}")
        return folder


def read_file(real: str) -> bytes:
    return Path(real).read_bytes()


def batches(found: Iterable[Found], read: Read = read_file) -> Iterator[list[SkillFolder]]:
    """Each fits in a request."""
    batch: list[SkillFolder] = []
    size = 0
    for folder in (each.read(read) for each in found):
        if batch and (len(batch) == _BATCH_FOLDERS or size + folder.ByteSize() > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(folder)
        size += folder.ByteSize()
    if batch:
        yield batch


class Search:
    """Looks for skills in trees. No link is followed out of `bound`, and no folder is visited twice."""

    def __init__(self, bound: str, max_entries: int) -> None:
        self.found: list[Found] = []
        self._bound = bound
        self._max_entries, self._entries = max_entries, 0
        self._visited: set[str] = set()

    def tree(self, path: str, source: str) -> None:
        """The shallowest come first. A skill's source is `source` and then its path in the tree."""
        pending = deque([(path, _printable(source), 0)])
        while pending:
            path, source, depth = pending.popleft()
            real = os.path.realpath(path)
            if real in self._visited:
                continue
            self._visited.add(real)
            try:
                below = self._visit(real, source, depth)
            except OSError as error:
                self.found.append(Found(source, problem=f"It cannot be read: {error.strerror}."))
                continue
            parent = source if source.endswith(("/", "#")) else f"{source}/"
            pending += [(f"{real}/{name}", parent + _printable(name), depth + 1) for name in below]

    def file(self, path: str) -> None:
        """A Markdown file by itself may lie among anything, so it takes only the neighbours that it names."""
        parent, name = os.path.split(path)
        real = os.path.realpath(parent)
        text = ""
        # The library says why one that cannot be read is skipped.
        with open(path, "rb") as file, suppress(TerretError):
            text = manifest_text(file.read(MAX_MANIFEST_BYTES))
        named = {word.rstrip(".") for word in re.findall(r"[\w.\x80-\U0010ffff-]+", text)}
        others = [entry for entry in self._list(real) if entry.name != name and entry.name.lower() != MANIFEST.lower()]
        # A plain word, such as "notes", names a folder only with a slash after it.
        taken = [e for e in others if e.name in named and ("." in e.name or f"{e.name}/" in text)]
        skill = Found(_printable(parent if name.lower() == MANIFEST.lower() else os.path.splitext(path)[0]))
        skill.files.append(_File(MANIFEST, os.path.realpath(path), os.stat(path)))
        if left := len(others) - len(taken):
            skill.notes.append(f"What it does not name was left out ({left:,} beside it). Add its folder for all.")
        self._gather(skill, real, taken)

    def _visit(self, real: str, source: str, depth: int) -> list[str]:
        """Gives the folders below that may hold more skills."""
        if not secrets.within(real, self._bound):
            self.found.append(Found(source, problem="It is a link that leads out of the folder, so it was not read."))
            return []
        if depth > MAX_DEPTH or len(source.encode()) > MAX_PATH_BYTES:
            self.found.append(Found(source[:250], problem="It lies too deep, so it was not searched."))
            return []
        entries = self._list(real)
        if manifest := _manifest(entries):
            skill = Found(source)
            self._take(skill, manifest, manifest.name, self._bound)
            if not skill.files:
                self.found.append(Found(source, problem=skill.notes[0]))
                return []
            return self._gather(skill, real, [entry for entry in entries if entry is not manifest])
        folders = (entry.name for entry in entries if os.path.isdir(entry))
        return [name for name in folders if name not in _INSTALLED and name.lower() not in secrets.SECRET_FOLDERS]

    def _list(self, real: str) -> list[os.DirEntry[str]]:
        entries = []
        with os.scandir(real) as listing:
            for entry in listing:
                self._entries += 1
                if self._entries > self._max_entries:
                    message = f"There are over {self._max_entries:,} files and folders to search for skills."
                    raise TerretError(Kind.TOO_LARGE, message)
                if not _LITTER.fullmatch(entry.name):
                    entries.append(entry)
        return sorted(entries, key=lambda entry: entry.name)

    def _gather(self, skill: Found, top: str, entries: list[os.DirEntry[str]]) -> list[str]:
        """Adds the skill with its other files, and gives the paths of the skills that lie within it."""
        nested = []
        pending = deque((entry, entry.name) for entry in entries)
        while pending:
            entry, path = pending.popleft()
            if not os.path.isdir(entry):
                self._take(skill, entry, path, top)
            elif reason := _why_not_folder(entry, path, top):
                skill.notes.append(f"{_printable(path)}/ was left out: {reason}.")
            else:
                try:
                    below = self._list(os.path.realpath(entry))
                except OSError as error:
                    skill.notes.append(f"{path}/ was left out: {error.strerror}.")
                    continue
                if _manifest(below) and path.split("/")[0].lower() not in _RESOURCES:
                    nested.append(path)
                else:
                    pending += [(inner, f"{path}/{inner.name}") for inner in below]
        _fit(skill)
        self.found.append(skill)
        return nested

    def _take(self, skill: Found, entry: os.DirEntry[str], path: str, bound: str) -> None:
        real = os.path.realpath(entry) if entry.is_symlink() else entry.path
        if not secrets.within(real, bound):
            reason = "it is a link that leads out of the folder"
        elif _UNFIT.search(path) or len(path.encode()) > MAX_PATH_BYTES:
            reason = "its name is not fit for every system"
        elif secrets.is_secret_file(entry.path) or (real != entry.path and _leads_to_secret(real, bound)):
            reason = "it usually holds secrets"
        else:
            try:
                status = os.stat(real)
                if stat.S_ISREG(status.st_mode):
                    skill.files.append(_File(path, real, status))
                    return
                reason = "it is not a regular file"
            except OSError as error:
                reason = str(error.strerror)
        skill.notes.append(f"{_printable(path)} was left out: {reason}.")


def _manifest(entries: list[os.DirEntry[str]]) -> os.DirEntry[str] | None:
    return next(
        (entry for entry in entries if entry.name.lower() == MANIFEST.lower() and not os.path.isdir(entry)), None
    )


def _why_not_folder(entry: os.DirEntry[str], path: str, top: str) -> str:
    real = os.path.realpath(entry)
    if not secrets.within(real, top):
        return "it is a link that leads out of the folder"
    if entry.name.lower() in secrets.SECRET_FOLDERS or _leads_to_secret(real, top):
        return "it usually holds secrets"
    if entry.name in _INSTALLED:
        return "it holds installed packages"
    if secrets.within(os.path.dirname(entry.path), real) or path.count("/") >= MAX_DEPTH:
        return "it lies too deep, or links back to a folder above it"
    return "its name is not fit for every system" if _UNFIT.search(path) else ""


def _leads_to_secret(real: str, bound: str) -> bool:
    inner = real[len(bound) :]
    in_private_folder = secrets.in_secret_folder(inner) or ".git" in inner.lower().split("/")
    return in_private_folder or (os.path.isfile(real) and secrets.is_secret_file(real))


def _fit(skill: Found) -> None:
    """A skill is of use without its largest files, but not as a chance selection of them."""
    if len(skill.files) > MAX_FILES:
        skill.problem = f"It has over {MAX_FILES:,} files."
    elif skill.files[0].status.st_size > MAX_MANIFEST_BYTES:
        skill.problem = f"{MANIFEST} is over {MAX_MANIFEST_BYTES >> 20} MiB."
    elif (size := sum(file.status.st_size for file in skill.files)) > MAX_BYTES:
        others = sorted(skill.files[1:], key=lambda file: file.status.st_size)
        while size > MAX_BYTES:
            largest = others.pop()
            size -= largest.status.st_size
            skill.notes.append(f"{largest.path} was left out: a skill has at most {MAX_BYTES >> 20} MiB.")
        skill.files[1:] = others


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "\ufffd", text)
