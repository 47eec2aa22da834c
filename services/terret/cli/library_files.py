"""Chooses the files under a folder that `terret research add` sends."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from terret.cli.private_files import has_rule
from terret.cli.text import well_formed
from terret.foundation import secrets
from terret.foundation.documents import format_of_name
from terret.foundation.errors import Kind, TerretError

_BYPRODUCTS = ("node_modules", "__pycache__", "__MACOSX")
# Notes in which people keep secrets. An essay named passwords.md is not one.
_SECRET_NOTE = re.compile(
    r"(.*[ ._-])?(secrets?|passwords?|passwd|tokens?|credentials|api[ _-]?keys?|(recovery|backup)[ _-]codes)(\.txt)?",
    re.I,
)
_PRIVATE_KEY = re.compile(rb"\A\W*BEGIN [A-Z ]*PRIVATE KEY")
_START_BYTES = 4096

# Each .gitignore in force, with its folder, outermost first.
Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass(frozen=True)
class Chosen:
    # Under the folder.
    path: str
    file: Path
    local_only: bool


@dataclass
class Choice:
    # With no link in it.
    origin: Path
    files: list[Chosen] = field(default_factory=list)
    # Paths, by the reason.
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Reasons, by the path.
    failed: dict[str, str] = field(default_factory=dict)


def choose(place: str, use_ignores: bool) -> Choice:
    given = Path(place).expanduser()
    real = Path(os.path.realpath(given))
    if not place or not real.exists():
        raise TerretError(Kind.NOT_FOUND, f"There is no file or folder at {place}.")
    if secrets.in_secret_folder(str(real)):
        raise TerretError(Kind.INVALID, f"{place} is in a folder of keys and passwords, so it is not added.")
    private = any(has_rule(folder) for folder in real.parents)
    if real.is_dir():
        choice = Choice(real)
        _walk(choice, _ignores_above(real) if use_ignores else (), use_ignores, private)
        return choice
    choice = Choice(real.parent)
    if not real.is_file():
        choice.failed[given.name] = "It is not a regular file."
    elif secrets.has_secret_name(given.name) or _is_secret(real):
        choice.failed[given.name] = "It looks like a secret. If it is none, add a copy under another name."
    else:
        choice.files.append(Chosen(given.name, real, private))
    return choice


def _walk(choice: Choice, above: Ignores, use_ignores: bool, private: bool) -> None:
    pending, own = [(choice.origin, "", above, private)], secrets.terret_folders()
    while pending:
        folder, under, ignores, private = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            choice.failed[under or "."] = f"{error.strerror}."
            continue
        ignores += _ignores_in(folder) if use_ignores else ()
        private = private or has_rule(folder)
        for entry in entries:
            file, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            path = under + entry.name + "/" * is_folder
            if reason := "Terret's own" if entry.path in own else _why_skipped(entry, file, choice.origin, ignores):
                choice.skipped[reason].append(path)
            elif is_folder:
                pending.append((file, path, ignores, private))
            else:
                choice.files.append(Chosen(path, file, private))


def _why_skipped(entry: os.DirEntry[str], file: Path, top: Path, ignores: Ignores) -> str:
    if entry.name.startswith("."):
        return "hidden"
    if entry.is_symlink():
        inside = Path(os.path.realpath(file)).is_relative_to(top)
        return "links to what the folder holds anyway" if inside else "links that leave the folder"
    if entry.name in _BYPRODUCTS or _is_ignored(file, entry.is_dir(), ignores):
        return "ignored"
    if entry.is_dir():
        return ""
    if _is_secret(file):
        return "like secrets"
    is_program = not file.suffix and b"\0" in secrets.peek(entry.path, _START_BYTES)
    return "" if entry.is_file() and format_of_name(entry.name) and not is_program else "in other formats"


def _is_secret(file: Path) -> bool:
    if secrets.is_secret_file(str(file)) or _SECRET_NOTE.fullmatch(file.name):
        return True
    return bool(format_of_name(file.name) and _PRIVATE_KEY.match(secrets.peek(str(file), _START_BYTES)))


def _is_ignored(file: Path, is_folder: bool, ignores: Ignores) -> bool:
    for folder, rules in reversed(ignores):
        path = well_formed(file.relative_to(folder).as_posix()) + "/" * is_folder
        if (ignored := rules.check_file(path).include) is not None:
            return ignored
    return False


def _ignores_in(folder: Path) -> Ignores:
    lines = secrets.peek(str(folder / ".gitignore")).decode("utf-8-sig", "replace").splitlines()
    try:
        return ((folder, GitIgnoreSpec.from_lines(lines)),) if lines else ()
    except (ValueError, re.error) as error:
        raise TerretError(Kind.INVALID, f"Mend {folder}/.gitignore, or add --no-ignore. {error}") from None


def _ignores_above(folder: Path) -> Ignores:
    """Those of its repository, unless they ignore the very folder that was asked for."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    found = sum((_ignores_in(each) for each in reversed(folder.parents) if each.is_relative_to(top)), ())
    return () if _is_ignored(folder, True, found) else found
