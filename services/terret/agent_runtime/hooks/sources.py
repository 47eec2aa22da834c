"""Which hooks a user has in a workspace, and which of them a person has trusted as they are now."""

import asyncio
import os
import re
from dataclasses import replace
from pathlib import Path

import orjson

from terret.agent_runtime import trust
from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.limits import configuration_text
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import hook_config
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1 import hooks_pb2 as pb

TRUST_KIND = "hooks"
FILES = (".terret/hooks.json", ".claude/settings.json", ".claude/settings.local.json")
MAX_BYTES = 1 << 20
_PROJECT = re.compile(
    r"""["']{0,2}(?:\$\{?(?:(?:CLAUDE|TERRET)_PROJECT_DIR|PWD)(?::-[^}]{0,200})?\}?"""
    r"""|\$\((?:pwd|git rev-parse --show-toplevel)\))["']{0,2}"""
)
_HOME = re.compile(r"""["']?\$\{?HOME\}?["']?(?=/)""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_CHANGE_OF_FOLDER = re.compile(r"""\bcd +["']?([^\s;&|"')]+)""")

# In a shell script, after whatever stands for its folder.
_SCRIPT = re.compile(r"(?<![\w.-])[\w.-][\w./-]{0,200}\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl)\b")
_SCRIPT_BYTES = 1 << 20


def _configured_in(workspace: Workspace) -> Workspace:
    """A copy lacks ignored files, such as settings.local.json."""
    return replace(workspace, root=Path(workspace.original.root), original=None) if workspace.original else workspace


def has_files(workspace: Workspace) -> bool:
    root = workspace.original.root if workspace.original else workspace.root
    return any(os.path.lexists(f"{root}/{file}") for file in FILES)


def words_of(command: str) -> list[str]:
    """The command, and each path with spaces in it, with the usual names for the workspace and the home read."""
    quoted = [double or single for double, single in _QUOTED.findall(command)]
    escaped = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", command) if "\\ " in word]
    return [_HOME.sub(" ~", _PROJECT.sub(" .", each)).strip() for each in (command, *quoted, *escaped)]


def _programs(workspace: Workspace, command: str) -> dict[str, str]:
    words = words_of(command)
    found = trust.programs_named(workspace, [(each, words) for each in ("", *_CHANGE_OF_FOLDER.findall(words[0]))])
    waiting = list(found)
    while waiting:
        more = trust.programs_named(workspace, _used_by(workspace, waiting.pop()))
        waiting += more.keys() - found.keys()
        if len(found := found | more) > trust.MAX_PROGRAMS:
            raise TerretError(Kind.TOO_LARGE, f"It names over {trust.MAX_PROGRAMS:,} files, too many to trust.")
    return found


def _used_by(workspace: Workspace, path: str) -> list[tuple[str, list[str]]]:
    """The scripts that a shell script names, as in `source "$(dirname "$0")/lib.sh"`, beside it or from the top."""
    text = disk.read_part(workspace.locate(path), 0, _SCRIPT_BYTES)[0].decode(errors="replace")
    if not (path.endswith("sh") or re.match(r"#!.*sh\b", text)):
        return []
    named = _SCRIPT.findall(re.sub(r"(?m)^[ \t]*#.*|\$\w+", " ", text))
    return [(folder, named) for folder in ("", os.path.dirname(path))]


async def own(pool: Pool, owner: str) -> list[pb.Hook]:
    rows = await pool.fetch("SELECT hook FROM hooks WHERE owner = $1 ORDER BY position", owner)
    return [pb.Hook.FromString(row["hook"]) for row in rows]


async def trusted(pool: Pool, workspace_id: str) -> list[pb.Hook]:
    return list(pb.Hooks.FromString(await trust.last_terms(pool, workspace_id, TRUST_KIND)).hooks)


async def hooks_at(pool: Pool, owner: str, workspace_id: str, workspace: Workspace) -> pb.Hooks:
    return await asyncio.to_thread(judged, workspace, await own(pool, owner), await trusted(pool, workspace_id))


def judged(workspace: Workspace, users: list[pb.Hook], agreed: list[pb.Hook]) -> pb.Hooks:
    """Scripts are looked at where they would run, which for a task is its clone."""
    listed, skipped = _in_files(_configured_in(workspace))
    hooks: dict[str, pb.Hook] = {}
    for hook in (*users, *listed):
        hooks.setdefault(hook.name, hook)
    known = {hook.name: hook for hook in agreed}
    covered = []
    for hook in hooks.values():
        try:
            hook.programs.update(_programs(workspace, hook.command))
        except TerretError as error:
            skipped.append(f"`{hook_config.label(hook)}`: {error.message}")
            hook.state = pb.HOOK_STATE_CHANGED if hook.name in known else pb.HOOK_STATE_UNTRUSTED
            continue
        if before := known.get(hook.name):
            hook.state = pb.HOOK_STATE_ACTIVE if _terms(before) == _terms(hook) else pb.HOOK_STATE_CHANGED
        else:
            # The model can change the workspace's scripts, whoever's hook names them.
            hook.state = pb.HOOK_STATE_UNTRUSTED if hook.file or hook.programs else pb.HOOK_STATE_ACTIVE
        if hook.file or hook.programs or before:
            covered.append(_terms(hook))
    for hook in (gone := [each for each in agreed if each.file and each.name not in hooks]):
        hook.state = pb.HOOK_STATE_GONE
    digest = trust.digest_of(orjson.dumps(covered).decode(), {}) if covered or gone else ""
    return pb.Hooks(hooks=[*hooks.values(), *gone], skipped=skipped, digest=digest)


def _terms(hook: pb.Hook) -> list[object]:
    return [hook.event, hook.matcher, hook.condition, hook.command, hook.timeout_seconds, sorted(hook.programs.items())]


def _in_files(workspace: Workspace) -> tuple[list[pb.Hook], list[str]]:
    hooks, skipped = [], []
    for file in FILES:
        try:
            text = configuration_text(workspace, file, MAX_BYTES, "No hook is read from it")
            found, unusable = hook_config.in_settings(hook_config.settings_in(text))
        except TerretError as error:
            skipped.append(f"{file}: {error.message}")
            continue
        for hook in found:
            hook.file = file
        hooks += found
        skipped += [f"{file}, {event}: {why}" for event, why in unusable]
    return hooks, list(dict.fromkeys(skipped))
