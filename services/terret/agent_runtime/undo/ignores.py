"""Which files git would ignore, and which it tracks. Both are read from the files, so nothing in a workspace runs.

Patterns are matched one name at a time. Turned into one expression for a whole path, a pattern in an untrusted
workspace could take years to fail. A split index is read without its shared part, so there a tracked file that is also
ignored may be missed.
"""

import codecs
import os
import re
import struct
from collections.abc import Iterable, Iterator
from fnmatch import translate
from functools import cached_property, lru_cache
from typing import NamedTuple

from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.text import digest
from terret.foundation.secrets import peek

# Ignored everywhere unless a .gitignore says otherwise. Tools remake them, so their changes are not reported either.
BYPRODUCTS = ("node_modules", "__pycache__", ".venv", ".mypy_cache", ".pytest_cache", ".ruff_cache")
MAX_RULES_BYTES = 256 << 10
_DEFAULTS = "".join(f"{name}/\n" for name in BYPRODUCTS).encode()
_MAX_INDEX_BYTES = 64 << 20
_MAX_INDEX_NAME = 4096


class _Rule(NamedTuple):
    # The names that are still to be matched.
    parts: tuple[str, ...]
    negated: bool
    folders_only: bool


@lru_cache(maxsize=4096)
def _matcher(part: str) -> re.Pattern[str]:
    part = re.sub(r"\\(.)|\[\^", lambda m: "[!" if not m[1] else f"[{m[1]}]" if m[1] in "*?[" else m[1], part)
    return re.compile(translate(part))


def _parse(text: bytes) -> Iterator[_Rule]:
    for line in os.fsdecode(text.removeprefix(codecs.BOM_UTF8)).split("\n"):
        line = line.removesuffix("\r")
        bare = line.rstrip(" ")
        line = line[: len(bare) + 1] if bare.endswith("\\") else bare
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern.strip("/") or line.startswith("#"):
            continue
        parts = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
        parts += ["*"] * (parts[-1] == "**")
        yield _Rule(tuple(parts), line.startswith("!"), line.endswith("/"))


def _spelled_out(rules: Iterable[_Rule]) -> list[_Rule]:
    """Adds what each rule is when its leading ** matches nothing. The last of equal rules is the one that counts."""
    found = []
    for rule in rules:
        found.append(rule)
        if rule.parts[0] == "**":
            first = next(index for index, part in enumerate(rule.parts) if part != "**")
            found.append(rule._replace(parts=rule.parts[first:]))
    return list(dict.fromkeys(reversed(found)))[::-1]


class Rules:
    """Those in force in one folder. Nothing is worked out until a name is asked about."""

    def __init__(self, outer: "Rules | None", name: str, text: bytes) -> None:
        """`name` is the folder's own, or "" where `outer` holds in the same folder."""
        self._outer, self._name, self._text = outer, name, text
        inherited: str = outer.key if outer else ""
        self.key: str = digest(inherited.encode() + text)[:16] if text else inherited

    @cached_property
    def _rules(self) -> list[_Rule]:
        inherited = []
        for rule in self._outer._rules if self._outer else []:
            if rule.parts[0] == "**" or not self._name:
                inherited.append(rule)
            elif len(rule.parts) > 1 and _matcher(rule.parts[0]).match(self._name):
                inherited.append(rule._replace(parts=rule.parts[1:]))
        return _spelled_out([*inherited, *_parse(self._text)])

    @cached_property
    def _here(self) -> tuple[re.Pattern[str], list[_Rule]]:
        rules = [rule for rule in reversed(self._rules) if len(rule.parts) == 1]
        return _any_of(tuple(rule.parts[0] for rule in rules)), rules

    def ignores(self, name: str, is_folder: bool) -> bool:
        any_rule, rules = self._here
        for rule in rules if any_rule.match(name) else []:
            if (is_folder or not rule.folders_only) and _matcher(rule.parts[0]).match(name):
                return not rule.negated
        return False


@lru_cache(maxsize=64)
def _any_of(parts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(_matcher(part).pattern for part in parts))


def top_rules(found: repository.Repository | None) -> Rules:
    """What holds at the top of a work tree, or of a workspace that is in none, before any .gitignore."""
    excluded = peek(f"{found.common_dir}/info/exclude", MAX_RULES_BYTES) if found else b""
    return Rules(None, "", _DEFAULTS + excluded)


def with_parents(paths: Iterable[str]) -> frozenset[str]:
    found = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return frozenset(found)


def tracked(found: repository.Repository) -> frozenset[str]:
    """The paths in a repository's index, and the folders that lead to them."""
    try:
        status = os.stat(index := f"{found.git_dir}/index")
    except OSError:
        return frozenset()
    return _tracked(index, found.common_dir, (status.st_ino, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=8)
def _tracked(index: str, common_dir: str, _version: object) -> frozenset[str]:
    settings = {line.key: line.value for line in repository.read_config(f"{common_dir}/config")}
    hash_size = 32 if settings.get("extensions.objectformat") == "sha256" else 20
    try:
        return with_parents(_index_paths(peek(index, _MAX_INDEX_BYTES), hash_size))
    except (ValueError, IndexError, struct.error):
        return frozenset()


def _index_paths(data: bytes, hash_size: int) -> Iterator[str]:
    """See gitformat-index(5)."""
    version, count = struct.unpack_from(">4xII", data)
    at, name = 12, b""
    for _ in range(count):
        flags = at + 40 + hash_size
        start = flags + (4 if data[flags] & 0x40 else 2)
        shared = b""
        if version == 4:
            # Each name first says how much to drop from the end of the one before.
            dropped = data[start] & 0x7F
            while data[start] & 0x80 and dropped <= _MAX_INDEX_NAME:
                start += 1
                dropped = ((dropped + 1) << 7) | (data[start] & 0x7F)
            shared, start = name[: len(name) - dropped], start + 1
        end = data.index(b"\0", start, start + _MAX_INDEX_NAME - len(shared))
        name = shared + data[start:end]
        at = end + 1 if version == 4 else at + ((end - at + 8) & ~7)
        yield os.fsdecode(name)
