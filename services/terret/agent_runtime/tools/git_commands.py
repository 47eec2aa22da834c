"""Reads a shell command for what its git calls will need. This only ever asks for more: the sandbox guards."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Parser

from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets

_BASH = Language(tree_sitter_bash.language())
# Of processor time. Some broken commands would take the parser minutes, and the worker would lose its leases.
_PARSE_SECONDS = 0.25
# The deadline does not interrupt the parser while it gives up on a long pipeline.
_MAX_PIPES = 1000
_WRAPPERS = frozenset(["env", "command", "exec", "time", "timeout", "nice", "nohup", "xargs", "sudo"])
_OPTIONS_WITH_VALUE = frozenset(["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"])
_CHANGING = frozenset(
    [
        *("add", "am", "bisect", "checkout", "cherry-pick", "commit", "fetch", "filter-branch", "gc", "merge", "mv"),
        *("prune", "pull", "push", "read-tree", "rebase", "repack", "reset", "restore", "revert", "rm", "stage"),
        *("switch", "update-index", "update-ref"),
    ]
)
# These change a repository only with one of these words.
_CHANGING_WITH = {
    "apply": {"--index", "--cached", "--3way", "-3"},
    "notes": {"add", "append", "copy", "edit", "merge", "prune", "remove"},
    "reflog": {"expire", "delete"},
    "remote": {"add", "remove", "rm", "rename", "prune", "update", "set-url", "set-head", "set-branches"},
    "sparse-checkout": {"init", "set", "add", "reapply", "disable"},
    "submodule": {"add", "init", "deinit", "update", "sync", "absorbgitdirs"},
    "worktree": {"add", "move", "remove", "prune", "repair", "lock", "unlock"},
}
_LISTING = re.compile(r"-l|--list|-n\d*|--verify|--(no-)?(contains|merged)(=.*)?|--points-at(=.*)?|--sort|--format")
_PRINTING = frozenset(["annotate", "archive", "blame", "cat-file", "diff", "grep", "log", "show"])


@dataclass(frozen=True)
class GitNeeds:
    write: bool
    # It may print a secret file from history, where no mask reaches.
    secret: bool


def git_needs(command: str, workspace: Workspace) -> GitNeeds:
    root = folder = str(workspace.root)
    write = secret = False
    fresh: list[str] = []
    for words in _simple_commands(command, depth=3):
        if words[0] in ("cd", "pushd") and len(words) == 2:
            folder = _step(folder, words[1])
        if os.path.basename(words[0]) != "git":
            continue
        place, name, arguments = _split(folder, words[1:])
        operands = [word for word in arguments if not word.startswith("-")]
        if name == "init" and not os.path.lexists(f"{(made := _step(place, ''.join(operands[-1:])))}/.git"):
            fresh.append(made)
        found = repository.enclosing(place) if secrets.within(place, root) else None
        exists = found and (secrets.within(found.top, root) or found == workspace.find_repository())
        if exists and not secrets.within_any(place, fresh):
            write = write or _changes(name, arguments, operands)
            files = (os.path.join(place, word.rpartition(":")[2]) for word in operands)
            secret = secret or (name in _PRINTING and any(map(secrets.is_secret_file, files)))
    return GitNeeds(write, secret)


def _step(folder: str, path: str) -> str:
    """Where a path's value is not known, the command is taken to stay where it is."""
    return folder if re.search("[$`]", path) or path == "-" else os.path.normpath(os.path.join(folder, path))


def _simple_commands(source: str, depth: int) -> Iterator[list[str]]:
    """The words of each command, in the order in which they are written."""
    if source.count("|") > _MAX_PIPES:
        return
    data, deadline = source.encode(), time.thread_time() + _PARSE_SECONDS
    try:
        tree = Parser(_BASH).parse(
            lambda at, _: data[at : at + 1024], progress_callback=lambda *_: time.thread_time() > deadline
        )
    except ValueError:
        return
    pending = [tree.root_node]
    while pending:
        node = pending.pop()
        pending += reversed(node.named_children)
        if node.type != "command":
            continue
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = [_unquoted((part.text or b"").decode(errors="replace")) for part in parts]
        if words and words[0] in _WRAPPERS:
            words = next((words[i:] for i, word in enumerate(words) if word in ("git", "bash", "sh")), words)
        if depth and len(words) > 2 and words[0] in ("bash", "sh") and re.fullmatch(r"-\w*c", words[1]):
            yield from _simple_commands(words[2], depth - 1)
        elif words:
            yield words


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word)) if len(word) < 10_000 else word
    except ValueError:
        return word


def _split(folder: str, words: list[str]) -> tuple[str, str, list[str]]:
    """The folder that git works in, its subcommand, and that subcommand's arguments."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        if words[at] == "-C" and at + 1 < len(words):
            folder = _step(folder, words[at + 1])
        at += 2 if words[at] in _OPTIONS_WITH_VALUE else 1
    return folder, "".join(words[at : at + 1]), words[at + 1 :]


def _changes(name: str, arguments: list[str], operands: list[str]) -> bool:
    if arguments[:1] in (["-h"], ["--help"]):
        return False
    if name in ("branch", "tag"):
        upstream = any(word.startswith(("--set-upstream-to", "--unset-upstream")) for word in arguments)
        return upstream or (bool(operands) and not any(map(_LISTING.fullmatch, arguments)))
    if name == "stash":
        return operands[:1] not in (["list"], ["show"])
    if name == "config":
        reads = operands[:1] in (["get"], ["list"]) or any(word.startswith(("--get", "--global")) for word in arguments)
        return not reads and (len(operands) > 1 or any(word.startswith(("--unset", "--remove")) for word in arguments))
    return name in _CHANGING or not _CHANGING_WITH.get(name, set()).isdisjoint(arguments)
