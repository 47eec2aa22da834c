"""The skills, commands and agents in Claude Code's folder."""

import os
import re
import secrets
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from terret.cli.importing.items import Item
from terret.cli.own_commands import all_commands, read_regular
from terret.client import Client
from terret.foundation import command_files, front_matter
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_folders import Found, Search, batches
from terret.v1 import agents_pb2, skills_pb2
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.commands_pb2 import AddCommandRequest, SlashCommand

_MAX_ENTRIES = 200_000
_KEPT = "you have one of this name, which is kept"
_HEAD = re.compile(r"\s*-{3,}[^\S\n]*\n(.*?)^(?:-{3,}|\.\.\.)[^\S\n]*$", re.DOTALL | re.MULTILINE)


def _markdown_in(folder: Path) -> Iterator[Path]:
    """People link these in from wherever they keep them."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if name.lower().endswith(".md") and name[0] != ".")


def _declared_name(text: str, otherwise: str) -> str:
    if not (head := _HEAD.match(re.sub(r"\r\r\n|\r\n?", "\n", text))):
        raise TerretError(Kind.INVALID, "It has no front matter, and so no description.")
    fields = {str(key).lower(): value for key, value in front_matter.read(head[1])[0].items()}
    if not fields.get("description"):
        raise TerretError(Kind.INVALID, "Its front matter has no description.")
    return " ".join(name.split()) if isinstance(name := fields.get("name"), str) and name.strip() else otherwise


def _plain(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.lower()))


def _once(item: Item, key: str, yours: set[str], taken: set[str]) -> Item:
    if key in taken:
        item.status, item.note = "skipped", "Another file here has the same name."
    elif key in yours:
        item.status, item.note = "present", _KEPT
    taken.add(key)
    return item


async def commands(client: Client, folder: Path) -> list[Item]:
    yours, taken, items = {each.name for each in await all_commands(client)}, set[str](), []
    for path in _markdown_in(top := folder / "commands"):
        name = command_files.name_for(str(path.relative_to(top)))
        try:
            command_files.check_name(name)
            tools = command_files.parse(text := read_regular(path)).allowed_tools
        except TerretError as error:
            items.append(Item("command", f"/{name}", "skipped", error.message))
            continue
        store = partial(client.call, AddCommandRequest(name=name, text=text), SlashCommand)
        note = "its allowed-tools limit it, and approve nothing" * bool(tools)
        items.append(_once(Item("command", f"/{name}", "new", note, store), name, yours, taken))
    return items


async def agents(client: Client, folder: Path) -> list[Item]:
    async def store(text: str, path: Path) -> str:
        request = agents_pb2.AddAgentRequest(text=text, file_name=path.name)
        return " ".join((await client.call(request, NamedAgent)).warnings)

    listed = client.pages(agents_pb2.ListAgentsRequest())
    yours, taken, items = {each.name async for page in listed for each in page.agents}, set[str](), []
    for path in _markdown_in(folder / "agents"):
        try:
            name = _plain(_declared_name(text := read_regular(path), path.stem))
            items.append(_once(Item("agent", name, "new", store=partial(store, text, path)), name, yours, taken))
        except TerretError as error:
            items.append(Item("agent", path.name, "skipped", error.message))
    return items


async def skills(client: Client, folder: Path) -> list[Item]:
    async def store(found: Found) -> str:
        (batch,) = batches([found])
        request = skills_pb2.AddSkillsRequest(folders=batch, upload_id=secrets.token_urlsafe(16))
        (added,) = (await client.call(request, skills_pb2.AddSkillsResponse)).added
        if added.change == skills_pb2.SKILL_CHANGE_SKIPPED:
            raise TerretError(Kind.INVALID, added.skill.reason)
        return " ".join(warning for warning in added.skill.warnings if "left out" in warning)

    if not (top := folder / "skills").is_dir():
        return []
    search = Search("/", _MAX_ENTRIES)
    search.tree(str(top), str(top))
    listed = client.pages(skills_pb2.ListSkillsRequest())
    usable = [each async for page in listed for each in page.skills if each.status != skills_pb2.SKILL_STATUS_SKIPPED]
    yours, taken, items = {_plain(each.name) for each in usable}, set[str](), []
    for found in search.found:
        item = Item("skill", os.path.basename(found.source), "skipped", found.problem)
        try:
            if not found.problem:
                item.name = _declared_name(read_regular(Path(found.files[0].real), 8 << 20), item.name)
                item.status, item.store = "new", partial(store, found)
                _once(item, _plain(item.name), yours, taken)
        except TerretError as error:
            item.note = error.message
        items.append(item)
    return items
