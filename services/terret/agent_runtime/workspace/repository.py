"""Where git keeps a repository, and what its settings say. Read from the files, without running git."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from terret.foundation.secrets import holds_credential, peek

CONFIG_FILES = ("config", "config.worktree")
# macOS ignores these characters in a name.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_HEAD = re.compile(rb"ref:\s*refs/|[0-9a-fA-F]{40}")
_SECTION = re.compile(r'\s*\[([A-Za-z0-9-]+)(?: "([^"\\\n]*)")?\]\s*')
_SETTING = re.compile(r"[ \t]*([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=([^\n]*))?\s*")


@dataclass(frozen=True)
class Repository:
    # The top of the work tree.
    top: str
    git_dir: str
    # Differs from `git_dir` in a linked worktree.
    common_dir: str


@dataclass(frozen=True)
class ConfigLine:
    text: str
    # The header that the line is under, as written.
    header: str
    # Such as "remote.*.url". Empty for a header, comment or blank line, and "?" for any line that is not plain.
    key: str
    value: str = ""


def is_dot_git(name: str) -> bool:
    """True for every spelling that some file system takes for `.git`."""
    return _IGNORED.sub("", name).rstrip(". ").lower() in (".git", "git~1")


def is_head(data: bytes) -> bool:
    return bool(_HEAD.match(data))


def has_head(folder: str) -> bool:
    return os.path.islink(f"{folder}/HEAD") or is_head(peek(f"{folder}/HEAD", 256))


def is_git_dir(folder: str) -> bool:
    """Git takes any folder of this shape for a repository, whatever its name."""
    return has_head(folder) and (
        os.path.lexists(f"{folder}/commondir") or all(os.path.lexists(f"{folder}/{n}") for n in ("objects", "refs"))
    )


def ancestors(path: str) -> Iterator[str]:
    """`path` and each folder above it, short of /."""
    while path != "/":
        yield path
        path = os.path.dirname(path)


def _pointer(file: str, prefix: bytes = b"") -> str:
    """The path that one of git's one-line files names, or ""."""
    data = peek(file)
    if not data or not data.startswith(prefix):
        return ""
    named = data[len(prefix) :].rstrip(b"\r\n").partition(b"\0")[0]
    return os.path.realpath(os.path.join(os.path.dirname(file), os.fsdecode(named)))


def common_dir(git_dir: str) -> str:
    return _pointer(f"{git_dir}/commondir") or git_dir


def target(dot_git: str) -> str:
    """The folder that a `.git` folder, file or link stands for, or ""."""
    return os.path.realpath(dot_git) if os.path.isdir(dot_git) else _pointer(dot_git, b"gitdir: ")


def repository_at(top: str) -> Repository | None:
    git_dir = target(f"{top}/.git")
    return Repository(top, git_dir, common_dir(git_dir)) if git_dir and is_git_dir(git_dir) else None


def enclosing(folder: str) -> Repository | None:
    return next(filter(None, map(repository_at, ancestors(folder))), None)


def is_genuine(repository: Repository) -> bool:
    """Whether the git directories name this work tree in turn. A `.git` file could point at any repository."""
    top, git_dir = repository.top, repository.git_dir
    if repository.common_dir != git_dir:
        listed = os.path.dirname(git_dir) == f"{repository.common_dir}/worktrees"
        return listed and _pointer(f"{git_dir}/gitdir") == f"{top}/.git"
    return git_dir == f"{top}/.git" or any(
        line.key == "core.worktree" and os.path.realpath(os.path.join(git_dir, line.value)) == top
        for line in read_config(f"{git_dir}/config")
    )


def read_config(file: str) -> list[ConfigLine]:
    """Understands only the plain form that git writes, so that no line can mean more to git than it does here."""
    lines, header, section = [], "", "?"
    for text in re.findall(r"(?:[^\n]*\\\r?\n)*[^\n]*\n?", os.fsdecode(peek(file)).replace("\0", " ")):
        continued = "\\\n" in text or "\\\r\n" in text
        if opening := _SECTION.fullmatch(text):
            header, section = text.strip(), opening[1].lower() + (".*" if opening[2] is not None else "")
            lines.append(ConfigLine(text, header, ""))
        elif text.lstrip().startswith("["):
            header, section = text.strip(), "?"
            lines.append(ConfigLine(text, header, "?"))
        elif not continued and (setting := _SETTING.fullmatch(text)):
            value = (setting[2] or "").strip().strip('"')
            lines.append(ConfigLine(text, header, f"{section}.{setting[1].lower()}", value))
        elif text:
            lines.append(ConfigLine(text, header, "?" if continued or text.strip()[:1] not in "#;" else ""))
    return lines


def without_credentials(file: str) -> bytes | None:
    """A config file with its tokens and passwords taken out, or None if it has none."""
    data = peek(file)
    if not holds_credential(data):
        return None
    lines = (re.sub(r"(?<=://)[^/\s]+@", "", line.text) for line in read_config(file))
    return b"".join(line for line in map(os.fsencode, lines) if line.startswith(b"[") or not holds_credential(line))


def outposts(repository: Repository) -> list[str]:
    """Hooks and settings that a repository takes from beyond its git directory, and that git will run or obey."""
    hooks, config = f"{repository.common_dir}/hooks", f"{repository.common_dir}/config"
    found = [hooks, config]
    if os.path.isdir(hooks) and os.access(hooks, os.R_OK):
        with os.scandir(hooks) as entries:
            found += [entry.path for entry in entries if entry.is_symlink()]
    for line in read_config(config):
        if line.key in ("include.path", "includeif.*.path"):
            found.append(os.path.join(repository.common_dir, line.value))
        elif line.key == "core.hookspath" or (line.key == "core.fsmonitor" and "/" in line.value):
            found.append(os.path.join(repository.top, line.value))
    resolved = {os.path.realpath(path) for path in found} - {repository.top}
    return sorted(path for path in resolved if not path.startswith(f"{repository.common_dir}/"))
