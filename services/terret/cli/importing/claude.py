"""`terret import claude`."""

import os
import re
import sys
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import Any

from terret.cli.confirming import confirmed
from terret.cli.connection import start_and_connect, team_url
from terret.cli.hooks import all_hooks, when
from terret.cli.importing import files, servers
from terret.cli.importing.items import Item, listing, summary, warnings
from terret.cli.importing.rules import Rules, SettingsFile
from terret.cli.listing import print_json
from terret.cli.mcp import place
from terret.cli.own_commands import read_regular
from terret.cli.skill_search import until_searchable
from terret.cli.skill_sync import sync_home
from terret.cli.text import count, one_line
from terret.client import Client
from terret.foundation import hook_config
from terret.foundation.errors import Kind, TerretError
from terret.v1.hooks_pb2 import AddHookRequest, Hook

# It holds Claude Code's history too.
_MAX_JSON_BYTES = 256 << 20
_NOT_CARRIED = {
    "CLAUDE.md": "Your own instructions go in AGENTS.md, in Terret's home. A workspace's CLAUDE.md is read in place.",
    "rules": "Your own instructions go in AGENTS.md, in Terret's home.",
    "plugins": "Terret has no plugins. `terret skills add` takes a plugin's skills.",
    "output-styles": "Terret has no output styles.",
}
_READ = ("permissions", "hooks", "disableAllHooks", "$schema")
_SCRIPT_IN_HOME = re.compile(r"""(~|\$\{?HOME\}?"?|/home/[^/]+|/Users/[^/]+)/""")
_APPENDS = re.compile(r"""(>>|\btee +-a) *+(?!["']?/(dev|tmp)/)""")
_LOGS = "It appends to a file, which no hook can do before a call, so it would block every call that it matches."
_FAILS_CLOSED = "it blocks the call if it fails, as it will if it writes a file or needs the network"


async def run(given: str, workspace: str | None, *, yes: bool, dry_run: bool, as_json: bool) -> int:
    folder, config = _locate(given)
    async with await start_and_connect() as client:
        await sync_home(client, quiet=True)
        items = await _plan(client, folder, config, workspace)
        new = [item for item in items if item.status == "new"]
        if not as_json:
            print("\n".join([one_line(f"From {folder}"), "", *listing(items), *warnings(items), summary(items)]))
        can_ask = not as_json and sys.stdin and sys.stdin.isatty()
        question = f"Import {count(len(new), 'item')}?"
        agreed = bool(new) and not dry_run and (yes or (can_ask and await confirmed(question, "An import")))
        if agreed:
            await _store(client, new, items, as_json)
        elif new and not as_json:
            print("Nothing was imported." + " To import these, add --yes." * (not (can_ask or yes)))
    if as_json:
        print_json([item.as_json() for item in items])
    return 1 if agreed and any(item.status == "skipped" for item in new) else 0


def _locate(given: str) -> tuple[Path, Path]:
    """Claude Code's folder and its .claude.json, which is in a folder that was moved, and beside the usual one."""
    named = given or os.environ.get("CLAUDE_CONFIG_DIR")
    folder = Path(os.path.abspath(os.path.expanduser(named or "~/.claude")))
    own = any((folder / name).exists() for name in ("settings.json", "commands", "agents", "skills"))
    if given and not own and (folder / ".claude").is_dir():
        folder /= ".claude"
    inside, beside = folder / ".claude.json", folder.parent / ".claude.json"
    config = beside if folder.name == ".claude" and beside.exists() and not (named and inside.exists()) else inside
    if not (folder.is_dir() or (not named and config.exists())):
        raise TerretError(Kind.NOT_FOUND, f"There is no folder {folder}. Name Claude Code's folder with --from.")
    return folder, config


