"""A skill's folder, checked and given its digest.

The digest covers what SKILL.md says, and the other files' paths, contents and executable bits. So a byte-order mark or
other line endings in SKILL.md make no new version.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from terret.foundation.db import as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST, MAX_BYTES, MAX_FILES, MAX_PATH_BYTES
from terret.skill.library.document import Document, parse, usable_name
from terret.v1.skill_parts_pb2 import SkillFile, SkillFolder

_MAX_NOTES = 20
_MAX_NOTE = 1200


@dataclass(frozen=True)
class Bundle:
    source: str
    stamp: str
    document: Document
    # Those beside SKILL.md, each with its SHA-256.
    files: list[tuple[SkillFile, bytes]]
    digest: str
    warnings: list[str]

    @property
    def name(self) -> str:
        return self.document.name


@dataclass(frozen=True)
class Skipped:
    source: str
    stamp: str
    name: str
    problem: str


def read(folder: SkillFolder) -> Bundle:
    """Raises INVALID with the reason for skipping it."""
    if folder.problem:
        raise TerretError(Kind.INVALID, folder.problem[:_MAX_NOTE])
    if len(folder.files) > MAX_FILES or sum(len(file.data) for file in folder.files) > MAX_BYTES:
        raise TerretError(Kind.INVALID, f"A skill has at most {MAX_FILES:,} files, of {MAX_BYTES >> 20} MiB together.")
    _check_paths([file.path for file in folder.files])
    ordered = sorted(folder.files, key=lambda file: file.path)
    manifests = [file for file in ordered if file.path.lower() == MANIFEST.lower()]
    if not manifests:
        raise TerretError(Kind.INVALID, f"It has no {MANIFEST}.")
    document = parse(manifests[0].data, _folder_name(folder))
    files = [(file, hashlib.sha256(file.data).digest()) for file in ordered if file.path.lower() != MANIFEST.lower()]
    # Of what SKILL.md says and not of its bytes, so that saving it in another editor makes no new version.
    said = [document.name, document.description, document.fields, document.body]
    listed = [(file.path, file.executable, sha.hex()) for file, sha in files]
    digest = hashlib.sha256(json.dumps([said, listed], sort_keys=True).encode()).hexdigest()
    notes = [f"{file.path} was left out: {manifests[0].path} is used." for file in manifests[1:]] + list(folder.notes)
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more files were left out."]
    warnings = [as_text(note[:_MAX_NOTE]) for note in document.warnings + notes]
    return Bundle(folder.source, folder.stamp, document, files, digest, warnings)


def read_or_skip(folder: SkillFolder) -> Bundle | Skipped:
    try:
        return read(folder)
    except TerretError as error:
        return Skipped(folder.source, folder.stamp, _folder_name(folder) or "unnamed", as_text(error.message))


def _folder_name(folder: SkillFolder) -> str:
    return usable_name(re.split(r"[/#]", folder.source.rstrip("/"))[-1].removesuffix(".git"))


def _check_paths(paths: list[str]) -> None:
    """They are written to disk again, by an export and for the sandbox."""
    taken = set(paths)
    if len(taken) < len(paths):
        raise TerretError(Kind.INVALID, "Two of its files have the same path.")
    taken.add(MANIFEST)
    for path in paths:
        names = path.split("/")
        plain = all(name.lower() not in ("", ".", "..", ".git") and len(name.encode()) < 256 for name in names)
        if not plain or re.search(r"[\x00-\x1f\\]", path) or len(path.encode()) > MAX_PATH_BYTES:
            raise TerretError(Kind.INVALID, f"{path[:200]!r} is not a plain path within its folder.")
        if any("/".join(names[:end]) in taken for end in range(1, len(names))):
            raise TerretError(Kind.INVALID, f"{path} lies under another of its files.")
