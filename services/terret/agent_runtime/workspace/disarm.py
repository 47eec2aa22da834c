"""Takes away what a command left for git to run later, outside the sandbox.

A repository's settings and hooks name programs, and the user's next `git status` would run them. Nothing is deleted:
what is not known to be harmless is renamed, or moved to a file beside the settings.
"""

import itertools
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.repository import CONFIG_FILES, ConfigLine
from terret.agent_runtime.workspace.survey import Identity, Survey
from terret.foundation.secrets import peek, within_any

_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone|sharedrepository|longpaths)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)|index\.(sparse|version)"
    r"|(user|author|committer)\.(name|email)|init\.defaultbranch|(commit|tag)\.gpgsign|gc\.auto|maintenance\.auto"
    r"|remote\.\*\.(url|pushurl|fetch|push|tagopt|mirror|prune|promisor|partialclonefilter)|remote\.pushdefault"
    r"|branch\.\*\.(remote|pushremote|merge|rebase|description)|submodule\.(\*\.url|\*\.active|\*\.branch|active)"
    r"|pull\.(rebase|ff)|push\.(default|autosetupremote)|fetch\.prune|merge\.(ff|conflictstyle)|rerere\.enabled"
    r"|rebase\.(autostash|autosquash)|color\.\w+|advice\.\w+|lfs\.repositoryformatversion"
)
# `peek` reads this much, and git reads it all.
_MAX_CONFIG_BYTES = 1 << 20

# A file's inode and change time.
Stamp = tuple[int, int]


@dataclass(frozen=True)
class Baseline:
    """What was the user's own before the command."""

    survey: Survey
    # The lines in each git directory's settings, under their headers. Only when the command may change them.
    settings: dict[Identity, set[tuple[str, str]]]
    common_dirs: dict[str, str]
    hooks: set[Stamp]
    # Hooks and included settings that a repository names, but that were not there to be made read-only.
    vacant: list[str]
    # The command runs for so long that the user may add a worktree or a submodule meanwhile.
    lasting: bool = False


def take_baseline(survey: Survey, outposts: Sequence[str], git_write: bool) -> Baseline:
    git_dirs = survey.git_dirs if git_write else {}
    settings = {
        identity: {
            (line.header, line.text) for name in CONFIG_FILES for line in repository.read_config(f"{path}/{name}")
        }
        for path, identity in git_dirs.items()
    }
    common_dirs = {path: repository.common_dir(path) for path in git_dirs}
    hooks = {stamp for path in git_dirs for stamp in _hooks(path).values()}
    return Baseline(survey, settings, common_dirs, hooks, [path for path in outposts if not os.path.lexists(path)])


def disarm(baseline: Baseline, after: Survey, trees: Sequence[str], since: int) -> list[str]:
    """Gives the paths of what it set aside. `trees` are the folders that the command could change."""
    suspects = [path for path in baseline.vacant if os.path.lexists(path) and within_any(path, trees)]
    configs = []
    for git_dir, identity in after.git_dirs.items():
        if git_dir in trees and git_dir not in baseline.survey.git_dirs:
            # As a git directory, the whole workspace would be read-only from now on.
            suspects.append(f"{git_dir}/HEAD")
            continue
        suspects += [path for path, stamp in _hooks(git_dir).items() if stamp not in baseline.hooks]
        if _is_diverted(git_dir, baseline, after):
            suspects.append(f"{git_dir}/commondir")
        configs += [(f"{git_dir}/{name}", baseline.settings.get(identity, set())) for name in CONFIG_FILES]
    for pointer, target in after.git_pointers.items():
        if baseline.survey.git_pointers.get(pointer) != target and not _is_sound(pointer, target, baseline, after):
            suspects.append(pointer)
    moved = [_set_aside(path) for path in suspects]
    moved += [_clean_config(file, known, trees, since) for file, known in configs]
    return sorted(filter(None, moved))


def _hooks(git_dir: str) -> dict[str, Stamp]:
    """Each file that git could run as a hook, or their folder where that is a link or cannot be listed."""
    paths = [folder := f"{git_dir}/hooks"]
    if not (os.path.islink(folder) or os.path.isdir(folder)):
        return {}
    if not os.path.islink(folder) and os.access(folder, os.R_OK | os.X_OK):
        paths = [f"{folder}/{name}" for name in os.listdir(folder) if "." not in name]
    return {path: (status.st_ino, status.st_ctime_ns) for path in paths for status in [os.lstat(path)]}


def _is_diverted(git_dir: str, baseline: Baseline, after: Survey) -> bool:
    """Whether it takes its settings from elsewhere, other than as a linked worktree does."""
    common = repository.common_dir(git_dir)
    linked = os.path.dirname(git_dir) == f"{common}/worktrees" and common in after.git_dirs
    return os.path.lexists(f"{git_dir}/commondir") and not linked and baseline.common_dirs.get(git_dir) != common


def _is_sound(pointer: str, target: str, baseline: Baseline, after: Survey) -> bool:
    if not target:
        return not os.path.islink(pointer) and os.path.isfile(pointer) and os.path.getsize(pointer) == 0
    found = repository.Repository(os.path.dirname(pointer), target, repository.common_dir(target))
    old = baseline.survey.git_dirs
    if target not in after.git_dirs:
        return baseline.lasting and within_any(target, old) and repository.is_genuine(found)
    # The user's settings may name hooks by a relative path, which would be the command's own in a new work tree.
    return after.git_dirs[target] not in old.values() or repository.is_genuine(found)


def _clean_config(file: str, known: set[tuple[str, str]], trees: Sequence[str], since: int) -> str:
    def is_harmless(line: ConfigLine) -> bool:
        if line.key == "core.worktree":
            plain = re.fullmatch(r"[\w./ @+-]+", line.value)
            return bool(plain) and within_any(os.path.realpath(os.path.join(os.path.dirname(file), line.value)), trees)
        return not line.key or (bool(_HARMLESS.fullmatch(line.key)) and "ext::" not in line.value)

    if not os.path.lexists(file):
        return ""
    status = os.lstat(file)
    lines = repository.read_config(file)
    kept = [line for line in lines if (line.header, line.text) in known or is_harmless(line)]
    # A link, or a file with a second name, could be changed later from outside the git directory.
    alone = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    whole = len(peek(file, _MAX_CONFIG_BYTES)) == status.st_size
    if len(kept) == len(lines) and ((alone and whole) or (known and status.st_ctime_ns < since)):
        return ""
    moved = _set_aside(file)
    with open(file, "xb") as cleaned:
        for header, group in itertools.groupby(kept, lambda line: line.header):
            texts = [line.text for line in group]
            # Settings whose header was dropped must not fall under the one before.
            if not header or texts[0].strip() == header:
                cleaned.write(os.fsencode("".join(texts)))
    return moved


def _set_aside(path: str) -> str:
    folder = os.path.dirname(path)
    names = (f"{path}.disabled{number or ''}" for number in itertools.count())
    moved = next(name for name in names if not os.path.lexists(name))
    if not os.access(folder, os.W_OK):
        os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | 0o700)
    with suppress(FileNotFoundError):
        os.rename(path, moved)
        return moved
    return ""