async def _plan(client: Client, folder: Path, config: Path, workspace: str | None) -> list[Item]:
    items: list[Item] = []

    def read(path: Path) -> dict[str, Any]:
        try:
            return hook_config.settings_in(read_regular(path, _MAX_JSON_BYTES)) if os.path.lexists(path) else {}
        except TerretError as error:
            lost = " Any deny rules and guards in it are lost with it." * (path != config)
            items.append(Item("file", str(path), "skipped", error.message + lost, restricts=bool(lost)))
            return {}

    async def part(kind: str, planning: Awaitable[list[Item]]) -> list[Item]:
        try:
            found = await planning
        except TerretError as error:
            if error.kind in (Kind.UNAUTHENTICATED, Kind.FORBIDDEN):
                raise
            found = [Item(kind, "all", "skipped", error.message, restricts=kind in ("permission", "hook"))]
        items.extend(found)
        return found

    names = "settings.json", "settings.local.json"
    own = [SettingsFile(name, read(folder / name)) for name in names]
    project, local = _project(workspace, folder), []
    if project and (workspace_id := await place(client, workspace)):
        local = [
            SettingsFile(f".claude/{name}", read(project / ".claude" / name), str(project), workspace_id, shared)
            for name, shared in zip(names, (True, False), strict=True)
        ]
    await part("skill", files.skills(client, folder))
    await part("command", files.commands(client, folder))
    await part("agent", files.agents(client, folder))
    found = await part("mcp_server", servers.plan(client, read(config)))
    await part("hook", _hooks(client, own))
    await part("permission", Rules(client, found).plan([*own, *local]))
    items += [Item("other", name, "skipped", why) for name, why in _NOT_CARRIED.items() if (folder / name).exists()]
    if unread := sorted({key for file in own for key in file.fields if key not in _READ}):
        items.append(Item("other", "settings", "skipped", f"These are Claude Code's own: {', '.join(unread)}."))
    if any(file.fields.get("hooks") for file in local):
        items.append(Item("other", "this workspace's hooks", "present", "read in place, after `terret hooks trust`"))
    if project and (project / ".mcp.json").exists():
        items.append(Item("other", ".mcp.json", "present", "read in place, after `terret mcp trust`"))
    return items


def _project(workspace: str | None, folder: Path) -> Path | None:
    """The workspace's folder, where it has settings of its own."""
    project = Path(os.path.expanduser(workspace or ".")).resolve()
    is_home = (project / ".claude").resolve() in (folder.resolve(), (Path.home() / ".claude").resolve())
    return project if not (team_url() or is_home) and (project / ".claude").is_dir() else None


async def _hooks(client: Client, settings: list[SettingsFile]) -> list[Item]:
    yours, items = {hook.name for hook in (await all_hooks(client)).hooks}, []
    for file in settings:
        hooks, skipped = hook_config.in_settings(file.fields)
        for hook in hooks:
            item = Item("hook", f"{when(hook)} `{hook_config.label(hook)}`", "new")
            item.restricts = hook.event == hook_config.BEFORE
            if hook.name in yours:
                item.status = "present"
            elif team_url() and _SCRIPT_IN_HOME.search(hook.command):
                item.status, item.note = "skipped", "Its script is on this machine, and hooks run on the server."
            elif item.restricts and _APPENDS.search(hook.command):
                item.status, item.note = "skipped", _LOGS
            elif item.restricts:
                item.note = _FAILS_CLOSED
            request = AddHookRequest(event=hook.event, matcher=hook.matcher, command=hook.command)
            request.timeout_seconds, request.condition = hook.timeout_seconds, hook.condition
            item.store = partial(client.call, request, Hook)
            yours.add(hook.name)
            items.append(item)
        guards = hook_config.BEFORE, "PermissionRequest", "UserPromptSubmit"
        items += [Item("hook", event, "skipped", why, restricts=event in guards) for event, why in skipped]
    return items


async def _store(client: Client, new: list[Item], items: list[Item], as_json: bool) -> None:
    noted = []
    for item in new:
        assert item.store
        try:
            note = await item.store()
        except TerretError as error:
            if error.kind is Kind.UNAUTHENTICATED:
                raise
            item.status, note = "skipped", error.message
        else:
            item.status = "imported"
        if note and isinstance(note, str):
            item.note = note
            noted.append(item)
    if any(item.kind == "skill" and item.status == "imported" for item in new):
        await until_searchable(client)
    if not as_json:
        print("\n".join(["", *listing(noted), *warnings(noted), summary(items)]))
